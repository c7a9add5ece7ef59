"""The audit of pursuit."""
