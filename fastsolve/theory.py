"""Closed forms and limits to set beside the simulations. `gamma` may be an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fastsolve.arrays import Floats
from fastsolve.inputs import checks


def _separation(gamma: Any) -> Floats:
    values = checks.non_negative(checks.real_array(gamma, "gamma"), "gamma")
    checks.require_finite(values, "gamma")
    return values


def bayes_error(gamma: Any) -> Any:
    """Φ(−γ/2): the least error between equally likely Gaussian classes a distance γ apart.

    Examples
    --------
    >>> round(float(bayes_error(2)), 5)
    0.15866
    """
    return special.ndtr(-_separation(gamma) / 2)


def lda_limit(d: int, n0: int, n1: int, gamma: Any, *, covariance: str = "known") -> Any:
    """The limit of `fastsolve.lda_error` as `d`, `n0` and `n1` grow in proportion.

    The class errors are ``Φ(−k·(γ² ± (d/n1 − d/n0))/(2·√(γ² + d/n0 + d/n1)))``. The factor k is
    ``√(1 − d/(n0 + n1))`` for a pooled covariance, and 1 for a known or a diagonal one.

    Examples
    --------
    >>> round(float(lda_limit(400, 800, 800, 2, covariance="pooled")), 5)
    0.21929
    """
    d, n0, n1 = checks.integer(d, "d"), checks.integer(n0, "n0"), checks.integer(n1, "n1")
    checks.choice(covariance, "covariance", ("known", "pooled", "diagonal"))
    kept = 1 - d / (n0 + n1) if covariance == "pooled" else 1.0
    if kept <= 0:
        raise ValueError("the pooled limit needs d below n0 + n1")
    signal, bias = _separation(gamma) ** 2, d / n1 - d / n0
    scale = np.sqrt(kept / (signal + d / n0 + d / n1)) / 2
    return (special.ndtr(-scale * (signal + bias)) + special.ndtr(-scale * (signal - bias))) / 2


def universal_threshold(d: int, n: int) -> float:
    """√(2·ln d/n): about the largest of `d` sample means of `n` standard normal values."""
    return float(np.sqrt(2 * np.log(checks.integer(d, "d")) / checks.integer(n, "n")))


def likelihood_ratio_errors(gamma: float, threshold: Any, n: int = 1) -> tuple[Any, Any]:
    """The false positive and false negative probabilities, Φ(−g/2 ∓ ln T/g) with g = γ√n.

    The threshold T = P₀/P₁ is the MAP rule.
    """
    g = checks.number(gamma, "gamma", 1e-300) * np.sqrt(checks.integer(n, "n"))
    with np.errstate(divide="ignore"):
        shift = (
            np.log(checks.non_negative(checks.real_array(threshold, "threshold"), "threshold")) / g
        )
    return special.ndtr(-g / 2 - shift), special.ndtr(-g / 2 + shift)


def _least(function: Callable[[float], float], high: float) -> float:
    from scipy import optimize  # slow to import

    return float(optimize.minimize_scalar(function, bounds=(0, high), options={"xatol": 1e-9}).fun)


def sparse_dimension(d: int, s: int) -> float:
    """The Gaussian measurements at which basis pursuit finds `s` nonzeros of `d` half the time.

    This is the statistical dimension of Amelunxen, Lotz, McCoy and Tropp (2014).

    Examples
    --------
    >>> round(sparse_dimension(1000, 70), 1)
    258.1
    """
    d, s = checks.integer(d, "d"), checks.integer(s, "s", high=d)

    def width(t: float) -> float:
        tail = (1 + t * t) * special.ndtr(-t) - t * np.exp(-t * t / 2) / np.sqrt(2 * np.pi)
        return float(s * (1 + t * t) + 2 * (d - s) * tail)

    return _least(width, 12.0)


def sparse_bound(d: int, s: int) -> float:
    """2s·ln(d/s) + 7s/5 + 1 measurements suffice (Chandrasekaran et al., 2012)."""
    d, s = checks.integer(d, "d"), checks.integer(s, "s", high=d)
    return float(2 * s * np.log(d / s) + 7 * s / 5 + 1)


def _marchenko_pastur(ratio: float) -> tuple[Floats, Floats]:
    """Nodes and weights for the eigenvalues of XᵀX/n, for X of n rows and ratio·n ≤ n columns."""
    angles = np.pi * (np.arange(400) + 0.5) / 400
    values = 1 + ratio + 2 * np.sqrt(ratio) * np.cos(angles)
    weights = np.sin(angles) ** 2 / values
    return values, weights / weights.sum()


def low_rank_dimension(m: int, n: int, rank: int) -> float:
    """`sparse_dimension` for the nuclear norm and an `m`×`n` matrix, as its sides grow."""
    k = checks.integer(rank, "rank", high=min(checks.integer(m, "m"), checks.integer(n, "n")))
    short, long = min(m, n) - k, max(max(m, n) - k, 1)
    values, weights = _marchenko_pastur(short / long)
    singular = np.sqrt(long * values)
    return k * (m + n - k) + _least(
        lambda t: k * t * t + short * weights @ np.maximum(singular - t, 0) ** 2, singular.max()
    )


def low_rank_bound(m: int, n: int, rank: int) -> int:
    """3k(m + n − k) + 1 Gaussian measurements suffice at rank k (Chandrasekaran et al., 2012)."""
    k = checks.integer(rank, "rank", high=min(checks.integer(m, "m"), checks.integer(n, "n")))
    return int(3 * k * (m + n - k) + 1)


def edge_power(n: int, p: int, rho: float, level: float) -> float:
    """The chance that Fisher's z test finds a partial correlation `rho` among `p` variables."""
    freedom = checks.integer(n, "n", checks.integer(p, "p") + 2) - p - 1
    signal = np.sqrt(freedom) * np.arctanh(checks.number(rho, "rho", -1 + 1e-15, 1 - 1e-15))
    cut = special.ndtri(checks.number(level, "level", high=1.0) / 2)
    return float(special.ndtr(cut + signal) + special.ndtr(cut - signal))


