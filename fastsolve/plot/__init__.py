"""Figures of results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from fastsolve.plot.curves import curve
from fastsolve.plot.graphs import graph, precision
from fastsolve.plot.heat_maps import heat_map
from fastsolve.plot.marks import band
from fastsolve.plot.paths import cv_curve, path

__all__ = ["band", "curve", "cv_curve", "graph", "heat_map", "path", "precision"]
