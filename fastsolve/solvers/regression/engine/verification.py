"""Check a round's solutions against all of X.

One pass over X checks eight penalties at once, since a vector register holds eight dual points.
Any vector will serve as a dual point, so the solver's running residual is taken for that. Its
products with the columns, and the true residual, are computed afresh.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, splat, store
from fastsolve.linalg.design import correlate, correlate_sparse, entry_at
from fastsolve.linalg.products import add_multiple, dot
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.regression.engine.certificate import ORTHOGONAL
from fastsolve.solvers.regression.engine.columns import (
    Columns,
    bundle_combine,
    bundle_dots,
    dots,
    settle,
)
from fastsolve.solvers.regression.engine.problem import (
    HUGE_MEAN,
    INVERSE_NORM,
    MEAN,
    Problem,
    mean_in_deviations,
)
from fastsolve.solvers.regression.engine.screening import Screen, outside_ratios
from fastsolve.solvers.regression.engine.working_set import (
    WorkingSet,
    combine_nonzeros,
    read_lane,
    write_lane,
)


class Round(NamedTuple):
    """Up to eight penalties, one in each lane."""

    # The solves set these.
    alphas: Floats  # inf in an idle lane
    duals: Floats  # a bundle of the dual points θ

    # The check sets these.
    residuals: Floats  # a bundle of r = target − Aβ; until the check, it is lent as scratch space
    dual_squares: Floats  # ‖θ‖²
    residual_squares: Floats  # ‖r‖²
    drift_squares: Floats  # ‖r − θ‖²
    outside_ratios: Floats  # the greatest gradient-to-threshold ratio of an outside column, or 1

    stalls: Floats  # failed checks that no outside column explains


class CheckedPoint(NamedTuple):
    """One lane of a checked round.

    `dual` and `residual` are strided views, so copy them before any use of `load`.
    """

    lane: int
    coef: Floats  # β, by slot
    gradient: Floats  # Aᵀθ, by slot
    dual: Floats  # θ
    residual: Floats  # r = target − Aβ
    dual_square: float
    residual_square: float
    drift: float  # ‖r − θ‖
    outside_ratio: float


@jit("deferred")
def _correlate_centred(problem: Problem, bundle: Floats, screen: Screen) -> None:
    """Redo the products of the columns with huge means, centring each entry as it is read."""
    design = problem.design
    for j in range(design.n_columns):
        if screen.slots[j] < 0 and mean_in_deviations(problem, j) > HUGE_MEAN:
            sums = splat(0.0)
            cursor = 0
            for i in range(design.n_rows):
                value, cursor = entry_at(design, i, j, cursor)
                sums += (value - problem.table[MEAN, j]) * load(bundle, LANES * i)
            store(screen.products, LANES * j, sums)


@jit("step")
def _correlate_one(problem: Problem, ws: WorkingSet, screen: Screen, lane: int) -> None:
    """`_correlate_bundle` for a sparse X and one dual point, the working set's residual."""
    roots = problem.root_weights
    weighted = ws.scratch_vector
    mean = dot(roots, 0, ws.residual, roots.size) if problem.centred else 0.0
    for k in range(problem.rows.size):
        weighted[k] = roots[k] * (ws.residual[k] - roots[k] * mean)
    correlate_sparse(problem.design, weighted, screen.slots, screen.products[lane:])


@jit("step")
def _correlate_bundle(problem: Problem, ws: WorkingSet, screen: Screen, duals: Floats) -> None:
    """Fill the screen's products for the columns outside the working set."""
    roots = problem.root_weights
    weighted = ws.row_bundle
    n = problem.rows.size
    # X is not centred, so the dual points must be, to the last digit.
    means = splat(0.0)
    if problem.centred:
        for k in range(n):
            means += roots[k] * load(duals, LANES * k)
    if n < problem.design.n_rows:
        fill(weighted, 0.0)
    for k in range(n):
        centred = load(duals, LANES * k) - roots[k] * means
        store(weighted, LANES * problem.rows[k], roots[k] * centred)
    correlate(problem.design, weighted, screen.slots, screen.products)
    if problem.has_huge_means:
        _correlate_centred(problem, weighted, screen)


