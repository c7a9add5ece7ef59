"""The LASSO engine, for compiled callers."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.compiled.inputs import budget, finite, level, system
from fastsolve.kernels.design import Design
from fastsolve.kernels.gram import gram_root
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lasso.batch import solve_one
from fastsolve.kernels.lasso.problem import Model, Problem, plain_model, prepare
from fastsolve.kernels.pursuit.certificate import RESIDUAL_BOUND, Constraint
from fastsolve.kernels.pursuit.solve import solve_constrained
from fastsolve.kernels.vectors import blend, inner


class Solution(NamedTuple):
    coef: Floats
    intercept: float
    objective: float
    gap: float
    n_iter: int
    converged: bool


_OUT_OF_RANGE = "the matrix or y holds NaN, inf, or values whose squares do not fit in float64"


@jit("allocating")
def _model(l1_ratio: float, fit_intercept: bool, positive: bool) -> Model:
    if not 0.0 <= l1_ratio <= 1.0:
        raise ValueError("l1_ratio must be from 0 to 1")
    return Model(
        np.full(1, 1.0 * l1_ratio),
        np.full(1, 1.0 - l1_ratio),
        bool(fit_intercept),
        False,
        bool(positive),
    )


@jit("allocating")
def prepared(design: Design, y: Floats) -> Problem:
    """A plain LASSO with no intercept."""
    problem, valid = prepare(design, y, y[:0], plain_model())
    if not valid:
        raise ValueError(_OUT_OF_RANGE)
    return problem


@jit("entry")
def lasso(
    X: Any,
    y: Any,
    alpha: float,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    positive: bool = False,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> Solution:
    """`fastsolve.lasso` on a dense matrix."""
    design, target = system(X, y)
    model, coef, stop = (
        _model(l1_ratio, fit_intercept, positive),
        np.zeros(design.n_columns),
        np.zeros(1, np.int64),
    )
    found = solve_one(
        design,
        target,
        coef[:0],
        model,
        level(alpha),
        coef[:0],
        level(tol),
        budget(max_iter),
        stop,
        coef,
    )
    if found[3] < 0:
        raise ValueError(_OUT_OF_RANGE)
    return Solution(coef, *found)


@jit("entry")
def lasso_gram(
    G: Any,
    c: Any,
    alpha: float,
    l1_ratio: float = 1.0,
    positive: bool = False,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> Solution:
    """Minimise ``½wᵀGw − cᵀw`` plus the penalty of `lasso`, for G = XᵀX/n and c = Xᵀy/n."""
    p, columns = G.shape
    if p == 0 or p != columns or c.ndim != 1 or c.size != p:
        raise ValueError(
            "G must be square and not empty, and c must have one value for each of its rows"
        )
    gram, cross = finite(G).reshape((p, p)), finite(c)
    root, order, _ = gram_root(gram)
    rank = root.shape[1]
    target = np.zeros(rank)
    for k in range(rank):
        row = root[order[k]]
        target[k] = (cross[order[k]] - inner(row, target)) / row[k] if row[k] else 0.0
    square = inner(target, target)
    for j in range(p):
        reach, other = 1e-5 * math.sqrt(abs(gram[j, j])), (j + 1) % p
        if abs(inner(root[j], root[j]) - gram[j, j]) > 1e5 * reach**2 or abs(
            gram[j, other] - gram[other, j]
        ) > reach * math.sqrt(abs(gram[other, other])):
            raise ValueError("G must be symmetric and positive semidefinite")
        if abs(inner(root[j], target) - cross[j]) > reach * math.sqrt(square):
            raise ValueError("c must be Xᵀy/n for the X of G, and is not in its range")
    flat = root.reshape(root.size)
    blend(math.sqrt(rank), flat, 0.0, flat, flat)
    blend(math.sqrt(rank), target, 0.0, target, target)
    found = lasso(root.T, target, alpha, l1_ratio, False, positive, tol, max_iter)
    return Solution(
        found.coef, 0.0, found.objective - square / 2, found.gap, found.n_iter, found.converged
    )


@jit("entry")
def basis_pursuit(
    A: Any, y: Any, sigma: float = 0.0, tol: float = 1e-6, max_iter: int = 10_000
) -> Solution:
    """`fastsolve.basis_pursuit` on a dense real matrix."""
    design, target = system(A, y)
    constraint = Constraint(np.int64(RESIDUAL_BOUND), level(sigma), max(level(tol), 1e-12))  # type: ignore[arg-type]
    found = solve_constrained(
        prepared(design, target), target, constraint, budget(max_iter), np.zeros(1, np.int64)
    )
    if not math.isnan(found.smallest_residual):
        raise ValueError("no x meets the constraint: sigma is below the smallest feasible residual")
    return Solution(found.coef, 0.0, found.objective, found.gap, found.n_iter, found.converged)
