"""Leading singular values of the observed entries, inside and outside known subspaces."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastsolve.arrays import Floats
from fastsolve.kernels.lanes import LANES
from fastsolve.solvers.completion.observed import Sampling

_SMALL = 100  # up to this many rows, the whole space is cheaper than a search
_MOST_STEPS, _DOUBT = 150, 1e-8


def orthonormal(block: Floats) -> tuple[Floats, Floats]:
    """Q and R, by Cholesky if the columns are nearly orthogonal already, as they usually are."""
    gram = block.T @ block
    upper, failed = lapack.dpotrf(gram)
    if failed or not (upper.diagonal() ** 2 > 0.01 * gram.diagonal()).all() or not gram.size:
        return np.linalg.qr(block)
    return block @ lapack.dtrtri(upper)[0], upper


def largest_singular_value(block: Floats) -> float:
    return math.sqrt(max(np.linalg.eigvalsh(block.T @ block)[-1], 0.0)) if block.size else 0.0


class Outside(NamedTuple):
    """Ritz values in descending order, their left vectors, and a bound on the largest of all."""

    values: Floats
    left: Floats
    bound: float


def _bound(value: float, residual: float, steps: int, size: int, width: int) -> float:
    """Above the largest eigenvalue, given the largest Ritz value and its residual.

    Kuczyński and Woźniakowski (1992) bound the chance that Lanczos from a random start is short by
    a given share. Once the search is long enough to have converged, the residual is the doubt.
    """
    share = (math.log(1.648 * math.sqrt(size) / _DOUBT ** (1 / width)) / (2 * steps - 1)) ** 2
    by_chance = value / (1 - share) if share < 1 else math.inf
    return min(by_chance, value + 10 * residual if steps >= 8 else math.inf)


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
    width, rng = LANES * (1 + rank // 40), np.random.default_rng(rank)
    whole = m - rank <= 2 * width or (m <= _SMALL and m * entries.size < 2e6)
    basis, block, products, look = (
        U,
        rng.standard_normal((m, m - rank if whole else width)),
        np.empty((0, 0)),
        2,
    )
    for steps in range(1, _MOST_STEPS + 1):
        block = block[:, : m - basis.shape[1]]
        for _ in range(2):
            block = orthonormal(block - basis @ (basis.T @ block))[0]
        basis, block = np.hstack([basis, block]), apply(block)
        known, border = basis[:, rank:], basis[:, rank:].T @ block
        earlier, products = products, np.zeros((len(border), len(border)))
        products[: len(earlier), : len(earlier)], products[len(earlier) :] = earlier, border.T
        block = block - known @ border
        if steps in (look, _MOST_STEPS) or basis.shape[1] == m:
            look, (squares, vectors) = steps + 1 + steps // 4, np.linalg.eigh(products)
            top, residual = (
                max(squares[-1], 0.0),
                float(np.linalg.norm(block @ vectors[len(earlier) :, -1])),
            )
            bound = math.sqrt(
                top if basis.shape[1] == m else _bound(top, residual, steps, m, width)
            )
            if (
                basis.shape[1] == m
                or (residual <= 1e-14 * top and steps >= 8)
                or decided(math.sqrt(top), bound, steps)
            ):
                break
        if not block.any(axis=0).all():
            block = block + rng.standard_normal(block.shape) * ~block.any(axis=0)
    count = 2 * width + rank // 2
    return Outside(
        np.sqrt(np.maximum(squares[::-1][:count], 0.0)), known @ vectors[:, ::-1][:, :count], bound
    )


def spectral_norm(sampling: Sampling, precision: float) -> float:
    """An upper bound on the largest singular value of the observations, this close to it."""
    nothing = np.empty((sampling.m, 0)), np.empty((sampling.n, 0))
    return outside(
        sampling, sampling.values, *nothing, lambda low, high, _: high <= low * (1 + precision)
    ).bound
