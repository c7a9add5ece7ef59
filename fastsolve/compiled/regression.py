"""The LASSO engine, for compiled callers."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.compiled.inputs import budget, finite, level, system
from fastsolve.jit.kernel import jit
from fastsolve.linalg.design import Design
from fastsolve.linalg.gram import ROUNDING, gram_root
from fastsolve.linalg.vectors import add_product, blend, inner, length, magnitudes
from fastsolve.solvers.pursuit.certificate import RESIDUAL_BOUND, Constraint
from fastsolve.solvers.pursuit.solve import solve_constrained
from fastsolve.solvers.regression.engine.batch import solve_one
from fastsolve.solvers.regression.engine.problem import Model, Problem, plain_model, prepare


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


class _Misfit(NamedTuple):
    """How far ½‖t − Rw‖² − ½‖t‖² can be from ½wᵀGw − cᵀw, by the size Σ √Gⱼⱼ·|wⱼ| of w."""

    quadratic: float  # the greatest entry of G − RᵀR, for unit columns
    linear: float  # the same of c − Rᵀt


@jit("allocating")
def _misfit(gram: Floats, cross: Floats, root: Floats, target: Floats, norms: Floats) -> _Misfit:
    """Also refuses a G and c that no X and y could give."""
    quadratic = linear = 0.0
    for j in range(norms.size):
        # What the root dropped is semidefinite, so its greatest entry is on the diagonal.
        dropped = abs(inner(root[j], root[j]) - gram[j, j]) / (norms[j] ** 2 + 1e-300)
        quadratic = max(quadratic, dropped)
        for k in range(j):
            if gram[j, k] != gram[k, j]:
                skew = abs(gram[j, k] - gram[k, j]) / (norms[j] * norms[k] + 1e-300)
                quadratic = max(quadratic, skew)
        linear = max(linear, abs(inner(root[j], target) - cross[j]) / (norms[j] + 1e-300))
    if quadratic > 1e-5:
        raise ValueError("G must be symmetric and positive semidefinite")
    if linear > 1e-5 * length(target):
        raise ValueError("c must be Xᵀy/n for the X of G, and is not in its range")
    return _Misfit(quadratic + ROUNDING, linear + ROUNDING * length(target))


@jit("allocating")
def _charge(
    misfit: _Misfit, found: Solution, norms: Floats, pivot: float, l1: float, l2: float
) -> float:
    """How far the optimum on G can be below the optimum on its root; inf if nothing limits that.

    Take the points whose objective on the root is within a margin of `found`'s. If the two
    objectives differ there by at most half the margin, convexity puts the optimum on G among
    them. Their size is limited by either penalty, and by the smallest `pivot` if that is not 0.
    """
    own = margin = 0.0
    for j in range(norms.size):
        own += norms[j] * abs(found.coef[j])
    for _ in range(20):
        size, height = math.inf, found.objective + margin
        if l1 > 0.0:
            size = magnitudes(norms)[1] * height / l1
        if l2 > 0.0:
            size = min(size, length(norms) * math.sqrt(2.0 * height / l2))
        if pivot > 0.0:  # over √p, it stands for the root's least singular value
            size = min(size, own + norms.size * math.sqrt(8.0 * (found.gap + margin)) / pivot)
        charge = size * (0.5 * misfit.quadratic * size + misfit.linear)
        if 2.0 * charge <= margin < math.inf:
            return float(charge)
        margin = 4.0 * charge
    return math.inf if misfit.linear > 0.0 else 0.0  # with c = 0, the optimum is at zero


@jit("step")
def _quadratic(gram: Floats, cross: Floats, w: Floats) -> float:
    """½wᵀGw − cᵀw, whose terms can be far larger than their sum."""
    value = (0.0, 0.0)
    for j in range(w.size):
        if w[j] != 0.0:
            slope = (-2.0 * cross[j], 0.0)
            for k in range(w.size):
                if w[k] != 0.0:
                    slope = add_product(slope, gram[j, k], w[k])
            value = add_product(add_product(value, slope[0], w[j]), slope[1], w[j])
    return 0.5 * (value[0] + value[1])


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
    root, order, pivot = gram_root(gram)
    rank = root.shape[1]
    target = np.zeros(rank)
    for k in range(rank):
        row = root[order[k]]
        target[k] = (cross[order[k]] - inner(row, target)) / row[k] if row[k] else 0.0
    norms = np.empty(p)
    for j in range(p):
        norms[j] = math.sqrt(abs(gram[j, j]))
    misfit, square = _misfit(gram, cross, root, target, norms), inner(target, target)
    flat = root.reshape(root.size)
    blend(math.sqrt(rank), flat, 0.0, flat, flat)
    blend(math.sqrt(rank), target, 0.0, target, target)
    found = lasso(root.T, target, alpha, l1_ratio, False, positive, tol / 2, max_iter)

    w, l1, l2 = found.coef, 1.0 * alpha * l1_ratio, alpha * (1.0 - l1_ratio)
    objective = _quadratic(gram, cross, w) + l1 * magnitudes(w)[0] + 0.5 * l2 * inner(w, w)
    lower = found.objective - found.gap - square / 2 - _charge(misfit, found, norms, pivot, l1, l2)
    gap = max(objective - lower, 0.0) + ROUNDING * square
    allowed = tol * max(abs(objective), found.objective) + p * ROUNDING * square
    return Solution(w, 0.0, objective, gap, found.n_iter, found.converged and gap <= allowed)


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
