"""Solvers to call inside your own ``@njit`` functions. docs/backend.md describes them."""

from fastsolve.compiled.matrices import (
    Completion,
    GraphSolution,
    graphical_lasso,
    lda_trial,
    shrink_singular_values,
    svt,
)
from fastsolve.compiled.proximal import box, elastic_net, fista, group_l1, l1, l1_ball, prox
from fastsolve.compiled.regression import Solution, basis_pursuit, lasso, lasso_gram

__all__ = [
    "Completion",
    "GraphSolution",
    "Solution",
    "basis_pursuit",
    "box",
    "elastic_net",
    "fista",
    "graphical_lasso",
    "group_l1",
    "l1",
    "l1_ball",
    "lasso",
    "lasso_gram",
    "lda_trial",
    "prox",
    "shrink_singular_values",
    "svt",
]
