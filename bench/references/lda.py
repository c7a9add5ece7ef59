"""Linear discriminant analysis."""

from typing import Any

import numpy as np
from scipy import special


def class_mean(d: int, gamma: float, sparsity: int | None) -> np.ndarray:
    """The mean of class 1; class 0 has its negative."""
    return np.where(np.arange(d) < (sparsity or d), gamma / 2 / np.sqrt(sparsity or d), 0.0)


def _rule_errors(mu: np.ndarray, direction: np.ndarray, midpoint: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(direction, axis=-1)
    length = np.where(length > 0, length, np.inf)
    signal, offset = direction @ mu / length, np.einsum("...j,...j", direction, midpoint) / length
    return (special.ndtr(-signal - offset) + special.ndtr(-signal + offset)) / 2


def _thresholded(mean: np.ndarray, threshold: Any, n: int) -> np.ndarray:
    if threshold is None:
        return mean
    level = np.sqrt(2 * np.log(mean.shape[-1]) / n) if threshold == "auto" else threshold
    return mean * (np.abs(mean) > level)


def lda_literal(
    rng: np.random.Generator,
    trials: int,
    d: int,
    n0: int,
    n1: int,
    gamma: float,
    covariance: str = "known",
    shrinkage: float = 0.0,
    sparsity: int | None = None,
    threshold: Any = None,
) -> np.ndarray:
    """Draw every training point, train the rule, and return each trial's error."""
    mu = class_mean(d, gamma, sparsity)
    samples = rng.standard_normal((trials, n0, d)) - mu, rng.standard_normal((trials, n1, d)) + mu
    mean0, mean1 = (_thresholded(x.mean(axis=1), threshold, x.shape[1]) for x in samples)
    direction = mean1 - mean0
    if covariance != "known":
        centred = np.concatenate([x - x.mean(axis=1, keepdims=True) for x in samples], axis=1)
        pooled = centred.transpose(0, 2, 1) @ centred / (n0 + n1 - 2)
        pooled *= np.eye(d) if covariance == "diagonal" else 1.0
        spherical = np.trace(pooled, axis1=1, axis2=2)[:, None, None] / d * np.eye(d)
        shrunken = (1 - shrinkage) * pooled + shrinkage * spherical
        direction = np.linalg.solve(shrunken, direction[..., None])[..., 0]
    return _rule_errors(mu, direction, (mean0 + mean1) / 2)


def lda_from_means(
    rng: np.random.Generator,
    trials: int,
    d: int,
    n0: int,
    n1: int,
    gamma: float,
    sparsity: int | None = None,
    threshold: Any = None,
) -> np.ndarray:
    """The known-covariance rule, drawing only the two sample means."""
    mu, noise = class_mean(d, gamma, sparsity), rng.standard_normal((2, trials, d))
    mean0 = _thresholded(noise[0] / np.sqrt(n0) - mu, threshold, n0)
    mean1 = _thresholded(noise[1] / np.sqrt(n1) + mu, threshold, n1)
    return _rule_errors(mu, mean1 - mean0, (mean0 + mean1) / 2)


def lda_from_invariants(
    rng: np.random.Generator,
    trials: int,
    d: int,
    n0: int,
    n1: int,
    gamma: float,
    covariance: str = "known",
) -> np.ndarray:
    """Rules without thresholds, from a few scalars a trial. Needs d ≥ 3."""
    variance, total = 1 / n0 + 1 / n1, n0 + n1
    along = gamma + np.sqrt(variance) * rng.standard_normal(trials)
    across = np.sqrt(variance * rng.chisquare(d - 1, trials))
    length = np.hypot(along, across)
    a, reach = gamma * along / length, length
    if covariance == "pooled":
        kept, z = rng.beta((total - d) / 2, (d - 1) / 2, trials), rng.standard_normal(trials)
        turn = z / np.sqrt(z**2 + rng.chisquare(d - 2, trials))
        a = np.sqrt(kept) * a + gamma * np.sqrt(1 - kept) * across * turn / length
        reach = length * np.sqrt(kept)
    b = (n0 - n1) / (2 * total) * (reach - a) + rng.standard_normal(trials) / np.sqrt(total)
    return (special.ndtr(-a / 2 - b) + special.ndtr(-a / 2 + b)) / 2
