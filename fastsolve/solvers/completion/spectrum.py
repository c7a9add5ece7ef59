"""Leading singular values of the observed entries, outside known singular subspaces.

Every certificate here needs an upper bound on such a value. Block Lanczos (Golub and Underwood,
1977) approaches it from below, and `_bound` adds a margin that fails with probability `_CHANCE`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastsolve.arrays import Bools, Floats
from fastsolve.jit.lanes import LANES
from fastsolve.solvers.completion.decompositions import LEAST_INDEPENDENCE
from fastsolve.solvers.completion.sampling import Sampling

# These four were tuned on the benchmark workloads.
_FEW_ROWS = 100  # up to this many rows, the whole space is cheaper than a search,
_LITTLE_WORK = 2e6  # provided that the rows times the entries are below this
_RANK_PER_LANE = 40  # the block gains one more lane for each so much rank
_MOST_STEPS = 150

_CHANCE = 1e-8  # that a search's bound falls short
_SEED = 0x4C414E  # keeps the starts apart from data that was drawn with a small seed
_MARGINS = np.geomspace(1e-15, 1e3, 37)  # above the largest Ritz value, as shares of it
_SUBDIVISIONS = np.geomspace(1.0, _MARGINS[1] / _MARGINS[0], 17)
_TIGHT = 1e-13  # a relative margin that no further step can improve
NEGLIGIBLE = 1e-15  # a singular value that is rounding error, as a share of the largest


class Factors(NamedTuple):
    """The thin singular value decomposition U·diag(s)·Vᵀ."""

    U: Floats
    s: Floats
    V: Floats

    @classmethod
    def zero(cls, sampling: Sampling) -> "Factors":
        return cls(np.empty((sampling.m, 0)), np.empty(0), np.empty((sampling.n, 0)))

    def terms(self, chosen: Bools | slice) -> "Factors":
        return Factors(self.U[:, chosen], self.s[chosen], self.V[:, chosen])


def _qr(block: Floats) -> tuple[Floats, Floats]:
    """Q and R, by Cholesky if the columns are nearly orthogonal already, as they usually are."""
    gram = block.T @ block
    upper, failed = lapack.dpotrf(gram)
    is_independent = upper.diagonal() ** 2 > LEAST_INDEPENDENCE * gram.diagonal()
    if failed or gram.size == 0 or not is_independent.all():
        return np.linalg.qr(block)
    return block @ lapack.dtrtri(upper)[0], upper


def singular_triplets(left: Floats, right: Floats) -> Factors:
    """Decompose left·rightᵀ, without the terms that are rounding error."""
    left_basis, left_upper = _qr(left)
    right_basis, right_upper = _qr(right)
    U, s, Vt = np.linalg.svd(left_upper @ right_upper.T, full_matrices=False)
    kept = s > NEGLIGIBLE * s.max(initial=0.0)
    return Factors(left_basis @ U[:, kept], s[kept], right_basis @ Vt[kept].T)


def largest_singular_value(block: Floats) -> float:
    if block.size == 0:
        return 0.0
    return math.sqrt(max(np.linalg.eigvalsh(block.T @ block)[-1], 0.0))


class Outside(NamedTuple):
    """Ritz values in descending order, their left vectors, and a bound on the largest of all."""

    values: Floats
    left: Floats
    bound: float


def _least_overlap(width: int, size: int) -> float:
    """A share of a unit vector's square that a random subspace holds, but for `_CHANCE`.

    The share has a beta distribution, whose lower tail is at most xᵃ / (a·B(a, b)).
    """
    a = width / 2
    b = (size - width) / 2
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

    if top == 0:
        return math.inf if gram.any() else 0.0
    coarse = top * _MARGINS
    count = count_plausible(coarse)
    if count == coarse.size:
        return math.inf
    fine = coarse[max(count - 1, 0)] * _SUBDIVISIONS
    return top + float(fine[count_plausible(fine[:-1])])


class _Lanczos:
    """Block Lanczos on RRᵀ for R = (I − UUᵀ)·entries·(I − VVᵀ), with full reorthogonalisation."""

    def __init__(self, sampling: Sampling, entries: Floats, known: Factors, width: int) -> None:
        self.sampling = sampling
        self.entries = entries
        self.known = known
        self.rng = np.random.default_rng([_SEED, known.s.size])
        self.basis = known.U  # and then the blocks so far
        self.projection = np.empty((0, 0))  # the lower triangle of RRᵀ, seen from those blocks
        self.remainder = self.rng.standard_normal((sampling.m, width))

    @property
    def blocks(self) -> Floats:
        return self.basis[:, self.known.s.size :]

    def _apply(self, block: Floats) -> Floats:
        U, _, V = self.known
        right = self.sampling.transposed_times(self.entries, block)
        left = self.sampling.times(self.entries, right - V @ (V.T @ right))
        return left - U @ (U.T @ left)

    def extend(self) -> None:
        """Make the remainder the next block."""
        block = self.remainder[:, : self.sampling.m - self.basis.shape[1]]
        has_vanished = ~block.any(axis=0)
        if has_vanished.any():
            block = block + self.rng.standard_normal(block.shape) * has_vanished
        for _ in range(2):
            block = _qr(block - self.basis @ (self.basis.T @ block))[0]
        self.basis = np.hstack([self.basis, block])

        image = self._apply(block)
        blocks = self.blocks
        border = blocks.T @ image
        earlier = len(self.projection)
        projection = np.zeros((len(border), len(border)))
        projection[:earlier, :earlier] = self.projection
        projection[earlier:] = border.T
        self.projection = projection
        self.remainder = image - blocks @ border


def search_outside(
    sampling: Sampling,
    entries: Floats,
    known: Factors,
    is_decided: Callable[[float, float, int], bool],
) -> Outside:
    """Search outside the subspaces of `known`, until ``is_decided(estimate, bound, steps)``."""
    m, rank = known.U.shape
    if rank == m:
        return Outside(values=np.zeros(1), left=np.zeros((m, 1)), bound=0.0)
    width = LANES * (1 + rank // _RANK_PER_LANE)
    is_small = m - rank <= 2 * width or (m <= _FEW_ROWS and m * entries.size < _LITTLE_WORK)
    lanczos = _Lanczos(sampling, entries, known, m - rank if is_small else width)
    next_look = 2  # A look costs an eigendecomposition, so looks are spaced geometrically.
    for steps in range(1, _MOST_STEPS + 1):
        lanczos.extend()
        is_exhausted = lanczos.basis.shape[1] == m
        if not is_exhausted and steps not in (next_look, _MOST_STEPS):
            continue
        next_look = steps + 1 + steps // 4
        squares, vectors = np.linalg.eigh(lanczos.projection)
        estimate = math.sqrt(max(squares[-1], 0.0))
        if is_exhausted:
            bound = estimate
            break
        first = vectors[:width]
        last = vectors[-width:]
        bound = math.sqrt(_bound(squares, first, last, lanczos.remainder, m - rank))
        if bound <= estimate * (1 + _TIGHT) or is_decided(estimate, bound, steps):
            break
    count = 2 * width + rank // 2  # as many as a caller may add to its factors at once
    values = np.sqrt(np.maximum(squares[::-1][:count], 0.0))
    return Outside(values, lanczos.blocks @ vectors[:, ::-1][:, :count], bound)


def leading_directions(sampling: Sampling, precision: float) -> Outside:
    """Search until the observations' largest singular value is known to this relative precision."""

    def is_decided(estimate: float, bound: float, _: int) -> bool:
        return bound <= estimate * (1 + precision)

    return search_outside(sampling, sampling.values, Factors.zero(sampling), is_decided)
