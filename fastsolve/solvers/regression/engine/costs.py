"""The cost model, and every constant that tunes the engine's choices.

Costs are counted, never timed, so that results repeat. The constants were tuned on the benchmark
workloads. They decide how fast an answer is found, and have no part in its certificate.
"""

import math

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.history import Allowance
from fastsolve.solvers.regression.engine.problem import ONLY_ACTIVE_SET, ONLY_DESCENT

# The cost model, in rough nanoseconds.
_DENSE_ENTRY = 0.1  # reading one value of a column
_SPARSE_ENTRY = 0.5
_SLOT_VISIT = 12.0  # updating one coefficient in a sweep
_CALL = 50.0  # starting a sweep or an insertion
_CACHED_FACTOR = 500  # columns, below which the factor is cheaper to read
_CACHED_FACTOR_ENTRY = 0.05  # reading the factor, for each entry of its square
_FACTOR_ENTRY = 0.1
_FACTOR_ROW = 10.0
_BUNDLE_READ = 1.7  # multiplying columns by eight vectors, against multiplying them by one
_INSERTION_ROW = 0.4  # copying one row of a column that enters the factor
_ROUNDS_PER_SOLVE = 2.0  # of the active-set method
_NEGLIGIBLE = 30e3  # below this, the mispredicted branches of descent cost more than it saves

# Sweeps of descent for each digit. Dense columns are usually correlated, which slows descent. Along
# a path the figure is higher still, to favour a factor that later penalties will reuse.
_SPARSE_SWEEPS_PER_DIGIT = 1.0
_DENSE_SWEEPS_PER_DIGIT = 3.0
_PATH_SWEEPS_PER_DIGIT = 10.0

# The Cholesky factor.
_LARGEST_FACTOR = 4096  # columns; more only if the working set's own copy is as large
FIRST_FACTOR_LIMIT = 768  # columns; a solve that needs more has to ask
SMALL_FACTOR = 400  # columns, up to which a new factor gets twice the room that it needs
MOST_REUSES = 10  # penalties over which the cost of a factor is spread
MOST_RIDGE_REUSES = 2  # the same with a ridge term, which changes with the penalty
STALE_RIDGE = 1.25  # the factor is rebuilt once its ridge term is this many times too strong

# The active-set method.
MEMBERS_PER_BATCH = 64  # a round admits eight violators, and eight more for so many members
MOST_OVERSHOOTS = 2  # steps that the factor may get wrong before it is rebuilt
COLD_TURNOVER = 0.5  # the share of the zero coefficients expected to enter, away from a path

# Coordinate descent and conjugate gradients.
SLOWEST_RATE = 0.99  # the worst contraction that a forecast of the sweeps to come assumes
LONGEST_FORECAST = 10.0  # that forecast is at most this many times the sweeps so far
TURNOVER_PER_CHANGE = 2.0  # changes of support to come, for each one in the last sweep
UNFINISHED_SWEEPS = 3.0  # descent that was cut short is taken to need this many times as long
SLOW_RATE = 0.8  # conjugate gradients step in when a sweep moves this share of the one before
SWEEPS_BEFORE_CG = 6
CG_BUDGET = 10  # iterations, besides those that the sweeps so far have earned
CG_BUDGET_PER_SWEEP = 2.0
CG_AIM = 0.3  # the shortfall that conjugate gradients aim for
CG_UNSETTLED_REDUCTION = 0.03  # the furthest they cut the gradient while the support changes
CG_SETTLED_REDUCTION = 1e-6
CG_FREE_REDUCTION = 1e-8  # on unpenalised columns
CG_FREE_ITERATIONS_PER_SWEEP = 4  # so many iterations on unpenalised columns count as one sweep
CG_GAIN_AT_RISK = 0.5  # they stop once changes of sign may undo this share of their gain

# Revisiting the sparse columns that moved most.
LARGE_MOVE = 3.0  # times the mean squared move
VISIT_ENTRIES = 16  # a visit's fixed cost, in entries of a column
REVISIT_SHARE = 0.5  # of a sweep's cost
MOST_REVISITS = 16
SETTLED_MOVES = 0.005  # revisits end at this share of the sweep's squared moves

# Stalls.
STALLED_AFTER = 30  # iterations without progress
SHORTFALL_PROGRESS = 0.9  # a shortfall counts as progress below this share of the best so far
MOST_STALLS = 4  # failed checks that no outside column explains, before giving up on a penalty
STALL_TIGHTENING = 0.3  # each of them multiplies the solver's tolerance by this

# Rounds.
ROUND_SPAN = 0.5  # a round takes penalties down to this share of its first
NEARBY_PENALTY = 0.8  # a penalty above this share of the last one continues its path
LEADING_TOL = 0.1  # the tolerance at a penalty that only leads the way to a requested one
LEADING_MARGIN = 0.7  # a leading penalty is skipped unless the requested one is below this share
CROWDED_PER_ROW = 2  # more likely columns than this for each row call for a leading round
FAR_PENALTY = 0.03  # below this share of the last penalty, one for each row is enough,
FEWEST_CROWDED = 50  # provided that they are more than this
SETTLED_TURNOVER = 8  # with fewer changes of support, leading rounds take longer strides
SMALLEST_APPROACH = 0.02  # the longest stride goes down to this share of the last penalty

