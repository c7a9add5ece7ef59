"""Compiled linear algebra that the solvers share."""
