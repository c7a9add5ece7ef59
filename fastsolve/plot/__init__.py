"""Figures of results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from fastsolve.plot.graphs import graph, precision
from fastsolve.plot.paths import cv_curve, path
from fastsolve.plot.sweeps import band, curve, heat_map

__all__ = ["band", "curve", "cv_curve", "graph", "heat_map", "path", "precision"]