# The size of the working set.
FIRST_COLUMN_VALUES = 3 << 19  # that its copy of the columns has room for at first
COLUMN_GROWTH = 8  # a copy that has run out of room gets this many times what it needs
CHEAP_COLUMNS = 16  # so many columns cost no more than another round's bookkeeping,
CHEAP_ENTRIES = 4000  # and so do further ones with this many entries in all
PER_LIKELY_COLUMN = 1.5  # columns taken for each one that is forecast to enter
SPARE_PER_NONZERO = 0.6  # further columns, for each one in the support
SPARSE_SPARE_PER_NONZERO = 1.8  # the same for a lone penalty on a sparse design
SPARE_PER_ROUND = 8  # further columns, for each round that a penalty has taken
SPARSE_NEW_PER_ROW = 1 / 2  # the most new columns in a round
DENSE_NEW_PER_ROW = 2 / 3
COLUMNS_PER_DENSE_NEW = 12  # and a dense round takes at most one column of X in so many
QUOTA_SLACK = 0.25  # the share by which a round may exceed its quota of new columns
MOST_BISECTIONS = 40  # in search of that quota, which ties may make unattainable
FAILURES_BEFORE_KEEPING_ALL = 2  # after more failed rounds, no column leaves the working set

# Quantised screening.
QUANTISE_FEWEST_ENTRIES = 100_000
QUANTISE_FEWEST_ROWS = 16
QUANTISE_MOST_ROWS = 20_000  # on more rows, the rounding leaves too many columns undecided
QUANTISE_SMALL_ENTRIES = 8_000_000  # their copy takes 16 MB, which any solve can afford
QUANTISE_PENALTIES_AHEAD = 2 * LANES  # with more to come, the copy will pay for itself,
QUANTISE_AFTER_PASSES = 2  # and so it will on a problem that has already needed so many passes
QUANTISE_WORKING_SHARE = 0.5  # of the columns; with more in the working set, little is left to skip
QUANTISE_GRACE_PASSES = 4  # the copy is given up once exact passes outnumber this many,
QUANTISED_PER_EXACT_PASS = 2  # plus one for every so many of its own


@jit("inline")
def largest_factor(columns: Columns) -> int:
    return max(_LARGEST_FACTOR, int(math.sqrt(columns.starts[-1])))


@jit("inline")
def descent_cost(columns: Columns, digits: float, on_path: bool) -> float:
    """The sweeps that coordinate descent is expected to need, before any have been seen."""
    if columns.sparse:
        return 1.0 + digits * _SPARSE_SWEEPS_PER_DIGIT
    return 1.0 + digits * (_PATH_SWEEPS_PER_DIGIT if on_path else _DENSE_SWEEPS_PER_DIGIT)


@jit("step")
def active_set_cost(
    columns: Columns,
    support: int,
    rank_bound: int,
    factored: int,
    turnover: float,
    allowance: Allowance,
) -> float:
    """The cost of the active-set method, in sweeps of descent; inf if it cannot be used.

    The factor holds `factored` columns, and `turnover` columns have yet to enter or leave the
    support. Bringing the factor up to the support is spread over the penalties that it will serve.
    """
    size = min(support + 0.5 * turnover, rank_bound)
    if size > largest_factor(columns) or allowance.forced & ONLY_DESCENT:
        return math.inf
    slots = columns.starts.size - 1
    read_columns = (_SPARSE_ENTRY if columns.sparse else _DENSE_ENTRY) * columns.starts[-1]
    read_members = read_columns * min(size / (slots + 1), 1.0)
    factor_entry = _CACHED_FACTOR_ENTRY if size < _CACHED_FACTOR else _FACTOR_ENTRY
    read_factor = factor_entry * size * size + _FACTOR_ROW * size
    sweep = read_columns + _SLOT_VISIT * slots + _CALL

    # Columns enter eight at a time, and share their reads.
    insertion = (_BUNDLE_READ * read_members + 2.0 * read_factor) / LANES
    insertion += _CALL + _INSERTION_ROW * columns.length
    catch_up = abs(support - factored) * insertion
    if 2 * factored < support:
        catch_up *= 0.5  # a growing factor has half of its final size on average
    # A column beyond the rank has to be exchanged away on its own.
    catch_up += max(support - rank_bound, 0) * LANES * insertion

    one_round = sweep + 2.0 * read_factor + 0.5 * LANES * insertion
    cost = _ROUNDS_PER_SOLVE * one_round + turnover * (insertion + read_factor)
    cost += catch_up / allowance.reuses
    if cost < _NEGLIGIBLE or allowance.forced & ONLY_ACTIVE_SET:
        return 0.0
    return float(cost / sweep)
