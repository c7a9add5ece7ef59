"""What the exact finish is expected to cost, against coordinate descent.

Costs are counted, never timed, so that results repeat. The constants are rough nanoseconds.
"""

import math

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES
from fastsolve.solvers.regression.engine.columns import Columns

_TRIFLE = 30e3  # below this, the mispredicted branches of descent cost more than it saves
_LARGEST_FACTOR = 4096  # columns; more only if the working set's own copy is as large


@jit("inline")
def largest_factor(columns: Columns) -> int:
    return max(_LARGEST_FACTOR, int(math.sqrt(columns.starts[-1])))


@jit("step")
def sweeps_to_finish(
    columns: Columns, support: int, rank_bound: int, factored: int, turnover: float, reuses: int
) -> float:
    """The cost in sweeps, if `turnover` columns have yet to enter or leave.

    Bringing the factor up to the support is spread over the `reuses` penalties that it will serve.
    """
    slots, entries, size = (
        columns.starts.size - 1,
        columns.starts[-1],
        min(support + 0.5 * turnover, rank_bound),
    )
    if size > largest_factor(columns):
        return math.inf
    read_columns = (0.5 if columns.sparse else 0.1) * entries
    read_factor = (0.05 if size < 500 else 0.1) * size * size + 10.0 * size
    one_sweep = read_columns + 12.0 * slots + 50.0
    admit = (1.7 * read_columns * min(size / (slots + 1), 1.0) + 2.0 * read_factor) / LANES + 50.0
    admit += 0.4 * columns.length
    catch_up = abs(support - factored) * admit * (0.5 if 2 * factored < support else 1.0)
    catch_up += max(support - rank_bound, 0) * LANES * admit  # each has to be exchanged away
    rounds = 2.0 * (one_sweep + 2.0 * read_factor + 0.5 * LANES * admit)
    cost = rounds + turnover * (admit + read_factor) + catch_up / reuses
    return 0.0 if cost < _TRIFLE else float(cost / one_sweep)
