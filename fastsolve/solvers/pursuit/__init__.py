"""Basis pursuit, and least squares in an L1 ball."""
