"""Products that leave out the columns whose coefficients have stayed at zero.

Once the support is small, its columns are copied side by side. Most iterations then move only
their coefficients; a whole gradient, which can certify or add columns, comes now and again.
"""

from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import by_type, jit
from fastsolve.jit.lanes import LANES, load_at, load_first, padded, store
from fastsolve.linalg.design import ROW_MAJOR, Design
from fastsolve.linalg.linear import adjoint, forward
from fastsolve.linalg.products import column_dots, eight_offsets, subtract_columns
from fastsolve.linalg.vectors import copy, fill, on_cache_line, take_largest, zeros
from fastsolve.solvers.proximal.prox import ELASTIC, Penalty

_STARTS, _COLUMNS, _IS_HELD, _CHOSEN = range(4)  # rows of `Shortcut.indices`
_HELD, _WAIT, _PERIOD = range(3)  # entries of `Shortcut.counts`
_SHORTEST_PERIOD, _LONGEST_PERIOD = 3, 12


class Shortcut(NamedTuple):
    design: Design
    values: Floats  # the copies, padded to whole lanes
    indices: Ints
    counts: Ints
    amounts: Floats
    vector: Floats


@jit("entry")
def with_shortcut(design: Design, memory: Floats) -> Shortcut:
    """`memory` is room for the copies; with none, every product is whole."""
    n, p = design.n_rows, design.n_columns * (memory.size > 0)
    indices = np.zeros((4, p + LANES), np.int64)
    for slot in range(p):
        indices[_STARTS, slot] = slot * padded(n)
    return Shortcut(
        design, on_cache_line(memory), indices, np.zeros(3, np.int64), zeros(p), zeros(n)
    )


@by_type
def gradient(operator: Any, pull: Floats, width: int, out: Floats, whole: bool) -> bool:
    """`adjoint`, which may leave zeros unless asked for the `whole`; say if it gave that."""
    adjoint(operator, pull, width, out)
    return True


@gradient.register(Shortcut)
@jit("step")
def _gradient(short: Shortcut, pull: Floats, width: int, out: Floats, whole: bool) -> bool:
    counts = short.counts
    counts[_WAIT] -= 1
    if whole or counts[_WAIT] <= 0 or counts[_HELD] == 0:
        counts[_WAIT] = counts[_PERIOD] = min(2 * counts[_PERIOD], _LONGEST_PERIOD)
        adjoint(short.design, pull, width, out)
        return True
    column_dots(
        short.values, short.indices[_STARTS, : counts[_HELD]], 0, pull.size, pull, short.amounts
    )
    fill(out, 0.0)
    for slot in range(counts[_HELD]):
        out[short.indices[_COLUMNS, slot]] = short.amounts[slot]
    return False


@by_type
def ration(operator: Any, penalty: Any, point: Floats, trial: Floats) -> bool:
    """Zero some of the coefficients that are new in `trial`, if they are many; say if it did."""
    return False


@ration.register(Shortcut)
@jit("step")
def _ration(short: Shortcut, penalty: Penalty, point: Floats, trial: Floats) -> bool:
    """Early steps would use most of a wide A, only to drop it again. The support may double."""
    wide = short.design.n_rows < trial.size
    if penalty.kind != ELASTIC or penalty.groups.size or short.values.size == 0 or not wide:
        return False
    sizes, support, new = short.amounts, 0, 0
    for j in range(trial.size):
        sizes[j] = abs(trial[j]) if point[j] == 0.0 else 0.0
        support, new = support + (point[j] != 0.0), new + (sizes[j] > 0.0)
    quota = max(support, 16 + trial.size // 32)
    if new <= quota or 5 * (support + quota) * short.vector.size > 4 * short.values.size:
        return False
    fill(sizes[trial.size :], 0.0)
    for _ in range(quota):
        take_largest(sizes, trial.size)
    for j in range(trial.size):
        trial[j] = 0.0 if sizes[j] > 0.0 else trial[j]
    return True


@jit("step")
def _hold(short: Shortcut, x: Floats) -> None:
    """Copy the columns that x has just begun to use."""
    design, indices, first = short.design, short.indices, short.counts[_HELD]
    n, p, held = design.n_rows, design.n_columns, first
    for j in range(p):
        if x[j] != 0.0 and not indices[_IS_HELD, j]:
            indices[_COLUMNS, held], indices[_IS_HELD, j] = j, True
            held += 1
    for i in range(0, n, LANES):
        for lane in range(LANES):
            indices[_CHOSEN, lane] = min(i + lane, n - 1) * p
        rows = eight_offsets(indices[_CHOSEN], 0, 1)
        for slot in range(first, held):
            j = indices[_COLUMNS, slot]
            if design.layout == ROW_MAJOR:
                store(short.values, slot * padded(n) + i, load_at(design.values, rows, j))
            else:
                store(
                    short.values, slot * padded(n) + i, load_first(design.values, j * n + i, n - i)
                )
    short.counts[_HELD] = held
    short.counts[_WAIT] = short.counts[_PERIOD] = _SHORTEST_PERIOD


@forward.register(Shortcut)
@jit("step")
def _forward(short: Shortcut, x: Floats, width: int, out: Floats) -> None:
    indices, counts, length = short.indices, short.counts, padded(out.size)
    room, new, support = short.values.size // length, 0, 0
    for j in range(x.size * (room > 0)):
        support += x[j] != 0.0
        new += (x[j] != 0.0) & (indices[_IS_HELD, j] == 0)
    if counts[_HELD] + new > min(room, 2 * support + 32):  # start afresh
        for slot in range(counts[_HELD]):
            indices[_IS_HELD, indices[_COLUMNS, slot]] = False
        counts[_HELD], new = 0, support
    if room == 0 or (counts[_HELD] == 0 and 5 * support > 4 * room):
        forward(short.design, x, width, out)
        return
    if new:
        _hold(short, x)
    count = 0
    for slot in range(counts[_HELD]):
        amount = x[indices[_COLUMNS, slot]]
        indices[_CHOSEN, count], short.amounts[count] = slot * length, -amount
        count += amount != 0.0
    fill(short.vector, 0.0)
    subtract_columns(short.values, indices[_CHOSEN, :count], 0, length, short.amounts, short.vector)
    copy(short.vector[: out.size], out)
