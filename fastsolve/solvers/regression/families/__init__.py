"""The losses that a regression can have."""
