"""The audit of graphical."""
