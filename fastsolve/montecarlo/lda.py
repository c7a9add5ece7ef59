"""The error probability of linear discriminant analysis."""

import functools
import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks
from fastsolve.montecarlo.estimate import Estimate, probability_estimate
from fastsolve.montecarlo.lda_kernel import DIAGONAL, KNOWN, POOLED, Experiment, draw_errors
from fastsolve.montecarlo.summary import Summary
from fastsolve.parallel import NEVER_STOP, parallel_map
from fastsolve.theory import universal_threshold

_COVARIANCES = {"known": KNOWN, "pooled": POOLED, "diagonal": DIAGONAL}
_LARGEST_SIZE = 10**9  # of the dimension, or of a class
_MOST_TRIALS = 10**11

# A block of trials shares a random stream, so a change to any of these changes a seed's numbers.
# They were tuned on the benchmark workloads.
_LARGEST_BLOCK = 1 << 15  # trials
_DRAWS_PER_BLOCK = 1 << 19
_DRAWS_PER_SIGNAL = 2  # for a coordinate in which the true means differ
_DRAWS_PER_SURVIVOR = 8  # for one whose noise survives the threshold
_DRAWS_PER_WISHART_ROW = 8

_SUMMARY_SIZE = 20  # the memory for a block's `Summary`, in doubles


def _thresholds(threshold: Any, d: int, n0: int, n1: int) -> tuple[float, float]:
    if isinstance(threshold, str):
        if threshold != "auto":
            raise ValueError(f'threshold must be None, a number or "auto", not {threshold!r}')
        return universal_threshold(d, n0), universal_threshold(d, n1)
    level = 0.0 if threshold is None else checks.number(threshold, "threshold")
    return level, level


def check_experiment(
    d: Any,
    n0: Any,
    n1: Any,
    gamma: Any,
    covariance: Any,
    shrinkage: Any,
    sparsity: Any,
    threshold: Any,
) -> Experiment:
    d = checks.integer(d, "d", high=_LARGEST_SIZE)
    n0 = checks.integer(n0, "n0", high=_LARGEST_SIZE)
    n1 = checks.integer(n1, "n1", high=_LARGEST_SIZE)
    checks.choice(covariance, "covariance", tuple(_COVARIANCES))
    gamma = checks.number(gamma, "gamma", high=1e100)
    sparsity = d if sparsity is None else checks.integer(sparsity, "sparsity", high=d)
    shrinkage = checks.number(shrinkage, "shrinkage", high=1.0)
    threshold0, threshold1 = _thresholds(threshold, d, n0, n1)
    if covariance != "known" and n0 + n1 < 3:
        raise ValueError(f'covariance="{covariance}" needs n0 + n1 of at least 3 to estimate it')
    if covariance == "pooled" and shrinkage == 0 and d > n0 + n1 - 2:
        raise ValueError(
            f"the pooled covariance has no inverse when d ({d}) exceeds n0 + n1 - 2 "
            f'({n0 + n1 - 2}); set shrinkage above 0, or use covariance="diagonal"'
        )
    return Experiment(
        d=d,
        n0=n0,
        n1=n1,
        gamma=gamma,
        sparsity=sparsity,
        covariance=_COVARIANCES[covariance],
        shrinkage=shrinkage,
        threshold0=threshold0,
        threshold1=threshold1,
    )


def block_size(e: Experiment) -> int:
    """Trials to a random stream. It follows the cost of a trial, never the number of workers."""
    draws = 1.0
    if e.covariance == DIAGONAL or e.threshold0 or e.threshold1:
        checks.require_memory(4 * e.d, "d")
        deviations = min(e.threshold0 * math.sqrt(e.n0), e.threshold1 * math.sqrt(e.n1))
        survival = math.erfc(deviations / math.sqrt(2))
        draws += _DRAWS_PER_SIGNAL * e.sparsity + _DRAWS_PER_SURVIVOR * e.d * survival
    if e.covariance == POOLED and e.shrinkage:
        checks.require_memory(2 * min(e.d, e.n0 + e.n1), "d")
        draws += _DRAWS_PER_WISHART_ROW * min(e.d, e.n0 + e.n1)
    return max(1, min(_LARGEST_BLOCK, int(_DRAWS_PER_BLOCK / draws)))


def lda_error(
    d: int,
    n0: int,
    n1: int,
    gamma: float,
    *,
    covariance: str = "known",
    shrinkage: float = 0.0,
    sparsity: int | None = None,
    threshold: float | str | None = None,
    trials: int = 5000,
    test_points: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    keep_samples: bool = True,
) -> Estimate:
    """Simulate the error probability of Fisher's discriminant, trained on two Gaussian classes.

    The classes are ``N(∓(gamma/2)·u, I)`` in `d` dimensions, and their errors weigh equally. The
    boundary passes through the midpoint of the estimated means.

    Parameters
    ----------
    d, n0, n1 : int
        The dimension, and the training points in each class.
    gamma : float
        The Mahalanobis distance between the means.
    covariance : {"known", "pooled", "diagonal"}
        What the rule uses: I, the pooled sample covariance Σ̂, or its diagonal.
    shrinkage : float
        s from 0 to 1: use ``(1 − s)·Σ̂ + s·tr(Σ̂)/d·I``.
    sparsity : int, optional
        The unit vector u is constant on this many leading coordinates; all by default.
    threshold : float or "auto", optional
        Zero the entries of each class's sample mean that are no larger than this. ``"auto"`` is
        ``√(2·ln d/n)`` for a class of n points.
    trials : int
        Training sets. Each is scored by its exact error probability.
    test_points : int, optional
        Score each by counting its errors on this many fresh points instead.
    seed : int, optional
        One seed gives the same numbers for any `workers`, and more trials extend fewer.
    workers : int, optional
        Threads; by default one for each core that may be used.
    keep_samples : bool
        Whether the result holds each trial's error.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> round(lda_error(400, 800, 800, 2.0, seed=0).mean, 3)
    0.186
    """
    experiment = check_experiment(d, n0, n1, gamma, covariance, shrinkage, sparsity, threshold)
    trials = checks.integer(trials, "trials", high=_MOST_TRIALS)
    points = None if test_points is None else checks.integer(test_points, "test_points")
    entropy = checks.seed_entropy(seed)
    threads = checks.worker_count(workers)
    size = block_size(experiment)
    samples = None
    if checks.flag(keep_samples, "keep_samples"):
        checks.require_memory(trials, "keeping every one of these trials (see keep_samples)")
        samples = np.empty(trials)

    def stream(*key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=key))

    def run(block: int, stop: StopFlag) -> Summary:
        first = block * size
        # A block of several trials is brief, so only a lone trial has to watch the flag.
        watched = stop if size == 1 else NEVER_STOP
        errors: Floats = draw_errors(stream(block), experiment, min(size, trials - first), watched)
        if stop[0]:
            return Summary()
        if points is not None:
            errors = stream(block, 1).binomial(points, errors) / points
        if samples is not None:
            samples[first : first + size] = errors
        return Summary.of(errors)

    blocks = range((trials + size - 1) // size)
    checks.require_memory(_SUMMARY_SIZE * len(blocks), "this number of trials")
    summaries = parallel_map(run, blocks, threads, brief=size > 1)
    summary = functools.reduce(Summary.merged, summaries)
    return probability_estimate(summary, points, samples, frozenset([b"lda %d" % entropy]))
