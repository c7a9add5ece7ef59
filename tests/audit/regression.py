"""The audit of regression."""
