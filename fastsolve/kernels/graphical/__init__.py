"""The graphical lasso, by block coordinate ascent on its dual. `solve` is the front door."""
