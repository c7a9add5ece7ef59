"""Closed forms and limits to set beside the simulations. `gamma` may be an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fastsolve.arrays import Floats
from fastsolve.inputs import checks

_NODES = 400  # of the midpoint rule for the Marchenko–Pastur law
_LARGEST_THRESHOLD = 12.0  # in standard deviations; the normal tail beyond it is negligible
_BELOW_ONE = 1 - 1e-15


def _separation(gamma: Any) -> Floats:
    values = checks.non_negative(checks.real_array(gamma, "gamma"), "gamma")
    checks.require_finite(values, "gamma")
    return values


def _check_sparsity(d: int, s: int) -> tuple[int, int]:
    d = checks.integer(d, "d")
    return d, checks.integer(s, "s", high=d)


def _check_rank(m: int, n: int, rank: int) -> int:
    shorter_side = min(checks.integer(m, "m"), checks.integer(n, "n"))
    return checks.integer(rank, "rank", high=shorter_side)


def _residual_freedom(n: int, p: int) -> int:
    """n − p − 1, which has to be positive."""
    p = checks.integer(p, "p")
    return checks.integer(n, "n", p + 2) - p - 1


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
    d = checks.integer(d, "d")
    n0 = checks.integer(n0, "n0")
    n1 = checks.integer(n1, "n1")
    checks.choice(covariance, "covariance", ("known", "pooled", "diagonal"))
    k_squared = 1 - d / (n0 + n1) if covariance == "pooled" else 1.0
    if k_squared <= 0:
        raise ValueError("the pooled limit needs d below n0 + n1")
    signal = _separation(gamma) ** 2
    bias = d / n1 - d / n0
    scale = np.sqrt(k_squared / (signal + d / n0 + d / n1)) / 2
    return (special.ndtr(-scale * (signal + bias)) + special.ndtr(-scale * (signal - bias))) / 2


def universal_threshold(d: int, n: int) -> float:
    """√(2·ln d/n): about the largest of `d` sample means of `n` standard normal values."""
    return float(np.sqrt(2 * np.log(checks.integer(d, "d")) / checks.integer(n, "n")))


def likelihood_ratio_errors(gamma: float, threshold: Any, n: int = 1) -> tuple[Any, Any]:
    """The false positive and false negative probabilities, Φ(−g/2 ∓ ln T/g) with g = γ√n.

    The threshold T = P₀/P₁ is the MAP rule.
    """
    g = checks.number(gamma, "gamma", 1e-300) * np.sqrt(checks.integer(n, "n"))
    thresholds = checks.non_negative(checks.real_array(threshold, "threshold"), "threshold")
    with np.errstate(divide="ignore"):
        shift = np.log(thresholds) / g
    return special.ndtr(-g / 2 - shift), special.ndtr(-g / 2 + shift)


def _least(function: Callable[[float], float], high: float) -> float:
    """The minimum of a convex `function` from 0 to `high`."""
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
    d, s = _check_sparsity(d, s)

    def squared_distance(t: float) -> float:
        """The mean, from a Gaussian vector to t times the subdifferential of the L1 norm."""
        tail = (1 + t * t) * special.ndtr(-t) - t * np.exp(-t * t / 2) / np.sqrt(2 * np.pi)
        return float(s * (1 + t * t) + 2 * (d - s) * tail)

    return _least(squared_distance, _LARGEST_THRESHOLD)


def sparse_bound(d: int, s: int) -> float:
    """2s·ln(d/s) + 7s/5 + 1 measurements suffice (Chandrasekaran et al., 2012)."""
    d, s = _check_sparsity(d, s)
    return float(2 * s * np.log(d / s) + 7 * s / 5 + 1)


def _marchenko_pastur(ratio: float) -> tuple[Floats, Floats]:
    """Nodes and weights for the eigenvalues of XᵀX/n, for X of n rows and ratio·n ≤ n columns."""
    angles = np.pi * (np.arange(_NODES) + 0.5) / _NODES
    values = 1 + ratio + 2 * np.sqrt(ratio) * np.cos(angles)
    weights = np.sin(angles) ** 2 / values
    return values, weights / weights.sum()


def low_rank_dimension(m: int, n: int, rank: int) -> float:
    """`sparse_dimension` for the nuclear norm and an `m`×`n` matrix, as its sides grow."""
    k = _check_rank(m, n, rank)
    # These are the sides of the block that is orthogonal to the matrix's rows and columns.
    short = min(m, n) - k
    long = max(max(m, n) - k, 1)
    eigenvalues, weights = _marchenko_pastur(short / long)
    singular_values = np.sqrt(long * eigenvalues)

    def squared_distance(t: float) -> float:
        return float(k * t * t + short * weights @ np.maximum(singular_values - t, 0) ** 2)

    return k * (m + n - k) + _least(squared_distance, singular_values.max())


def low_rank_bound(m: int, n: int, rank: int) -> int:
    """3k(m + n − k) + 1 Gaussian measurements suffice at rank k (Chandrasekaran et al., 2012)."""
    k = _check_rank(m, n, rank)
    return int(3 * k * (m + n - k) + 1)


def edge_power(n: int, p: int, rho: float, level: float) -> float:
    """The chance that Fisher's z test finds a partial correlation `rho` among `p` variables."""
    freedom = _residual_freedom(n, p)
    rho = checks.number(rho, "rho", -_BELOW_ONE, _BELOW_ONE)
    signal = np.sqrt(freedom) * np.arctanh(rho)
    critical = special.ndtri(checks.number(level, "level", high=1.0) / 2)
    return float(special.ndtr(critical + signal) + special.ndtr(critical - signal))


def least_squares_risk(n: int, p: int, sigma: float = 1.0) -> float:
    """E‖x̂ − x‖² = σ²p/(n − p − 1), for a standard Gaussian design."""
    return checks.number(sigma, "sigma") ** 2 * p / _residual_freedom(n, p)


def descent_error(n: int, p: int, sigma: float, step: float, iterations: Any) -> Any:
    """The limit of ‖iterate − x‖ for gradient descent from zero on that problem, with ‖x‖ = 1.

    Its square is an optimisation error that dies away, plus a statistical one that builds up.
    """
    p = checks.integer(p, "p")
    n = checks.integer(n, "n", p)
    step = checks.number(step, "step")
    sigma = checks.number(sigma, "sigma")
    eigenvalues, weights = _marchenko_pastur(p / n)
    unfitted = np.power(1 - step * eigenvalues, np.asarray(iterations)[..., None])
    statistical = sigma**2 * p / n * (1 - unfitted) ** 2 / eigenvalues
    return np.sqrt((unfitted**2 + statistical) @ weights)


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
    failure = 1 - checks.number(confidence, "confidence", high=_BELOW_ONE)
    return np.sqrt(np.log(2 / failure) / np.multiply(2, n))


def covariance_bound(n: Any, t: Any, kappa: float = 1.0, c: float = 1.0) -> Any:
    """P(|Σ̂ᵢⱼ − Σᵢⱼ| > t), for variances up to `kappa` and sub-Gaussian parameter `c`.

    Ravikumar et al. (2011) prove it for t below 8κ(1 + 4c²); a larger t gets the bound there.
    """
    largest_t = 8 * kappa * (1 + 4 * c * c)
    share = np.minimum(np.divide(t, largest_t), 1)
    return np.minimum(4 * np.exp(-np.multiply(n, share**2) / 2), 1.0)
