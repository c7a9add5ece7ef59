"""The columns being solved for, and the solver's state on them."""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, padded, store
from fastsolve.linalg.vectors import aligned, fill
from fastsolve.solvers.regression.engine import problem as data
from fastsolve.solvers.regression.engine.problem import Problem

# Rows of `WorkingSet.table`, which has a column for each slot and zeros in its padding.
COEF, EARLIER_COEF, EARLIER_GRADIENT = range(3)  # "earlier" is one penalty back along the path
GRADIENT, L1, L2 = range(3, 6)  # GRADIENT is Aᵀ·residual
SIGN, SLOPE, STEP = range(6, 9)  # of a step within one orthant
SCRATCH = 9  # and the two rows after it
_CARRIED_OVER, _ROWS = 3, 12

# Rows of `WorkingSet.indices`.
ALL_SLOTS, BY_FEATURE, ORDER, CHOSEN, MOVED, OFFSETS = range(6)

# Rows of `WorkingSet.vectors`, which has a column for each row of A.
RESIDUAL, EARLIER_RESIDUAL, CHANGE = range(3)


class WorkingSet(NamedTuple):
    """Arrays indexed by slot. They are rows of a few tables, which keeps calls cheap."""

    features: Ints  # the column of X in each slot
    table: Floats
    indices: Ints
    saved: Floats  # a bundle of coefficients: one solution a lane
    products: Floats  # scratch bundle over the slots
    vectors: Floats
    bundle: Floats  # scratch bundle over the rows


@jit("allocating")
def working_set(count: int, vectors: Floats, bundle: Floats) -> WorkingSet:
    room = padded(count) + LANES
    memory, indices = aligned((_ROWS + 2 * LANES) * room), np.empty((7, room), np.int64)
    fill(memory[LANES * room : (2 * LANES + SCRATCH) * room], 0.0)
    for slot in range(room):
        indices[ALL_SLOTS, slot] = indices[ORDER, slot] = slot
    table = memory[2 * LANES * room :].reshape((_ROWS, room))
    products, saved = memory[: LANES * room], memory[LANES * room : 2 * LANES * room]
    return WorkingSet(indices[-1, :count], table, indices, saved, products, vectors, bundle)


@jit("step")
def carry_over(
    problem: Problem, gradient: Floats, old: WorkingSet, origins: Ints, new: WorkingSet
) -> None:
    """Fill a new working set, whose leading slots were at `origins` in the old one."""
    for slot in range(new.features.size):
        j = new.features[slot]
        new.table[L1, slot] = problem.table[data.L1, j]
        new.table[L2, slot] = problem.table[data.L2, j]
        new.table[GRADIENT, slot] = new.table[EARLIER_GRADIENT, slot] = gradient[j]
    for slot in range(origins.size):
        for row in range(_CARRIED_OVER):
            new.table[row, slot] = old.table[row, origins[slot]]
        store(new.saved, LANES * slot, load(old.saved, LANES * origins[slot]))


@jit("step")
def support_size(ws: WorkingSet) -> int:
    count = 0
    for slot in range(ws.features.size):
        count += ws.table[COEF, slot] != 0.0
    return count


@jit("step")
def write_lane(vector: Floats, bundle: Floats, lane: int) -> None:
    for i in range(min(vector.size, bundle.size // LANES)):
        bundle[LANES * i + lane] = vector[i]


@jit("step")
def read_lane(bundle: Floats, lane: int, vector: Floats) -> None:
    for i in range(min(vector.size, bundle.size // LANES)):
        vector[i] = bundle[LANES * i + lane]
