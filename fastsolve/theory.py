"""Closed forms and limits to set beside the simulations. `gamma` may be an array."""

from typing import Any

import numpy as np
from scipy import special

from fastsolve import checks
from fastsolve.arrays import Floats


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
