"""Check the columns outside the working set against a 16-bit copy of a dense A.

The copy is a quarter of the size, and multiplies four times as fast. Columns and dual points are
scaled to length `_SCALE` and rounded, so by Cauchy–Schwarz no sum overflows, and each product is
off by about √n/`_SCALE` of the dual point's length at most. A check that this error leaves
undecided is repeated on X itself.

Four 16-bit entries share one 64-bit word. Word w of a column holds its rows w, w + q, w + 2q and
w + 3q, where q is a quarter of their number.
"""

import math

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    any_above,
    broadcast,
    load,
    load_first,
    padded,
    prefetch,
    splat,
    store,
    where_positive,
)
from fastsolve.jit.packed import add_packed_products, pack, unpack_sums
from fastsolve.linalg.design import ROW_MAJOR, SPARSE, Design
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.certificate import slope_from_zero
from fastsolve.solvers.regression.engine.job import Job
from fastsolve.solvers.regression.engine.problem import (
    ALWAYS_QUANTISE,
    INVERSE_NORM,
    L1,
    MEAN,
    NEVER_QUANTISE,
    Problem,
)
from fastsolve.solvers.regression.engine.screening import Screen
from fastsolve.solvers.regression.engine.working_set import WorkingSet

_SCALE = 32_000.0  # a little below the largest 16-bit integer
_MARGIN = 1.01  # for the floating-point rounding that comes on top of the quantisation
_SMALLEST_SQUARE = 1e-290  # a dual point with a smaller squared length is quantised as zero,
_SMALLEST_ERROR = 1e-144  # so the error is never taken to be below this
_PREFETCH_WORDS = 1024  # how far ahead the products ask for memory


@jit("inline")
def _words(design: Design) -> int:
    """The words in one column."""
    return (design.n_rows + 3) // 4


@jit("inline")
def quantised_size(problem: Problem, penalties: int) -> int:
    """Room for the columns and then a bundle of dual points; 0 if a copy is not worth making."""
    design = problem.design
    n = design.n_rows
    p = design.n_columns
    possible = costs.QUANTISE_FEWEST_ROWS <= n <= costs.QUANTISE_MOST_ROWS
    if not possible or design.layout == SPARSE or problem.forced & NEVER_QUANTISE:
        return 0
    suits = n <= p and n * p >= costs.QUANTISE_FEWEST_ENTRIES
    # Folds and batches run side by side, and their copies together could outgrow X.
    whole_path = penalties > LANES and problem.rows.size == n
    affordable = whole_path or n * p <= costs.QUANTISE_SMALL_ENTRIES
    if (suits and affordable) or problem.forced & ALWAYS_QUANTISE:
        return _words(design) * (padded(p) + LANES) + 2 * LANES
    return 0


@jit("step")
def should_quantise(problem: Problem, ws: WorkingSet, screen: Screen, job: Job) -> bool:
    """Whether enough rounds seem to lie ahead to pay for the copy, and it keeps settling them."""
    if screen.quantised.size == 0:
        return False
    if problem.forced & ALWAYS_QUANTISE:
        return True
    state = job.state[0]
    pays = (
        state.quantised_passes > 0
        or state.leading != 0
        or job.alphas.size - state.end > costs.QUANTISE_PENALTIES_AHEAD
        or state.exact_passes >= costs.QUANTISE_AFTER_PASSES
    )
    earned = state.quantised_passes // costs.QUANTISED_PER_EXACT_PASS
    works = state.exact_passes <= costs.QUANTISE_GRACE_PASSES + earned
    mostly_outside = ws.features.size < costs.QUANTISE_WORKING_SHARE * problem.design.n_columns
    return bool(pays and works and mostly_outside)


@jit("inline")
def _across(problem: Problem, row_scales: Floats, i: int, j: int) -> Lanes:
    """Row i of eight columns of a row-major design, from column j on, centred and scaled."""
    p = problem.design.n_columns
    row = min(i, problem.design.n_rows - 1)  # a row past the end has a scale of zero
    x = load_first(problem.design.values, row * p + j, p - j) - load(problem.table[MEAN], j)
    return x * (row_scales[i] * load(problem.table[INVERSE_NORM], j))


@jit("inline")
def _down(problem: Problem, row_scales: Floats, i: int, j: int) -> Lanes:
    """Eight rows of column j of a column-major design, from row i on, centred and scaled."""
    n = problem.design.n_rows
    values = problem.design.values
    prefetch(values, (j + 2) * n + i)
    x = load_first(values, j * n + min(i, n - 1), n - i) - problem.table[MEAN, j]
    return x * (load(row_scales, i) * problem.table[INVERSE_NORM, j])