def least_squares_risk(n: int, p: int, sigma: float = 1.0) -> float:
    """E‖x̂ − x‖² = σ²p/(n − p − 1), for a standard Gaussian design."""
    return (
        checks.number(sigma, "sigma") ** 2
        * p
        / (checks.integer(n, "n", checks.integer(p, "p") + 2) - p - 1)
    )


def descent_error(n: int, p: int, sigma: float, step: float, iterations: Any) -> Any:
    """The limit of ‖iterate − x‖ for gradient descent from zero on that problem, with ‖x‖ = 1.

    Its square is an optimisation error that dies away, plus a statistical one that builds up.
    """
    values, weights = _marchenko_pastur(checks.integer(p, "p") / checks.integer(n, "n", p))
    left = np.power(1 - checks.number(step, "step") * values, np.asarray(iterations)[..., None])
    return np.sqrt(
        (left**2 + checks.number(sigma, "sigma") ** 2 * p / n * (1 - left) ** 2 / values) @ weights
    )


def markov_bound(mean: Any, t: Any) -> Any:
    """P(X ≥ t) ≤ mean/t, for X ≥ 0. Like the bounds below, it is capped at 1."""
    return np.minimum(np.divide(mean, t), 1.0)


def chebyshev_bound(variance: Any, n: Any, t: Any) -> Any:
    """A mean of `n` values is `t` from its expectation with chance at most variance/(n·t²)."""
    return markov_bound(np.divide(variance, n), np.square(t))


def hoeffding_bound(n: Any, t: Any, width: float = 1.0) -> Any:
    """2·exp(−2nt²/width²), for values in a range of this width; for a Gaussian's, use 2σ."""
    return np.minimum(2 * np.exp(-2 * np.multiply(n, np.square(t)) / width**2), 1.0)


def hoeffding_margin(n: Any, confidence: float = 0.95) -> Any:
    """How far an error rate on `n` test points may be from the risk."""
    return np.sqrt(
        np.log(2 / (1 - checks.number(confidence, "confidence", high=1 - 1e-15)))
        / np.multiply(2, n)
    )


def covariance_bound(n: Any, t: Any, kappa: float = 1.0, c: float = 1.0) -> Any:
    """P(|Σ̂ᵢⱼ − Σᵢⱼ| > t), for variances up to `kappa` and sub-Gaussian parameter `c`.

    Ravikumar et al. (2011) prove it for t below 8κ(1 + 4c²); a larger t gets the bound there.
    """
    return np.minimum(
        4
        * np.exp(
            -np.multiply(n, np.minimum(np.divide(t, 8 * kappa * (1 + 4 * c * c)), 1) ** 2) / 2
        ),
        1.0,
    )
