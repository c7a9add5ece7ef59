"""Solve for one penalty on the working set, by whichever method promises to be cheaper.

Coordinate descent runs until it has cost what the exact finish is expected to, so neither choice
wastes more than the other would have cost. Costs are counted, never timed: results are repeatable.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import StopFlag
from fastsolve.kernels.cholesky import Factor, copy_factor, empty_factor
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lanes import LANES, copy
from fastsolve.kernels.lasso.active_set import advance, choose_entrants
from fastsolve.kernels.lasso.certificate import ORTHOGONAL, ROUNDING, Goal, measure
from fastsolve.kernels.lasso.columns import Columns, dots, settle
from fastsolve.kernels.lasso.conjugate import conjugate_gradients
from fastsolve.kernels.lasso.descent import extrapolate, sweep
from fastsolve.kernels.lasso.working_set import (
    ALL_SLOTS, COEF, EARLIER_COEF, EARLIER_GRADIENT, GRADIENT, L1, L2, OFFSETS, RESIDUAL, SCRATCH,
    WorkingSet,
)  # fmt: skip
from fastsolve.kernels.stop import stop_requested

_LARGEST_FACTOR = 4096  # columns; more only if the working set's own copy is as large
_STALE_RIDGE = 1.25  # the factor is rebuilt once its ridge is this many times too strong
_PATIENCE = 30  # iterations without progress that count as a stall
_SLOW = 0.6  # a sweep that leaves more of the gap than this calls in conjugate gradients


class History(NamedTuple):
    """What the last penalties taught about the next."""

    alpha: float
    earlier_alpha: float
    factor_alpha: float
    sweeps: float  # that descent needed, or had used when it gave way
    turnover: float  # columns that entered or left the support
    fresh: bool  # the working set's gradient belongs to its residual


class Census(NamedTuple):
    """Counts over the working set."""

    support: int
    turnover: int  # since the last penalty
    free: int
    ridged: int


@jit("step")
def _census(ws: WorkingSet, alpha: float) -> Census:
    coef, earlier, l1, l2 = ws.table[COEF], ws.table[EARLIER_COEF], ws.table[L1], ws.table[L2]
    support = turnover = free = ridged = 0
    for slot in range(ws.features.size):
        support += coef[slot] != 0.0
        turnover += (coef[slot] != 0.0) != (earlier[slot] != 0.0)
        free += alpha * (l1[slot] + l2[slot]) == 0.0
        ridged += alpha * l2[slot] > 0.0
    return Census(support, turnover, free, ridged)


@jit("step")
def _sweeps_to_finish(
    columns: Columns, support: int, factored: int, turnover: float, reuses: int
) -> float:
    """The exact finish's expected cost, in sweeps. The constants are rough nanoseconds."""
    slots, entries = columns.starts.size - 1, columns.starts[-1]
    size = support + turnover
    if size > _LARGEST_FACTOR and size * size > entries:
        return math.inf
    per_entry = 0.7 if columns.sparse else 0.1
    one_sweep = per_entry * entries + 12.0 * slots + 50.0
    admit = (per_entry * entries * min(size / (slots + 1), 1.0) + 0.07 * size * size) / LANES + 50.0
    admit += columns.length * (1.0 if columns.sparse else 0.3)
    drop = 0.2 * size * size + 30.0 * size
    catch_up = abs(support - factored) * admit * (0.5 if 2 * factored < support else 1.0)
    if not columns.sparse or support > columns.length:
        catch_up += max(support - 0.95 * columns.length, 0.0) * (3 * LANES * admit)
    rounds = 2.5 * (one_sweep + drop) + turnover * (admit + 0.5 * drop)
    return float((rounds + catch_up / reuses) / one_sweep)


@jit("step")
def _forecast_gradient(ws: WorkingSet, stride: float) -> None:
    """Extrapolate the gradient into SCRATCH, to tell which columns are about to enter."""
    gradient, earlier, forecast = ws.table[GRADIENT], ws.table[EARLIER_GRADIENT], ws.table[SCRATCH]
    for slot in range(ws.features.size):
        forecast[slot] = gradient[slot] + stride * (gradient[slot] - earlier[slot])
    copy(gradient, earlier)


