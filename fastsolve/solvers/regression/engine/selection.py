"""Replace the working set with the support and the columns most likely to join it."""

import math

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, any_above, load, splat
from fastsolve.linalg.cholesky import Factor, remove
from fastsolve.solvers.regression.engine.screening import Screen
from fastsolve.solvers.regression.engine.working_set import WorkingSet


@jit("step")
def _count_below(distance: Floats, cut: float) -> int:
    count = 0
    for j in range(distance.size):
        count += distance[j] < cut
    return count


@jit("step")
def _cut_for(distance: Floats, quota: int, scale: float) -> tuple[float, int]:
    """A distance that about `quota` columns are below, besides those that must enter; and how many.

    Gradients are at most `scale`, so a column further away than that never enters.
    """
    forced = _count_below(distance, -1e300)
    low, high, count = -2.0 * scale, scale, _count_below(distance, scale)
    for _ in range(40):
        if count <= forced + quota + quota // 4:
            break
        middle = 0.5 * (low + high)
        below = _count_below(distance, middle)
        if below < forced + quota:
            low = middle
        else:
            high, count = middle, below
    return high, count


@jit("step")
def _pin_needed(screen: Screen, ws: WorkingSet, factor: Factor, keep_all: bool) -> None:
    """Force in the columns that any solution still in use depends on."""
    for position in range(factor.size[0] - 1, -1, -1):
        if ws.coef[factor.members[position]] == 0.0:
            remove(factor, position, ws.scratch[0])
    for slot in range(ws.features.size):
        saved = any_above(abs(load(ws.lane_coefs, LANES * slot)), splat(0.0))
        if keep_all or saved or ws.coef[slot] != 0.0 or ws.earlier_coef[slot] != 0.0:
            screen.distance[ws.features[slot]] = -math.inf


@jit("step")
def shortlist(
    screen: Screen, ws: WorkingSet, factor: Factor, quota: int, keep_all: bool, scale: float
) -> tuple[float, int]:
    """A cut in the ranking that takes about `quota` columns beyond those needed, and the total."""
    _pin_needed(screen, ws, factor, keep_all)
    return _cut_for(screen.distance, quota, scale)


@jit("step")
def assign_slots(
    screen: Screen, cut: float, old: WorkingSet, new: WorkingSet, factor: Factor
) -> int:
    """Give the first slots to the columns that stay; list their old ones in MOVED; count them."""
    slots, origins, held = screen.slots, new.scratch_slots, 0
    for slot in range(old.features.size):
        j = old.features[slot]
        slots[j] = held if screen.distance[j] < cut else -1
        if slots[j] >= 0:
            new.features[held], origins[held] = j, slot
            held += 1
    for position in range(factor.size[0]):
        factor.members[position] = slots[old.features[factor.members[position]]]
    size, seen = held, 0
    for j in range(slots.size):
        if screen.distance[j] < cut:
            if slots[j] < 0:
                new.features[size], slots[j] = j, size
                size += 1
            new.by_feature[seen] = slots[j]
            seen += 1
    return held