@jit("step")
def _recompute_one(
    problem: Problem, columns: Columns, ws: WorkingSet, lanes: Round, lane: int
) -> None:
    """`_recompute_bundle` for a round of one penalty, whose solution is the current point."""
    dual = ws.residual
    gradient = ws.scratch[0][: ws.features.size]
    dots(columns, ws.all_slots, dual, gradient)
    write_lane(gradient, ws.lane_gradients, lane)

    residual = ws.scratch_vector
    combine_nonzeros(columns, ws, ws.coef, residual)
    add_multiple(problem.target, 0, 1.0, residual, columns.length)
    write_lane(residual, lanes.residuals, lane)
    lanes.residual_squares[lane] = settle(columns, residual)
    lanes.dual_squares[lane] = settle(columns, dual)
    add_multiple(dual, 0, -1.0, residual, columns.length)
    lanes.drift_squares[lane] = settle(columns, residual)


@jit("deferred")
def _recompute_bundle(problem: Problem, columns: Columns, ws: WorkingSet, lanes: Round) -> None:
    """Compute every lane's gradient on the working set, and its residual."""
    bundle_dots(columns, ws.all_slots, lanes.duals, ws.lane_gradients)
    bundle_combine(columns, ws.lane_coefs, lanes.residuals)
    dual_squares = residual_squares = drift_squares = splat(0.0)
    for k in range(columns.length):
        dual = load(lanes.duals, LANES * k)
        residual = problem.target[k] - load(lanes.residuals, LANES * k)
        store(lanes.residuals, LANES * k, residual)
        dual_squares += dual * dual
        residual_squares += residual * residual
        drift_squares += (residual - dual) * (residual - dual)
    store(lanes.dual_squares, 0, dual_squares)
    store(lanes.residual_squares, 0, residual_squares)
    store(lanes.drift_squares, 0, drift_squares)


@jit("step")
def correlate_outside(
    problem: Problem, ws: WorkingSet, screen: Screen, lanes: Round, last_lane: int, alone: bool
) -> None:
    """Multiply the outside columns by the dual points, in one pass over X.

    A round is `alone` if `last_lane` holds its only penalty.
    """
    if alone and problem.design.rows.size > 0 and not problem.has_huge_means:
        _correlate_one(problem, ws, screen, last_lane)
    else:
        _correlate_bundle(problem, ws, screen, lanes.duals)


@jit("step")
def check_round(
    problem: Problem,
    columns: Columns,
    ws: WorkingSet,
    screen: Screen,
    lanes: Round,
    last_lane: int,
    alone: bool,
) -> None:
    """Complete `lanes` and the screen, which already has the outside columns' products."""
    if alone:
        _recompute_one(problem, columns, ws, lanes, last_lane)
    else:
        _recompute_bundle(problem, columns, ws, lanes)
    for slot in range(ws.features.size):
        j = ws.features[slot]
        norm = 1.0 / problem.table[INVERSE_NORM, j]
        store(screen.products, LANES * j, norm * load(ws.lane_gradients, LANES * slot))
    noise = ORTHOGONAL * math.sqrt(load(lanes.dual_squares, 0)) + 1e-300
    ratios = outside_ratios(problem, screen, load(lanes.alphas, 0), noise, last_lane)
    store(lanes.outside_ratios, 0, ratios)


@jit("step")
def unpack_lane(ws: WorkingSet, lane: int, coef: Floats, gradient: Floats) -> None:
    """Copy out a checked lane's coefficients and gradient."""
    read_lane(ws.lane_coefs, lane, coef)
    fill(gradient, 0.0)
    read_lane(ws.lane_gradients, lane, gradient[: ws.features.size])
