"""The LASSO engine, for compiled callers."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.compiled.inputs import budget, finite, level, system
from fastsolve.jit.kernel import jit
from fastsolve.linalg.design import Design
from fastsolve.linalg.gram import ROUNDING, gram_root, root_target
from fastsolve.linalg.scatter import dense_scatter
from fastsolve.linalg.vectors import add_product, blend, inner, length, magnitudes
from fastsolve.solvers.pursuit.certificate import RESIDUAL_BOUND, Constraint
from fastsolve.solvers.pursuit.solve import solve_constrained
from fastsolve.solvers.regression.choice import Method, choose_method, expects_large_support
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import (
    CORRELATION,
    L1,
    Model,
    Problem,
    plain_model,
    prepare,
)
from fastsolve.solvers.regression.engine.solutions import (
    CONVERGED,
    GAP,
    INTERCEPT,
    N_ITER,
    OBJECTIVE,
    Solutions,
    expand,
    no_solutions,
)
from fastsolve.solvers.regression.reduction import holds_the_data, reduce_regression, solve_reduced

_OUT_OF_RANGE = "the matrix or y holds NaN, inf, or values whose squares do not fit in float64"
_LARGEST_MISFIT = 1e-5  # relative; a G or c that is further from its root is not one of an X and y
_MOST_MARGINS = 20  # to try, before concluding that nothing limits the optimum on G
_TINY = 1e-300  # keeps a zero column from dividing by zero

_choose_method = jit("inline")(choose_method)


class Solution(NamedTuple):
    coef: Floats
    intercept: float
    objective: float
    gap: float
    n_iter: int
    converged: bool


@jit("allocating")
def _model(l1_ratio: float, fit_intercept: bool, positive: bool) -> Model:
    if not 0.0 <= l1_ratio <= 1.0:
        raise ValueError("l1_ratio must be from 0 to 1")
    return Model(
        l1_weight=np.full(1, 1.0 * l1_ratio),
        l2_weight=np.full(1, 1.0 - l1_ratio),
        fit_intercept=bool(fit_intercept),
        standardize=False,
        positive=bool(positive),
    )


@jit("allocating")
def _prepared(design: Design, y: Floats, model: Model) -> Problem:
    problem, valid = prepare(design, y, y[:0], model)
    if not valid:
        raise ValueError(_OUT_OF_RANGE)
    return problem


@jit("allocating")
def prepared(design: Design, y: Floats) -> Problem:
    """A plain LASSO with no intercept."""
    return _prepared(design, y, plain_model())


@jit("allocating")
def _solution(found: Solutions, p: int) -> Solution:
    coef = np.zeros(p)
    expand(found, 0, coef)
    report = found.report[0]
    return Solution(
        coef=coef,
        intercept=report[INTERCEPT],
        objective=report[OBJECTIVE],
        gap=report[GAP],
        n_iter=int(report[N_ITER]),
        converged=report[CONVERGED] == 1.0,
    )


@jit("allocating")
def _on_x(problem: Problem, alpha: float, tol: float, max_iter: int) -> Solution:
    never_stop = np.zeros(1, np.int64)
    found = solve_path(problem, np.full(1, alpha), np.empty(0), tol, max_iter, never_stop)
    return _solution(found, problem.design.n_columns)


@jit("allocating")
def _on_gram(
    design: Design, y: Floats, model: Model, alpha: float, tol: float, max_iter: int
) -> tuple[Solutions, int]:
    """The solution on the reduction of X, and 1 if it can be trusted or else 0."""
    never_stop = np.zeros(1, np.int64)
    rows = np.arange(design.n_rows)
    summary = dense_scatter(design, y, rows, y[:0], never_stop)
    if not holds_the_data(design, y, rows, summary):
        return no_solutions(1), 0
    reduction = reduce_regression(summary, model)
    return solve_reduced(reduction, np.full(1, alpha), y[:0], tol, max_iter, never_stop)


@jit("entry")
def fit_dense(
    design: Design, y: Floats, model: Model, alpha: float, tol: float, max_iter: int
) -> Solution:
    """Solve by the method that `fastsolve.lasso` would choose."""
    p = design.n_columns
    method = _choose_method(design, True)
    if method == Method.GRAM_IF_LARGE_SUPPORT:
        problem = _prepared(design, y, model)
        if not expects_large_support(problem.table[CORRELATION], problem.table[L1], alpha, p):
            return _on_x(problem, alpha, tol, max_iter)
    if method != Method.DIRECT:
        found, trusted = _on_gram(design, y, model, alpha, tol, max_iter)
        if trusted:
            return _solution(found, p)
    return _on_x(_prepared(design, y, model), alpha, tol, max_iter)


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
    model = _model(l1_ratio, fit_intercept, positive)
    return fit_dense(design, target, model, level(alpha), level(tol), budget(max_iter))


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
        dropped = abs(inner(root[j], root[j]) - gram[j, j]) / (norms[j] ** 2 + _TINY)
        quadratic = max(quadratic, dropped)
        for k in range(j):
            if gram[j, k] != gram[k, j]:
                skew = abs(gram[j, k] - gram[k, j]) / (norms[j] * norms[k] + _TINY)
                quadratic = max(quadratic, skew)
        linear = max(linear, abs(inner(root[j], target) - cross[j]) / (norms[j] + _TINY))
    if quadratic > _LARGEST_MISFIT:
        raise ValueError("G must be symmetric and positive semidefinite")
    if linear > _LARGEST_MISFIT * length(target):
        raise ValueError("c must be Xᵀy/n for the X of G, and is not in its range")
    return _Misfit(quadratic=quadratic + ROUNDING, linear=linear + ROUNDING * length(target))


@jit("allocating")
def _charge(
    misfit: _Misfit, found: Solution, norms: Floats, pivot: float, l1: float, l2: float
) -> float:
    """How far the optimum on G can be below the optimum on its root; inf if nothing limits that.

    Take the points whose objective on the root is within a margin of `found`'s. If the two
    objectives differ there by at most half the margin, convexity puts the optimum on G among
    them. Their size is limited by either penalty, and by the smallest `pivot` if that is not 0.
    """
    own_size = 0.0
    for j in range(norms.size):
        own_size += norms[j] * abs(found.coef[j])
    margin = 0.0
    for _ in range(_MOST_MARGINS):
        size = math.inf
        height = found.objective + margin
        if l1 > 0.0:
            size = magnitudes(norms)[1] * height / l1
        if l2 > 0.0:
            size = min(size, length(norms) * math.sqrt(2.0 * height / l2))
        if pivot > 0.0:  # over √p, it stands for the root's least singular value
            size = min(size, own_size + norms.size * math.sqrt(8.0 * (found.gap + margin)) / pivot)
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
    gram = finite(G).reshape((p, p))
    cross = finite(c)
    root, order, pivot = gram_root(gram)
    rank = root.shape[1]
    target = np.zeros(rank)
    root_target(root, order, cross, target)
    norms = np.empty(p)
    for j in range(p):
        norms[j] = math.sqrt(abs(gram[j, j]))
    misfit = _misfit(gram, cross, root, target, norms)
    square = inner(target, target)

    # The engine takes a mean over rows. Half the tolerance is kept back for the charge.
    flat = root.reshape(root.size)
    blend(math.sqrt(rank), flat, 0.0, flat, flat)
    blend(math.sqrt(rank), target, 0.0, target, target)
    design, target = system(root.T, target)
    problem = _prepared(design, target, _model(l1_ratio, False, positive))
    found = _on_x(problem, level(alpha), level(tol) / 2, budget(max_iter))

    w = found.coef
    l1 = 1.0 * alpha * l1_ratio
    l2 = alpha * (1.0 - l1_ratio)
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
