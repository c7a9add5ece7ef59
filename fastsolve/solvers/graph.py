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
        scale = self.precision.diagonal() ** -0.5
        correlations = 0.0 - self.precision * np.outer(scale, scale)
        np.fill_diagonal(correlations, 1.0)
        return correlations

    @functools.cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Each linked pair once, the strongest first."""
        rows, columns = np.nonzero(self.precision)
        rows, columns = rows[rows < columns], columns[rows < columns]
        scale, names = self.precision.diagonal() ** -0.5, self.names or range(len(self.precision))
        values = -self.precision[rows, columns] * scale[rows] * scale[columns]
        order = np.argsort(-np.abs(values), kind="stable")
        triples = zip(*(array[order].tolist() for array in (rows, columns, values)), strict=True)
        return tuple(Edge(names[i], names[j], value) for i, j, value in triples)

    def __repr__(self) -> str:
        p = len(self.precision)
        return (
            f"Graph({p} variables, {(np.count_nonzero(self.precision) - p) // 2} edges, "
            f"objective={self.objective:.6g}, gap={self.gap:.1e}, converged={self.converged})"
        )
