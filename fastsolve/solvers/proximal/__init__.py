"""ISTA and FISTA."""