@jit("step")
def _quantise_columns(problem: Problem, row_scales: Floats, out: Floats) -> None:
    """Row-major columns are interleaved eight at a time. `row_scales` is scratch space."""
    design = problem.design
    q = _words(design)
    fill(row_scales, 0.0)
    for k in range(problem.rows.size):
        row_scales[problem.rows[k]] = _SCALE * problem.root_weights[k]
    if design.layout == ROW_MAJOR:
        for w in range(q):
            for j in range(0, design.n_columns, LANES):
                quarters = (
                    _across(problem, row_scales, w, j),
                    _across(problem, row_scales, w + q, j),
                    _across(problem, row_scales, w + 2 * q, j),
                    _across(problem, row_scales, w + 3 * q, j),
                )
                store(out, j * q + LANES * w, pack(quarters))
    else:
        for j in range(design.n_columns):
            for w in range(0, q, LANES):  # the next column overwrites what spills over
                quarters = (
                    _down(problem, row_scales, w, j),
                    _down(problem, row_scales, w + q, j),
                    _down(problem, row_scales, w + 2 * q, j),
                    _down(problem, row_scales, w + 3 * q, j),
                )
                store(out, j * q + w, pack(quarters))


@jit("step")
def _quantise_duals(problem: Problem, duals: Floats, scaled: Floats, out: Floats) -> Lanes:
    """Return the dual points' lengths. `scaled` is scratch space for a bundle over X's rows."""
    squares = splat(0.0)
    for k in range(problem.rows.size):
        dual = load(duals, LANES * k)
        squares += dual * dual
    lengths = math.sqrt(squares)
    scales = where_positive(squares - _SMALLEST_SQUARE, _SCALE / lengths, splat(0.0))
    fill(scaled, 0.0)
    for k in range(problem.rows.size):
        store(scaled, LANES * problem.rows[k], scales * load(duals, LANES * k))
    quarter = LANES * _words(problem.design)
    for w in range(0, quarter, LANES):
        quarters = (
            load(scaled, w),
            load(scaled, w + quarter),
            load(scaled, w + 2 * quarter),
            load(scaled, w + 3 * quarter),
        )
        store(out, w, pack(quarters))
    return lengths


@jit("inline")
def _eight_products(
    words: Floats, first: int, column_step: int, word_step: int, duals: Floats, out: Floats
) -> None:
    """Multiply the eight columns that start at word `first` by the quantised bundle `duals`."""
    a = b = c = d = e = f = g = h = splat(0.0)
    for w in range(duals.size // LANES):
        at = first + w * word_step
        dual = load(duals, LANES * w)
        prefetch(words, first + LANES * w + _PREFETCH_WORDS)
        a = add_packed_products(a, broadcast(words, at), dual)
        b = add_packed_products(b, broadcast(words, at + column_step), dual)
        c = add_packed_products(c, broadcast(words, at + 2 * column_step), dual)
        d = add_packed_products(d, broadcast(words, at + 3 * column_step), dual)
        e = add_packed_products(e, broadcast(words, at + 4 * column_step), dual)
        f = add_packed_products(f, broadcast(words, at + 5 * column_step), dual)
        g = add_packed_products(g, broadcast(words, at + 6 * column_step), dual)
        h = add_packed_products(h, broadcast(words, at + 7 * column_step), dual)
    sums = a, b, c, d, e, f, g, h
    for k in range(LANES):
        store(out, LANES * k, unpack_sums(sums[k]))


@jit("deferred")
def correlate_quantised(
    problem: Problem, screen: Screen, duals: Floats, alphas: Floats, scratch: Floats, built: bool
) -> bool:
    """Fill the screen's products roughly, and say if that settles every lane.

    A lane is settled if no outside column can pass its threshold, or if one surely does. The
    products of those that might are rounded away from zero, so a certificate can rely on them.
    The copy is made now, unless it is already `built`.
    """
    design = problem.design
    q = _words(design)
    if not built:
        _quantise_columns(problem, scratch, screen.quantised)
    quantised_duals = screen.quantised[q * padded(design.n_columns) + LANES :][: LANES * q]
    lengths = _quantise_duals(problem, duals, scratch, quantised_duals)
    units = lengths * (1.0 / _SCALE**2)
    # Rounding moves each entry by at most ½, and so each vector by at most this share of itself.
    slack = 0.5 * math.sqrt(problem.rows.size) / _SCALE
    errors = _MARGIN * slack * (2.0 + slack) * lengths + _SMALLEST_ERROR
    # A negative gradient matters only if coefficients may be negative.
    errors_below_zero = errors if problem.positive else 0.0 - errors

    column_step = 1 if design.layout == ROW_MAJOR else q
    word_step = LANES if design.layout == ROW_MAJOR else 1
    inverse_norms = problem.table[INVERSE_NORM]
    l1 = problem.table[L1]
    penalties = load(alphas, 0)
    worst = splat(-math.inf)  # the most by which an outside column might pass its threshold
    for first in range(0, design.n_columns, LANES):
        out = screen.products[LANES * first :]
        _eight_products(screen.quantised, first * q, column_step, word_step, quantised_duals, out)
        for j in range(first, min(first + LANES, design.n_columns)):
            gradient = units * load(screen.products, LANES * j)
            excess = slope_from_zero(gradient, problem.positive) + errors - penalties * l1[j]
            if any_above(excess, splat(0.0)) and screen.slots[j] < 0:
                worst = max(worst, excess)
                outward = where_positive(gradient, errors, errors_below_zero)
                gradient += where_positive(excess, outward, splat(0.0))
            store(screen.products, LANES * j, gradient * (1.0 / (inverse_norms[j] + 1e-300)))
    # A lane is undecided if its worst excess lies between zero and twice the error.
    return not any_above(min(worst, 2.0 * errors - worst), splat(0.0))
