"""The audit of completion."""
