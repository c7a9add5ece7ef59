"""Check the columns outside the working set against a 16-bit copy of a dense A.

The copy is a quarter of the size, and multiplies four times as fast. Columns and duals are scaled
to length `_SCALE` and rounded, so by Cauchy–Schwarz no sum overflows, and each product is off by at
most √n/`_SCALE` of the dual's length. What that leaves in doubt goes back to X itself.

Word w of a column holds its rows w, w + q, w + 2q and w + 3q, where q is a quarter of their number.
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
from fastsolve.solvers.regression.engine.certificate import pull
from fastsolve.solvers.regression.engine.planning import Job
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, MEAN, Problem
from fastsolve.solvers.regression.engine.screening import Screen
from fastsolve.solvers.regression.engine.working_set import WorkingSet

_SCALE = 32_000.0
_FEWEST_ENTRIES, _MOST_ROWS = 100_000, 20_000  # on more rows, the rounding leaves too much in doubt
_SMALL = 8_000_000  # entries, whose sketch takes 16 MB


@jit("inline")
def _words(design: Design) -> int:
    return (design.n_rows + 3) // 4


@jit("inline")
def sketch_size(problem: Problem, penalties: int) -> int:
    """Room for the columns, then a bundle of duals; 0 if the design is not worth a sketch."""
    design, n, p = problem.design, problem.design.n_rows, problem.design.n_columns
    # Folds and batches run side by side, and their sketches together could outgrow X.
    affordable = n * p <= _SMALL or (penalties > LANES and problem.rows.size == n)
    suits = design.layout != SPARSE and n * p >= _FEWEST_ENTRIES and 16 <= n <= min(_MOST_ROWS, p)
    return (_words(design) * (padded(p) + LANES) + 2 * LANES) * (suits and affordable)


@jit("inline")
def _across(problem: Problem, roots: Floats, i: int, j: int) -> Lanes:
    """Row i of eight columns of a row-major design, scaled."""
    p, row = problem.design.n_columns, min(i, problem.design.n_rows - 1)
    x = load_first(problem.design.values, row * p + j, p - j) - load(problem.table[MEAN], j)
    return x * (roots[i] * load(problem.table[INVERSE_NORM], j))


@jit("inline")
def _down(problem: Problem, roots: Floats, i: int, j: int) -> Lanes:
    """Eight rows of column j of a column-major design, scaled."""
    n, values = problem.design.n_rows, problem.design.values
    prefetch(values, j * n + i + 2 * n)
    x = load_first(values, j * n + min(i, n - 1), n - i) - problem.table[MEAN, j]
    return x * (load(roots, i) * problem.table[INVERSE_NORM, j])


@jit("step")
def _build(problem: Problem, roots: Floats, sketch: Floats) -> None:
    """Row-major columns are interleaved eight at a time. `roots` is scratch space."""
    design, q = problem.design, _words(problem.design)
    fill(roots, 0.0)
    for k in range(problem.rows.size):
        roots[problem.rows[k]] = _SCALE * problem.root_weights[k]
    if design.layout == ROW_MAJOR:
        for w in range(q):
            for j in range(0, design.n_columns, LANES):
                half = _across(problem, roots, w, j), _across(problem, roots, w + q, j)
                rest = _across(problem, roots, w + 2 * q, j), _across(problem, roots, w + 3 * q, j)
                store(sketch, j * q + LANES * w, pack(half + rest))
        return
    for j in range(design.n_columns):
        for w in range(0, q, LANES):  # the next column overwrites what spills over
            half = _down(problem, roots, w, j), _down(problem, roots, w + q, j)
            rest = _down(problem, roots, w + 2 * q, j), _down(problem, roots, w + 3 * q, j)
            store(sketch, j * q + w, pack(half + rest))


@jit("step")
def _pack_duals(problem: Problem, duals: Floats, spread: Floats, packed: Floats) -> Lanes:
    """Return the duals' lengths. `spread` is scratch space for a bundle over the rows of X."""
    q, squares = _words(problem.design), splat(0.0)
    for k in range(problem.rows.size):
        squares += load(duals, LANES * k) * load(duals, LANES * k)
    scales = where_positive(squares - 1e-290, _SCALE / math.sqrt(squares), splat(0.0))
    fill(spread, 0.0)
    for k in range(problem.rows.size):
        store(spread, LANES * problem.rows[k], scales * load(duals, LANES * k))
    for w in range(0, LANES * q, LANES):
        half = load(spread, w), load(spread, w + LANES * q)
        rest = load(spread, w + 2 * LANES * q), load(spread, w + 3 * LANES * q)
        store(packed, w, pack(half + rest))
    return math.sqrt(squares)


