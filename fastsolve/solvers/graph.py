"""The result of the graphical lasso."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.results import Result


class Edge(NamedTuple):
    """Two variables, by name if they have names, and their correlation given all the others."""

    first: Any
    second: Any
    partial_correlation: float


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Result):
    """A sparse Gaussian graphical model and its certificate.

    Attributes
    ----------
    precision
        Symmetric and positive definite, with exact zeros off the graph.
    covariance
        The dual point behind the gap. It is within alpha of S, and at the optimum it is the
        precision's inverse.
    objective, gap
        The optimum lies between ``objective - gap`` and ``objective``.
    n_iter
        Sweeps over the slowest connected component.
    converged
        Whether the gap met the tolerance.
    alpha
        The penalty, or None if it was a matrix.
    names
        The column labels, if the input was a DataFrame.
    """

    precision: Floats
    covariance: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool
    alpha: float | None
    names: tuple[Any, ...] | None = None

    @property
    def partial_correlations(self) -> Floats:
        """The correlation of each pair given the rest, with ones on the diagonal."""
        scales = self.precision.diagonal() ** -0.5
        # Subtracting from zero, unlike negating, leaves no −0 off the graph.
        correlations = 0.0 - self.precision * np.outer(scales, scales)
        np.fill_diagonal(correlations, 1.0)
        return correlations

    @functools.cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Each linked pair once, the strongest first."""
        rows, columns = np.nonzero(self.precision)
        above_diagonal = rows < columns
        rows = rows[above_diagonal]
        columns = columns[above_diagonal]
        scales = self.precision.diagonal() ** -0.5
        correlations = -self.precision[rows, columns] * scales[rows] * scales[columns]

        order = np.argsort(-np.abs(correlations), kind="stable")
        names = self.names or range(len(self.precision))
        firsts = [names[i] for i in rows[order].tolist()]
        seconds = [names[j] for j in columns[order].tolist()]
        return tuple(map(Edge, firsts, seconds, correlations[order].tolist()))

    def __repr__(self) -> str:
        p = len(self.precision)
        n_edges = (np.count_nonzero(self.precision) - p) // 2
        return (
            f"Graph({p} variables, {n_edges} edges, "
            f"objective={self.objective:.6g}, gap={self.gap:.1e}, converged={self.converged})"
        )
