"""Products between thin factors and the observed entries of a matrix."""