@jit("inline")
def _eight_products(
    sketch: Floats, first: int, apart: int, step: int, packed: Floats, out: Floats
) -> None:
    a = b = c = d = e = f = g = h = splat(0.0)
    for w in range(packed.size // LANES):
        at, dual = first + w * step, load(packed, LANES * w)
        prefetch(sketch, first + LANES * w + 1024)
        a = add_packed_products(a, broadcast(sketch, at), dual)
        b = add_packed_products(b, broadcast(sketch, at + apart), dual)
        c = add_packed_products(c, broadcast(sketch, at + 2 * apart), dual)
        d = add_packed_products(d, broadcast(sketch, at + 3 * apart), dual)
        e = add_packed_products(e, broadcast(sketch, at + 4 * apart), dual)
        f = add_packed_products(f, broadcast(sketch, at + 5 * apart), dual)
        g = add_packed_products(g, broadcast(sketch, at + 6 * apart), dual)
        h = add_packed_products(h, broadcast(sketch, at + 7 * apart), dual)
    sums = a, b, c, d, e, f, g, h
    for k in range(LANES):
        store(out, LANES * k, unpack_sums(sums[k]))


@jit("deferred")
def correlate_sketch(
    problem: Problem, screen: Screen, duals: Floats, alphas: Floats, spread: Floats, built: bool
) -> bool:
    """Fill the screen's products roughly, and say if that settles every lane.

    A lane is settled if no outside column can pass its threshold, or if one surely does. The
    products of those that might are rounded away from zero, so a certificate can rely on them.
    """
    design, sketch, products, q = (
        problem.design,
        screen.sketch,
        screen.products,
        _words(problem.design),
    )
    if not built:
        _build(problem, spread, sketch)
    packed = sketch[q * padded(design.n_columns) + LANES :][: LANES * q]
    lengths, slack = (
        _pack_duals(problem, duals, spread, packed),
        0.5 * math.sqrt(problem.rows.size) / _SCALE,
    )
    errors, units = 1.01 * slack * (2.0 + slack) * lengths + 1e-144, lengths * (1.0 / _SCALE**2)
    apart, step = (1, LANES) if design.layout == ROW_MAJOR else (q, 1)
    inverse_norms, l1, penalties = problem.table[INVERSE_NORM], problem.table[L1], load(alphas, 0)
    worst = splat(-math.inf)
    for first in range(0, design.n_columns, LANES):
        _eight_products(sketch, first * q, apart, step, packed, products[LANES * first :])
        for j in range(first, min(first + LANES, design.n_columns)):
            gradient = units * load(products, LANES * j)
            excess = pull(gradient, problem.positive) + errors - penalties * l1[j]
            if any_above(excess, splat(0.0)) and screen.slots[j] < 0:
                worst = max(worst, excess)
                outward = where_positive(
                    gradient, errors, errors if problem.positive else 0.0 - errors
                )
                gradient += where_positive(excess, outward, splat(0.0))
            store(products, LANES * j, gradient * (1.0 / (inverse_norms[j] + 1e-300)))
    return not any_above(min(worst, 2.0 * errors - worst), splat(0.0))


@jit("step")
def try_sketch(problem: Problem, ws: WorkingSet, screen: Screen, job: Job) -> bool:
    """Check the round on the sketch, if enough rounds seem to lie ahead and it keeps working."""
    state = job.state[0]
    long_way = state.leading or job.alphas.size - state.end > 2 * LANES
    worthwhile = state.sketches > 0 or long_way or state.passes >= 2
    if (
        worthwhile
        and screen.sketch.size
        and state.passes <= 4 + state.sketches // 2
        and 2 * ws.features.size < problem.design.n_columns
    ):
        state.sketches += 1
        if correlate_sketch(
            problem, screen, job.lanes.duals, job.lanes.alphas, ws.row_bundle, state.sketches > 1
        ):
            return True
    state.passes += 1
    return False