@jit("allocating")
def solve_restricted(
    columns: Columns, ws: WorkingSet, factor: Factor, history: History, goal: Goal,
    on_path: bool, reuses: int, budget: int, stop: StopFlag,
) -> tuple[Factor, History, int, bool]:  # fmt: skip
    """Return the factor, the new history, the iterations taken, and whether they stalled.

    `on_path` says that the state solves the last penalty, and `reuses` over how many penalties a
    factor built now would pay for itself.
    """
    table, residual = ws.table, ws.vectors[RESIDUAL]
    slots, offsets = ws.indices[ALL_SLOTS, : ws.features.size], ws.indices[OFFSETS]
    census, factor_alpha = _census(ws, goal.alpha), history.factor_alpha
    if census.ridged and not goal.alpha <= factor_alpha <= _STALE_RIDGE * goal.alpha:
        factor.size[0] = 0
    if census.ridged:
        reuses = min(reuses, 2)
    if factor.size[0] == 0:
        factor_alpha = goal.alpha
    rank_bound = columns.length + census.ridged

    stride = 0.0
    if on_path and history.earlier_alpha > history.alpha:
        stride = min((history.alpha - goal.alpha) / (history.earlier_alpha - history.alpha), 2.0)
    expected = max(history.sweeps, 1.0 - math.log10(goal.tol + ROUNDING))
    turnover = history.turnover if on_path else 0.5 * (slots.size - census.support)
    finish = _sweeps_to_finish(columns, census.support, factor.size[0], turnover, reuses)
    exact, fresh = finish <= expected, history.fresh
    extrapolate(columns, ws, 0.0 if exact else stride)
    _forecast_gradient(ws, stride if fresh else 0.0)
    forecast_row = SCRATCH if fresh and exact else GRADIENT

    iterations = sweeps = idle = changes = 0
    best_shortfall = best_objective = last_shortfall = math.inf
    while not stop_requested(stop):
        if not exact:
            if iterations >= budget:
                break
            changes, fresh = sweep(columns, ws, goal, iterations), False
            iterations, sweeps = iterations + 1, sweeps + 1
        square = settle(columns, residual)
        if census.free and not exact:
            # The gap is finite only once the residual is orthogonal to the free columns.
            sweeps += conjugate_gradients(columns, ws, goal, True, 1e-8, 10 + sweeps, stop) // 4
            square = settle(columns, residual)
        if (exact or census.free) and not fresh:
            dots(columns, slots, residual, table[GRADIENT], offsets)
            fresh = True
        progress = measure(table[COEF], table[GRADIENT], table[L1], table[L2], goal, square, 0.0, 0.0)
        gained = progress.objective < best_objective * (1.0 - ROUNDING)
        idle = 0 if gained or progress.shortfall < 0.99 * best_shortfall else idle + 1
        best_shortfall = min(best_shortfall, progress.shortfall)
        best_objective = min(best_objective, progress.objective)
        if progress.shortfall <= 1.0 or idle > _PATIENCE or iterations >= budget:
            break

        if exact:
            count = choose_entrants(ws, factor, goal, forecast_row, ORTHOGONAL * math.sqrt(square))
            needed = min(factor.size[0] + count, rank_bound) + 2 * LANES
            if needed > factor.members.size:
                larger = empty_factor(min(needed + needed // 2 + 16, rank_bound + 2 * LANES))
                copy_factor(factor, larger)
                factor = larger
            advance(columns, ws, factor, goal, count, rank_bound, factor_alpha, stop)
            iterations, fresh, forecast_row = iterations + 1, False, GRADIENT
            continue
        support = _census(ws, goal.alpha).support
        finish = _sweeps_to_finish(columns, support, factor.size[0], 2.0 * changes, reuses)
        exact = finish <= max(expected, sweeps)
        if not exact and sweeps >= 3 and progress.shortfall > _SLOW * last_shortfall:
            reduction = max(0.3 / progress.shortfall, 0.03 if changes else 1e-6)
            allowance = int(min(finish - sweeps + 1.0, budget - iterations, 10.0 + 2.0 * sweeps))
            taken = conjugate_gradients(columns, ws, goal, False, reduction, allowance, stop)
            iterations, sweeps, fresh = iterations + taken, sweeps + taken + 1, False
            last_shortfall = math.inf
        else:
            last_shortfall = progress.shortfall

    settle(columns, residual)
    effort = max(history.sweeps, sweeps) if exact else sweeps
    turnover = float(_census(ws, goal.alpha).turnover)
    history = History(goal.alpha, history.alpha, factor_alpha, float(effort), turnover, fresh)
    return factor, history, iterations, idle > _PATIENCE
