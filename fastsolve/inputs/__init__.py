"""Checks of what users pass, and the reading of their tables."""
