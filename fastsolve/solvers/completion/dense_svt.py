"""Run the kernel of `thresholding.py` from compiled code, on a dense matrix with NaN in its gaps.

This does for `compiled.svt` what `sampling.py` and `svt.py` do in Python. The entries are held
densely, and an eigendecomposition takes the place of the Lanczos search.
"""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES
from fastsolve.linalg.lapack import multiply, multiply_by_transpose
from fastsolve.linalg.vectors import blend, copy, inner, zeros
from fastsolve.solvers.completion.decompositions import singular_values_of_gram
from fastsolve.solvers.completion.limits import FINEST_TOL
from fastsolve.solvers.completion.pattern import Pattern, transposed_times
from fastsolve.solvers.completion.power_steps import Triplets
from fastsolve.solvers.completion.thresholding import (
    DIVERGED,
    FINISHED,
    NEEDS_BOUND,
    Problem,
    Remainder,
    ascend,
    factors,
    new_ascent,
)

_new_ascent = jit("allocating")(new_ascent)


@jit("allocating")
def _observed_lines(entries: Floats, count: int, stride: int, size: int, spacing: int) -> Ints:
    """Where each row or column with an observation starts. Its `size` cells are `spacing` apart."""
    starts = np.empty(count, np.int64)
    found = 0
    for line in range(count):
        for k in range(size):
            if not math.isnan(entries[line * stride + k * spacing]):
                starts[found] = line * stride
                found += 1
                break
    return starts[:found]


@jit("allocating")
def _remainder(pattern: Pattern, Y: Floats, V: Floats, tau: float) -> Remainder:
    """Y(I − VVᵀ). The left vectors need no projecting out, since Yᵀ maps them into V's span."""
    m = pattern.n_rows
    n = pattern.n_columns
    stride = V.size // n
    image = zeros(m * stride)
    multiply(Y, False, m, n, stride, V, image)
    blend(-1.0, image, 0.0, image, image)
    rest = np.empty(Y.size)
    copy(Y, rest)
    multiply_by_transpose(image, V, m, stride, n, 1.0, rest)

    vectors = zeros(m * m)
    multiply_by_transpose(rest, rest, m, n, m, 0.0, vectors)
    largest = singular_values_of_gram(vectors, m, m)[0]
    if largest <= tau:
        return Remainder(largest, zeros(0))
    left = zeros(m * LANES)
    for k in range(min(m, LANES)):
        for i in range(m):
            left[i * LANES + k] = vectors[k * m + i]
    directions = zeros(n * LANES)
    transposed_times(pattern, Y, left, directions)
    return Remainder(largest, directions)


@jit("allocating")
def _iterate(problem: Problem) -> tuple[Floats, Any]:
    """Return the dense X, and the array that holds the kernel's record of its progress."""
    m = problem.pattern.n_rows
    n = problem.pattern.n_columns
    ascent = _new_ascent(m * n)
    nothing = zeros(0)
    found = Triplets(nothing, nothing, nothing, 0)
    remainder = Remainder(0.0, nothing)
    while True:
        found = ascend(problem, ascent, found, remainder)
        status = ascent.progress[0].status
        if status == DIVERGED:
            raise ValueError("tau is too large beside the entries of M")
        left, right = factors(found, m, n, problem.tau)
        if status == NEEDS_BOUND:
            remainder = _remainder(problem.pattern, ascent.multiplier, right, problem.tau)
        elif status == FINISHED:
            X = np.empty(m * n)
            multiply_by_transpose(left, right, m, left.size // m, n, 0.0, X)
            return X, ascent.progress


@jit("allocating")
def complete_in_place(
    entries: Floats, n_columns: int, scale: float, tau: float, tol: float, max_iter: int
) -> Any:
    """Write X over the rows and columns of a row-major M that have an observation.

    `scale` is the size of its largest entry, above 0. Return the record of progress, in that unit.
    """
    n_rows = entries.size // n_columns
    rows = _observed_lines(entries, n_rows, n_columns, n_columns, 1)
    columns = _observed_lines(entries, n_columns, 1, n_rows, n_columns)
    if rows.size > columns.size:
        rows, columns = columns, rows
    m = rows.size
    n = columns.size
    values = np.zeros(m * n)
    ones = np.zeros(m * n)
    for e in range(m * n):
        entry = entries[rows[e // n] + columns[e % n]]
        if not math.isnan(entry):
            values[e] = entry / scale
            ones[e] = 1.0

    pattern = Pattern(m, n, np.empty(0, np.int64), np.empty(0, np.uint32), ones)
    problem = Problem(
        pattern=pattern,
        values=values,
        filled=inner(ones, ones) / (m * n),
        top=_remainder(pattern, values, zeros(n * LANES), math.inf).bound,
        tau=tau / scale,
        step=0.0,
        tol=max(tol, FINEST_TOL),
        max_rank=m,
        max_iter=max_iter,
        may_hand_over=np.bool_(False),  # type: ignore[arg-type]
    )
    X, progress = _iterate(problem)
    for e in range(m * n):
        entries[rows[e // n] + columns[e % n]] = scale * X[e]
    return progress
