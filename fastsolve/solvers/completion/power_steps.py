"""Follow the leading singular triplets of a slowly changing matrix Y, by subspace iteration.

One power step multiplies a block of right vectors by Y and by Yᵀ, and takes the Ritz triplets of
the result (Golub and Van Loan, Matrix Computations). The block holds the triplets above a
threshold and a few spare ones, so it widens and narrows with their number.

Blocks are flat and row-major, and padded with zeros to whole lanes.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, padded
from fastsolve.linalg.lapack import multiply, multiply_by_transpose
from fastsolve.linalg.vectors import zeros
from fastsolve.solvers.completion.decompositions import (
    decompose,
    orthonormalise,
    singular_values_of_gram,
)
from fastsolve.solvers.completion.pattern import Pattern, times, transposed_times

# These four were tuned on the benchmark workloads.
_SPARE = 3  # the fewest triplets that are followed below the threshold
_FIRST_WIDTH = 2 * LANES
_FEW_ROWS = 4 * LANES  # up to this many rows, the block spans them all from the start
_RANK_PER_LANE = 32  # a block that is too narrow gains one more lane for each so much rank

# Squaring costs a singular value its digits once it is below this share of the largest.
_SMALLEST_BY_GRAM = 1e-4
_MULTIPLIER, _MODULUS = 48271, 2**31 - 1  # of Park and Miller's random number generator


class Triplets(NamedTuple):
    """Ritz triplets in descending order, for which Yᵀ·left = right·diag(values) holds exactly."""

    left: Floats
    values: Floats  # padded as the blocks are, so its size is their stride
    right: Floats
    rank: int  # how many of them are kept by the thresholding


@jit("allocating")
def scaled_columns(block: Floats, rows: int, weights: Floats, count: int) -> Floats:
    """A new block of the first `count` columns, each times its weight."""
    stride = block.size // rows
    new_stride = padded(max(count, 1))
    scaled = zeros(rows * new_stride)
    for i in range(rows):
        for k in range(count):
            scaled[i * new_stride + k] = block[i * stride + k] * weights[k]
    return scaled


@jit("allocating")
def _resized(block: Floats, rows: int, new_stride: int, directions: Floats) -> Floats:
    """Cut a block, or extend it with the columns of `directions` and then with random ones."""
    stride = block.size // rows
    given = directions.size // rows
    resized = zeros(rows * new_stride)
    draw = 1 + new_stride
    for i in range(rows):
        for k in range(new_stride):
            if k < stride:
                entry = block[i * stride + k]
            elif k < stride + given:
                entry = directions[i * given + k - stride]
            else:
                draw = draw * _MULTIPLIER % _MODULUS
                entry = draw / _MODULUS - 0.5
            resized[i * new_stride + k] = entry
    return resized


@jit("allocating")
def next_block(last: Triplets, m: int, n: int, missed: Floats) -> Floats:
    """The right vectors to start a power step from. `missed` holds any that the last one lacked."""
    stride = last.values.size
    if stride >= m:
        return last.right
    if stride == 0:
        wanted = m if m <= _FEW_ROWS else _FIRST_WIDTH
    elif missed.size:
        wanted = stride + missed.size // n
    elif last.rank + _SPARE > stride:
        wanted = stride + LANES * (1 + last.rank // _RANK_PER_LANE)
    elif last.rank + _SPARE + 2 * LANES <= stride:
        wanted = stride - LANES
    else:
        return last.right
    return _resized(last.right, n, padded(min(wanted, m)), missed)


@jit("allocating")
def power_step(pattern: Pattern, Y: Floats, block: Floats, tau: float, max_rank: int) -> Triplets:
    """The Ritz triplets of Y on the span of Y·block."""
    m = pattern.n_rows
    n = pattern.n_columns
    stride = block.size // n
    width = min(stride, m)
    basis = zeros(m * stride)
    times(pattern, Y, block, basis)
    for i in range(m):
        for k in range(width, stride):
            basis[i * stride + k] = 0.0  # no more than m columns can be independent
    orthonormalise(basis, m, width)
    image = zeros(n * stride)
    transposed_times(pattern, Y, basis, image)

    rotation = zeros(stride * stride)
    multiply(image, True, stride, n, stride, image, rotation)
    values = singular_values_of_gram(rotation, stride, width)
    if max(values[width - 1], tau) > _SMALLEST_BY_GRAM * values[0]:
        scaled_rotation = zeros(stride * stride)
        for e in range(width * stride):
            scaled_rotation[e] = rotation[e] / values[e // stride]
        right = zeros(n * stride)
        multiply_by_transpose(image, scaled_rotation, n, stride, stride, 0.0, right)
    else:
        right = decompose(image, n, width, values, rotation)
    left = zeros(m * stride)
    multiply_by_transpose(basis, rotation, m, stride, stride, 0.0, left)

    rank = 0
    while rank < min(width, max_rank) and values[rank] > tau:
        rank += 1
    return Triplets(left, values, right, rank)


@jit("allocating")
def thresholding_error(found: Triplets, block: Floats, n: int, tau: float) -> float:
    """Estimate the error of the thresholded matrix, after a power step from an orthonormal block.

    Each vector has turned by some angle, and the next step would turn it by that angle times its
    rate of convergence.
    """
    stride = found.values.size
    if found.rank + _SPARE > stride:
        return math.inf
    cosines = zeros(stride * stride)
    multiply(found.right, True, stride, n, stride, block, cosines)
    squared_error = 0.0
    for k in range(found.rank):
        squared_sine = 1.0
        for e in range(k * stride, (k + 1) * stride):
            squared_sine -= cosines[e] * cosines[e]
        ratio = found.values[stride - 1] / found.values[k]
        weight = (found.values[k] - tau) * ratio * ratio
        squared_error += weight * weight * max(squared_sine, 0.0)
    return math.sqrt(squared_error)
