"""Products that leave out the columns whose coefficients have stayed at zero.

Once the support is small, its columns are copied side by side. Most iterations then move only
their coefficients. A full gradient, which can certify a point or add columns, comes now and again.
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

# These were tuned on the benchmark workloads.
COPIED_ONE_IN = 3  # the copies may take a third of A's memory
_FULLEST = 0.8  # copying starts only if the support fills at most this share of that room
_SHORTEST_PERIOD = 3  # iterations to the next full gradient, after a column has entered
_LONGEST_PERIOD = 12
_SPARE_COLUMNS = 32  # the copies are dropped at this many more than twice the support
_LEAST_ENTRANTS = 16  # so many columns may enter in one step, and one more for every
_COLUMNS_PER_ENTRANT = 32

_STATE = np.dtype(
    [
        ("count", "i8"),  # of the slots in use
        ("wait", "i8"),  # iterations to the next full gradient
        ("period", "i8"),  # iterations between full gradients
    ]
)


class ActiveColumns(NamedTuple):
    """A dense matrix, and copies of some of its columns in numbered slots."""

    design: Design
    copies: Floats  # each is padded to whole lanes
    starts: Ints  # of each slot in `copies`
    columns: Ints  # in each slot
    is_copied: Ints  # for each column
    state: Any  # one _STATE
    # Room to work in, which no call leaves for another.
    offsets: Ints
    amounts: Floats
    scores: Floats


@jit("entry")
def with_active_columns(design: Design, memory: Floats) -> ActiveColumns:
    """`memory` is room for the copies. With none, every product uses the whole matrix."""
    slots = design.n_columns if memory.size else 0
    starts = np.zeros(slots, np.int64)
    for slot in range(slots):
        starts[slot] = slot * padded(design.n_rows)
    # The room must not depend on the memory's address, or the iterates would vary from run to run.
    room = max(memory.size - LANES, 0)
    return ActiveColumns(
        design=design,
        copies=on_cache_line(memory)[:room],
        starts=starts,
        columns=np.zeros(slots, np.int64),
        is_copied=np.zeros(slots, np.int64),
        state=np.zeros(1, _STATE),
        offsets=np.zeros(slots + LANES, np.int64),
        amounts=zeros(slots),
        scores=zeros(design.n_rows),
    )


@by_type
def correlate(operator: Any, residual: Floats, width: int, out: Floats, needs_full: bool) -> bool:
    """out = Aᴴ·residual, or zero off the active columns. Return whether `out` is full."""
    adjoint(operator, residual, width, out)
    return True


@correlate.register(ActiveColumns)
@jit("step")
def _correlate(
    active: ActiveColumns, residual: Floats, width: int, out: Floats, needs_full: bool
) -> bool:
    state = active.state[0]
    state.wait -= 1
    if needs_full or state.wait <= 0 or state.count == 0:
        state.period = min(2 * state.period, _LONGEST_PERIOD)
        state.wait = state.period
        adjoint(active.design, residual, width, out)
        return True
    starts = active.starts[: state.count]
    column_dots(active.copies, starts, 0, residual.size, residual, active.amounts)
    fill(out, 0.0)
    for slot in range(state.count):
        out[np.uint64(active.columns[slot])] = active.amounts[slot]
    return False


@by_type
def limit_entrants(operator: Any, penalty: Any, point: Floats, trial: Floats) -> bool:
    """Zero some of the coefficients that are new in `trial`, if they are many; say if it did."""
    return False


@limit_entrants.register(ActiveColumns)
@jit("step")
def _limit_entrants(active: ActiveColumns, penalty: Penalty, point: Floats, trial: Floats) -> bool:
    """Early steps would use most of a wide A, only to drop it again. The support may double."""
    p = trial.size
    is_wide = active.design.n_rows < p
    if penalty.kind != ELASTIC or penalty.groups.size or active.copies.size == 0 or not is_wide:
        return False
    sizes = active.amounts
    support = entrants = 0
    for j in range(p):
        sizes[j] = abs(trial[j]) if point[j] == 0.0 else 0.0
        support += point[j] != 0.0
        entrants += sizes[j] > 0.0
    quota = max(support, _LEAST_ENTRANTS + p // _COLUMNS_PER_ENTRANT)
    if entrants <= quota or (support + quota) * active.scores.size > _FULLEST * active.copies.size:
        return False
    fill(sizes[p:], 0.0)
    for _ in range(quota):
        take_largest(sizes, p)
    for j in range(p):  # The entrants that still have a size were not among the largest.
        trial[j] = 0.0 if sizes[j] > 0.0 else trial[j]
    return True


@jit("step")
def _copy_entrants(active: ActiveColumns, x: Floats) -> None:
    """Copy the columns that x has just begun to use."""
    design = active.design
    n = design.n_rows
    p = design.n_columns
    state = active.state[0]
    first_new = count = state.count
    for j in range(p):
        if x[j] != 0.0 and not active.is_copied[j]:
            active.columns[count] = j
            active.is_copied[j] = True
            count += 1
    new_columns = active.columns[first_new:count]
    for i in range(0, n, LANES):
        for lane in range(LANES):
            active.offsets[lane] = min(i + lane, n - 1) * p
        rows = eight_offsets(active.offsets, 0, 1)
        for k in range(new_columns.size):
            j = new_columns[k]
            if design.layout == ROW_MAJOR:
                values = load_at(design.values, rows, j)
            else:
                values = load_first(design.values, j * n + i, n - i)
            store(active.copies, (first_new + k) * padded(n) + i, values)
    state.count = count
    state.period = _SHORTEST_PERIOD
    state.wait = _SHORTEST_PERIOD


@jit("step")
def _copy_support(active: ActiveColumns, x: Floats) -> bool:
    """See that each column that x uses has a copy. Return False if they are too many."""
    state = active.state[0]
    room = active.copies.size // active.scores.size
    if room == 0:
        return False
    support = entrants = 0
    for j in range(x.size):
        support += x[j] != 0.0
        entrants += (x[j] != 0.0) & (active.is_copied[j] == 0)
    if state.count + entrants > min(room, 2 * support + _SPARE_COLUMNS):
        for slot in range(state.count):
            active.is_copied[active.columns[slot]] = False
        state.count = 0
        entrants = support
    if state.count == 0 and support > _FULLEST * room:
        return False
    if entrants:
        _copy_entrants(active, x)
    return True


@forward.register(ActiveColumns)
@jit("step")
def _forward(active: ActiveColumns, x: Floats, width: int, out: Floats) -> None:
    if not _copy_support(active, x):
        forward(active.design, x, width, out)
        return
    used = 0
    for slot in range(active.state[0].count):
        coef = x[np.uint64(active.columns[slot])]
        active.offsets[np.uint64(used)] = active.starts[slot]
        active.amounts[np.uint64(used)] = -coef
        used += coef != 0.0
    scores = active.scores
    fill(scores, 0.0)
    subtract_columns(active.copies, active.offsets[:used], 0, scores.size, active.amounts, scores)
    copy(scores[: out.size], out)
