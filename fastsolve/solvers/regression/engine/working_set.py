"""The columns being solved for, and the solver's state on them.

A column's place in the working set is its slot. A bundle is eight vectors interleaved, so that one
vector register holds an entry of each; a vector's place in the bundle is its lane.
"""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, padded
from fastsolve.linalg.vectors import aligned, fill
from fastsolve.solvers.regression.engine.columns import Columns, combine


class WorkingSet(NamedTuple):
    """Vectors over the slots are padded with zeros to whole lanes."""

    features: Ints  # the column of X in each slot; its size is the number of slots
    all_slots: Ints  # 0, 1, 2, ...
    by_feature: Ints  # the slots in the order of X's columns
    sweep_order: Ints
    entrants: Ints  # the slots that the active-set method is about to admit

    coef: Floats  # β
    earlier_coef: Floats  # one penalty back along the path
    gradient: Floats  # Aᵀ·residual, which is minus the gradient of the loss
    earlier_gradient: Floats
    forecast: Floats  # the gradient, extrapolated to the penalty in hand
    l1: Floats
    l2: Floats
    sign: Floats  # the orthant that a step stays in
    step: Floats  # a proposed change of `coef`
    squared_moves: Floats  # of each coefficient, when coordinate descent last visited it

    lane_coefs: Floats  # a bundle with the solution at each penalty of the round
    lane_gradients: Floats  # a bundle with their gradients, as the check recomputed them

    # These are over the rows of A, and outlive the working set.
    residual: Floats  # target − Aβ
    earlier_residual: Floats

    # These mean nothing between calls. A function that fills one names it to those that read it.
    scratch: Floats  # three vectors over the slots
    scratch_slots: Ints
    scratch_vector: Floats  # over the rows
    slot_bundle: Floats
    row_bundle: Floats


@jit("allocating")
def working_set(
    count: int,
    residual: Floats,
    earlier_residual: Floats,
    scratch_vector: Floats,
    row_bundle: Floats,
) -> WorkingSet:
    """A set of `count` slots whose coefficients are zero, and whose features are yet to be set."""
    room = padded(count) + LANES
    indices = np.empty((6, room), np.int64)
    memory = aligned((3 * LANES + 13) * room)
    bundles = memory[: 3 * LANES * room].reshape((3, LANES * room))
    vectors = memory[3 * LANES * room :].reshape((13, room))
    fill(memory[2 * LANES * room : (3 * LANES + 10) * room], 0.0)  # the last bundle, ten vectors
    for slot in range(room):
        indices[1, slot] = indices[3, slot] = slot
    return WorkingSet(
        features=indices[0][:count],
        all_slots=indices[1][:count],
        by_feature=indices[2][:count],
        sweep_order=indices[3][:count],
        entrants=indices[4],
        coef=vectors[0],
        earlier_coef=vectors[1],
        gradient=vectors[2],
        earlier_gradient=vectors[3],
        forecast=vectors[4],
        l1=vectors[5],
        l2=vectors[6],
        sign=vectors[7],
        step=vectors[8],
        squared_moves=vectors[9],
        lane_coefs=bundles[2],
        lane_gradients=bundles[1],
        residual=residual,
        earlier_residual=earlier_residual,
        scratch=vectors[10:],
        scratch_slots=indices[5],
        scratch_vector=scratch_vector,
        slot_bundle=bundles[0],
        row_bundle=row_bundle,
    )


@jit("step")
def support_size(ws: WorkingSet) -> int:
    count = 0
    for slot in range(ws.features.size):
        count += ws.coef[slot] != 0.0
    return count


@jit("step")
def combine_nonzeros(columns: Columns, ws: WorkingSet, coef: Floats, out: Floats) -> float:
    """Set out = −A·coef, reading only the columns that count, and return ‖out‖²."""
    slots = ws.scratch_slots
    amounts = ws.scratch[0]
    count = 0
    for slot in range(ws.features.size):
        # Every slot is written and only a nonzero is kept, which leaves no branch to mispredict.
        slots[np.uint64(count)] = slot
        amounts[np.uint64(count)] = coef[slot]
        count += coef[slot] != 0.0
    return combine(columns, slots[:count], amounts, out)


@jit("step")
def write_lane(vector: Floats, bundle: Floats, lane: int) -> None:
    for i in range(min(vector.size, bundle.size // LANES)):
        bundle[np.uint64(LANES * i + lane)] = vector[i]


@jit("step")
def read_lane(bundle: Floats, lane: int, vector: Floats) -> None:
    for i in range(min(vector.size, bundle.size // LANES)):
        vector[i] = bundle[np.uint64(LANES * i + lane)]
