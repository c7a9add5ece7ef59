"""Solvers for any family but the Gaussian."""
