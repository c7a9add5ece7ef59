"""Leading singular values of the observed entries, inside and outside known subspaces."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastsolve.arrays import Floats
from fastsolve.jit.lanes import LANES
from fastsolve.solvers.completion.observed import Sampling

_SMALL = 100  # up to this many rows, the whole space is cheaper than a search
_MOST_STEPS = 150
_CHANCE = 1e-8  # that a search's bound falls short
_SEED = 0x4C414E  # keeps the starts apart from data that was drawn with a small seed
_MARGINS = np.geomspace(1e-15, 1e3, 37)  # above the largest Ritz value, as shares of it
_SUBDIVISIONS = np.geomspace(1.0, _MARGINS[1] / _MARGINS[0], 17)


def orthonormal(block: Floats) -> tuple[Floats, Floats]:
    """Q and R, by Cholesky if the columns are nearly orthogonal already, as they usually are."""
    gram = block.T @ block
    upper, failed = lapack.dpotrf(gram)
    if failed or not (upper.diagonal() ** 2 > 0.01 * gram.diagonal()).all() or not gram.size:
        return np.linalg.qr(block)
    return block @ lapack.dtrtri(upper)[0], upper


def singular_triplets(left: Floats, right: Floats) -> tuple[Floats, Floats, Floats]:
    """U, s and V of left·rightᵀ, without the terms that are rounding error."""
    U, first = orthonormal(left)
    V, second = orthonormal(right)
    turn, s, back = np.linalg.svd(first @ second.T, full_matrices=False)
    kept = s > 1e-15 * s.max(initial=0.0)
    return U @ turn[:, kept], s[kept], V @ back[kept].T


def largest_singular_value(block: Floats) -> float:
    return math.sqrt(max(np.linalg.eigvalsh(block.T @ block)[-1], 0.0)) if block.size else 0.0


class Outside(NamedTuple):
    """Ritz values in descending order, their left vectors, and a bound on the largest of all."""

    values: Floats
    left: Floats
    bound: float


def _least_overlap(width: int, size: int) -> float:
    """A share of a unit vector's square that a random subspace holds, but for `_CHANCE`.

    The share has a beta distribution, whose lower tail is at most xᵃ / (a·B(a, b)).
    """
    a, b = width / 2, (size - width) / 2
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp((math.log(_CHANCE * a) + log_beta) / a)


def _bound(values: Floats, first: Floats, last: Floats, remainder: Floats, size: int) -> float:
    """Above the largest eigenvalue, unless the random start all but missed its eigenvector.

    Block Lanczos gives AQ = QT + WEᵀ, where W is the `remainder` and E picks the last block. T has
    the ascending eigenvalues `values`, and `first` and `last` are those blocks of its eigenvectors.
    An eigenpair (λ, u) of A therefore overlaps the start Q₁ by at most

        ‖uᵀQ₁‖ ≤ ‖W·last·diag(1 / (λ − values))·firstᵀ‖,

    which falls as λ grows. So λ lies below the point where that limit becomes improbably small
    for a random start in `size` dimensions. One event covers every step, so the search may stop
    whenever the bound suits it.
    """
    width = len(first)
    least = _least_overlap(width, size)
    gram = remainder.T @ remainder
    top = max(float(values[-1]), 0.0)
    distances = top - values
    terms = (last[:, None, :] * first).reshape(-1, values.size).T

    def count_plausible(margins: Floats) -> int:
        """How many of these ascending margins it takes to pass the last plausible one."""
        resolvents = (1 / (distances + margins[:, None]) @ terms).reshape(-1, len(last), width)
        overlaps = (gram @ resolvents * resolvents).sum(axis=(1, 2))
        return int(np.flatnonzero(overlaps >= least).max(initial=-1)) + 1

    if not top:
        return math.inf if gram.any() else 0.0
    coarse = top * _MARGINS
    count = count_plausible(coarse)
    if count == coarse.size:
        return math.inf
    fine = coarse[max(count - 1, 0)] * _SUBDIVISIONS
    return top + float(fine[count_plausible(fine[:-1])])


def outside(
    sampling: Sampling,
    entries: Floats,
    U: Floats,
    V: Floats,
    decided: Callable[[float, float, int], bool],
) -> Outside:
    """Block Lanczos on (I − UUᵀ)·entries·(I − VVᵀ), until ``decided(largest, bound, steps)``."""

    def apply(block: Floats) -> Floats:
        across = sampling.transposed_times(entries, block)
        back = sampling.times(entries, across - V @ (V.T @ across))
        return back - U @ (U.T @ back)

    m, rank = U.shape
    if rank == m:
        return Outside(np.zeros(1), np.zeros((m, 1)), 0.0)
    width = LANES * (1 + rank // 40)
    rng = np.random.default_rng([_SEED, rank])
    whole = m - rank <= 2 * width or (m <= _SMALL and m * entries.size < 2e6)
    block = rng.standard_normal((m, m - rank if whole else width))
    basis = U
    products = np.empty((0, 0))  # the lower triangle of the operator, seen from the new basis
    next_look = 2
    for steps in range(1, _MOST_STEPS + 1):
        block = block[:, : m - basis.shape[1]]
        for _ in range(2):
            block = orthonormal(block - basis @ (basis.T @ block))[0]
        basis = np.hstack([basis, block])
        block = apply(block)
        known = basis[:, rank:]
        border = known.T @ block
        earlier = products
        products = np.zeros((len(border), len(border)))
        products[: len(earlier), : len(earlier)] = earlier
        products[len(earlier) :] = border.T
        block = block - known @ border
        exhausted = basis.shape[1] == m
        if exhausted or steps in (next_look, _MOST_STEPS):
            next_look = steps + 1 + steps // 4
            squares, vectors = np.linalg.eigh(products)
            largest = math.sqrt(max(squares[-1], 0.0))
            if exhausted:
                bound = largest
                break
            first, last = vectors[:width], vectors[len(earlier) :]
            bound = math.sqrt(_bound(squares, first, last, block, m - rank))
            if bound <= largest * (1 + 1e-13) or decided(largest, bound, steps):
                break
        if not block.any(axis=0).all():
            block = block + rng.standard_normal(block.shape) * ~block.any(axis=0)
    count = 2 * width + rank // 2
    return Outside(
        np.sqrt(np.maximum(squares[::-1][:count], 0.0)), known @ vectors[:, ::-1][:, :count], bound
    )


def leading_directions(sampling: Sampling, precision: float) -> Outside:
    """Search until the observations' largest singular value is known to this relative precision."""
    U, V = np.empty((sampling.m, 0)), np.empty((sampling.n, 0))
    return outside(
        sampling, sampling.values, U, V, lambda low, high, _: high <= low * (1 + precision)
    )
