"""Replace the working set with the support and the columns most likely to join it."""

import math

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, any_above, load, splat, store
from fastsolve.linalg.cholesky import Factor
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.active_set import drop_zero_members
from fastsolve.solvers.regression.engine.columns import Columns, dots
from fastsolve.solvers.regression.engine.gathering import gather
from fastsolve.solvers.regression.engine.job import Job
from fastsolve.solvers.regression.engine.problem import L1, L2, Problem
from fastsolve.solvers.regression.engine.screening import Screen
from fastsolve.solvers.regression.engine.working_set import WorkingSet

_FORCED = -1e300  # only the columns that are forced in have a distance below this


@jit("step")
def _count_below(distance: Floats, cut: float) -> int:
    count = 0
    for j in range(distance.size):
        count += distance[j] < cut
    return count


@jit("step")
def _cut_for(distance: Floats, quota: int, scale: float) -> tuple[float, int]:
    """Bisect for a distance that about `quota` unforced columns are below, and count all of those.

    Gradients are at most `scale`, so a column further away than that never enters.
    """
    wanted = _count_below(distance, _FORCED) + quota
    low = -2.0 * scale
    high = scale
    count = _count_below(distance, high)
    for _ in range(costs.MOST_BISECTIONS):
        if count <= wanted + costs.QUOTA_SLACK * quota:
            break
        middle = 0.5 * (low + high)
        below = _count_below(distance, middle)
        if below < wanted:
            low = middle
        else:
            high = middle
            count = below
    return high, count


@jit("step")
def shortlist(
    screen: Screen, ws: WorkingSet, factor: Factor, job: Job, quota: int
) -> tuple[float, int]:
    """The distance below which columns make the next working set, and their number.

    They are the columns that a solution still in use depends on, and about `quota` more.
    """
    drop_zero_members(ws, factor)
    keep_all = job.state[0].failures > costs.FAILURES_BEFORE_KEEPING_ALL
    for slot in range(ws.features.size):
        in_a_lane = any_above(abs(load(ws.lane_coefs, LANES * slot)), splat(0.0))
        if keep_all or in_a_lane or ws.coef[slot] != 0.0 or ws.earlier_coef[slot] != 0.0:
            screen.distance[ws.features[slot]] = -math.inf
    return _cut_for(screen.distance, quota, job.target_norm)


@jit("step")
def assign_slots(
    screen: Screen, cut: float, old: WorkingSet, new: WorkingSet, factor: Factor, origins: Ints
) -> int:
    """Give the first slots to the columns that stay, list their old slots, and count them."""
    slots = screen.slots
    staying = 0
    for old_slot in range(old.features.size):
        j = old.features[old_slot]
        slots[j] = -1
        if screen.distance[j] < cut:
            slots[j] = staying
            new.features[staying] = j
            origins[staying] = old_slot
            staying += 1
    for position in range(factor.size[0]):
        factor.members[position] = slots[old.features[factor.members[position]]]

    filled = staying
    listed = 0
    for j in range(slots.size):
        if screen.distance[j] < cut:
            if slots[j] < 0:
                slots[j] = filled
                new.features[filled] = j
                filled += 1
            new.by_feature[listed] = slots[j]
            listed += 1
    return staying


@jit("step")
def move_in(
    problem: Problem,
    screen: Screen,
    job: Job,
    origins: Ints,
    old: WorkingSet,
    old_columns: Columns,
    new: WorkingSet,
    columns: Columns,
) -> None:
    """Fill a new working set and its columns. Its leading slots were at `origins` in the old."""
    for slot in range(new.features.size):
        j = new.features[slot]
        new.l1[slot] = problem.table[L1, j]
        new.l2[slot] = problem.table[L2, j]
        new.gradient[slot] = screen.gradient[j]
        new.earlier_gradient[slot] = screen.gradient[j]
    for slot in range(origins.size):
        origin = origins[slot]
        new.coef[slot] = old.coef[origin]
        new.earlier_coef[slot] = old.earlier_coef[origin]
        new.earlier_gradient[slot] = old.earlier_gradient[origin]
        store(new.lane_coefs, LANES * slot, load(old.lane_coefs, LANES * origin))
    gather(problem, new.features, origins, old_columns, columns)
    if job.state[0].quantised_passes > 0:
        # The newcomers' gradients may be rough, and the solver would trust them.
        dots(columns, new.all_slots[origins.size :], new.residual, new.gradient[origins.size :])
