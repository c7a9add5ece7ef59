"""The audit of proximal."""
