"""Check a round's solutions against all of X, a penalty to a lane."""

import math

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
    combine,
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
    ALL_SLOTS,
    CHANGE,
    COEF,
    MOVED,
    OFFSETS,
    RESIDUAL,
    SCRATCH,
    WorkingSet,
    read_lane,
    write_lane,
)

# Rows of the round's table, which has a column for each lane. An idle lane's ALPHA is inf.
ALPHA, DUAL_SQUARE, SQUARE, DRIFT, NOISE, OUTSIDE, STALLS = range(7)
LANE_ROWS = 7


@jit("deferred")
def _correlate_centred(problem: Problem, bundle: Floats, screen: Screen) -> None:
    """Redo the products of the columns with huge means, centring each entry as it is read."""
    design = problem.design
    for j in range(design.n_columns):
        if screen.slots[j] < 0 and mean_in_deviations(problem, j) > HUGE_MEAN:
            sums, cursor = splat(0.0), 0
            for i in range(design.n_rows):
                value, cursor = entry_at(design, i, j, cursor)
                sums += (value - problem.table[MEAN, j]) * load(bundle, LANES * i)
            store(screen.products, LANES * j, sums)


@jit("step")
def _correlate_all(
    problem: Problem, ws: WorkingSet, screen: Screen, duals: Floats, lane: int, alone: bool
) -> None:
    """Fill the screen's products for the columns outside the working set."""
    roots, bundle, n = problem.root_weights, ws.bundle, problem.rows.size
    # X is not centred, so the duals must be, to the last digit.
    if alone and problem.design.rows.size and not problem.has_huge_means:
        residual, weighted = ws.vectors[RESIDUAL], ws.vectors[CHANGE]
        centre = dot(roots, 0, residual, roots.size) * problem.centred
        for k in range(n):
            weighted[k] = roots[k] * (residual[k] - roots[k] * centre)
        correlate_sparse(problem.design, weighted, screen.slots, screen.products[lane:])
        return
    mean = splat(0.0)
    for k in range(n * problem.centred):
        mean += roots[k] * load(duals, LANES * k)
    if n < problem.design.n_rows:
        fill(bundle, 0.0)
    for k in range(n):
        store(
            bundle, LANES * problem.rows[k], roots[k] * (load(duals, LANES * k) - roots[k] * mean)
        )
    correlate(problem.design, bundle, screen.slots, screen.products)
    if problem.has_huge_means:
        _correlate_centred(problem, bundle, screen)


@jit("step")
def _recompute_one(
    problem: Problem, columns: Columns, ws: WorkingSet, lanes: Floats, lane: int
) -> None:
    """`_recompute_all` for a round of one penalty, whose solution is the current point."""
    count, found, offsets = ws.features.size, ws.table[SCRATCH], ws.indices[OFFSETS]
    dual, residual, moved = ws.vectors[RESIDUAL], ws.vectors[CHANGE], ws.indices[MOVED]
    dots(columns, ws.indices[ALL_SLOTS, :count], dual, found, offsets)
    write_lane(found[:count], ws.products, lane)
    support = 0
    for slot in range(count):
        moved[support], found[support] = slot, ws.table[COEF, slot]
        support += ws.table[COEF, slot] != 0.0
    combine(columns, moved[:support], found, residual, offsets)
    add_multiple(problem.target, 0, 1.0, residual, columns.length)
    write_lane(residual, ws.bundle, lane)
    lanes[SQUARE, lane], lanes[DUAL_SQUARE, lane] = settle(columns, residual), settle(columns, dual)
    add_multiple(dual, 0, -1.0, residual, columns.length)
    lanes[DRIFT, lane] = settle(columns, residual)


@jit("deferred")
def _recompute_all(
    problem: Problem, columns: Columns, ws: WorkingSet, duals: Floats, lanes: Floats
) -> None:
    """Find the working set's products with the duals, and the residuals, afresh."""
    slots, bundle = ws.indices[ALL_SLOTS, : ws.features.size], ws.bundle
    bundle_dots(columns, slots, duals, ws.products, ws.indices[OFFSETS])
    bundle_combine(columns, ws.saved, bundle)
    dual_square = square = drift = splat(0.0)
    for k in range(columns.length):
        dual, residual = load(duals, LANES * k), problem.target[k] - load(bundle, LANES * k)
        store(bundle, LANES * k, residual)
        dual_square += dual * dual
        square += residual * residual
        drift += (residual - dual) * (residual - dual)
    store(lanes[DUAL_SQUARE], 0, dual_square)
    store(lanes[SQUARE], 0, square)
    store(lanes[DRIFT], 0, drift)


@jit("step")
def check_round(
    problem: Problem,
    columns: Columns,
    ws: WorkingSet,
    screen: Screen,
    duals: Floats,
    lanes: Floats,
    last_lane: int,
    alone: bool,
    sketched: bool,
) -> None:
    """Fill the round's table and the screen. The true residuals are left in the scratch bundle.

    If `sketched`, the screen already has products for the columns outside the working set.
    """
    if ws.features.size < problem.design.n_columns and not sketched:
        _correlate_all(problem, ws, screen, duals, last_lane, alone)
    if alone:
        _recompute_one(problem, columns, ws, lanes, last_lane)
    else:
        _recompute_all(problem, columns, ws, duals, lanes)
    for slot in range(ws.features.size):
        j = ws.features[slot]
        norm = 1.0 / problem.table[INVERSE_NORM, j]
        store(screen.products, LANES * j, norm * load(ws.products, LANES * slot))
    for lane in range(LANES):
        lanes[NOISE, lane] = ORTHOGONAL * math.sqrt(lanes[DUAL_SQUARE, lane]) + 1e-300
    outside_ratios(problem, screen, lanes[ALPHA], lanes[NOISE], last_lane, lanes[OUTSIDE])


@jit("step")
def load_lane(ws: WorkingSet, lane: int) -> None:
    """Put a checked lane's coefficients in SCRATCH, and its gradient in the row after."""
    read_lane(ws.saved, lane, ws.table[SCRATCH])
    fill(ws.table[SCRATCH + 1], 0.0)
    read_lane(ws.products, lane, ws.table[SCRATCH + 1, : ws.features.size])
