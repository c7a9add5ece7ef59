"""Basis pursuit and the L1-ball form on a matrix, through the LASSO engine."""
