"""An interior-point method for the small problems on which descent stalls.

It minimises ‖X‖∗ + ‖X‖²/2tau + ‖observed(X − M)‖²/2alpha, where alpha = 0 makes the entries
constraints. Descent crawls when the solution's singular values span many decades, or the optimum is
nearly degenerate. Newton's method minds neither, but a step costs a dense QR decomposition.

The logarithmic barrier of the nuclear norm's semidefinite form replaces each singular value s by
ρ − mu·log(mu + ρ), with ρ = √(mu² + s²). Its minimum is followed as mu goes to zero.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastsolve.arrays import Floats, StopFlag
from fastsolve.solvers.completion.observed import Sampling

_MOST_CELLS = 10_000
_LONGEST_SIDE = 1000  # a step holds a square matrix of this side
_MOST_WORK = 2e9  # cells times the square of the entries, which is what a step costs
_MOST_STEPS = 200
_CENTRED = 0.1  # the Newton decrement at which mu is lowered
_LAST_MU = 1e-12  # relative to ‖X‖₂


class Solution(NamedTuple):
    U: Floats
    s: Floats  # those that belong at zero are of the order of mu
    V: Floats
    multiplier: Floats  # as entries of the sampling
    mu: float
    steps: int


def patience(sampling: Sampling) -> int:
    """The iterations of descent that cost about as much as this method; huge if it is too dear."""
    cells = sampling.m * sampling.n
    entries = sampling.filled * cells
    if cells > _MOST_CELLS or sampling.n > _LONGEST_SIDE or cells * entries**2 > _MOST_WORK:
        return 2**62
    return min(
        1500 + int(cells * entries / 10), 90_000
    )  # which the default max_iter leaves room for


class _Barrier:
    def __init__(self, sampling: Sampling, alpha: float, tau: float) -> None:
        self.places, self.rows, self.columns = sampling.positions()
        self.values = sampling.values[self.places]
        self.alpha = alpha
        self.tau = tau

    def misfit(self, X: Floats) -> Floats:
        return np.asarray(self.values - X[self.rows, self.columns])

    def value(self, X: Floats, mu: float) -> float:
        s = np.linalg.svd(X, compute_uv=False)
        rho = np.hypot(mu, s)
        loss = np.square(self.misfit(X)).sum() / (2 * self.alpha) if self.alpha else 0.0
        return float((rho - mu * np.log(mu + rho)).sum() + s @ s / (2 * self.tau) + loss)

    def newton(self, X: Floats, multiplier: Floats, mu: float) -> tuple[Floats, Floats, float]:
        """The step in X, the next multiplier, and the squared Newton decrement."""
        m, n = X.shape
        U, s, Vt = np.linalg.svd(X)
        s = np.maximum(s, 1e-20 * mu)
        scales = mu + np.hypot(mu, s)
        slopes = s / scales

        # In the singular bases the Hessian is diagonal, on the symmetric and skew parts of the
        # square block and on the columns beyond it.
        ridge = 1 / self.tau
        symmetric = (2 * mu / (np.outer(scales, scales) + np.outer(s, s)) + ridge) ** -0.5
        skew = (np.add.outer(slopes, slopes) / np.add.outer(s, s) + ridge) ** -0.5
        beyond = (1 / scales[:, None] + ridge) ** -0.5

        def whiten(Z: Floats) -> Floats:
            """Multiply by the Hessian's inverse square root."""
            square = Z[..., :m]
            mirrored = square.swapaxes(-1, -2)
            parts = symmetric * (square + mirrored) + skew * (square - mirrored)
            return np.concatenate([parts / 2, beyond * Z[..., m:]], axis=-1)

        left, right = U[self.rows], Vt.T[self.columns]
        equations = whiten(left[:, :, None] * right[:, None, :]).reshape(-1, m * n)
        # The Lagrangian's gradient is small, so solving for a correction loses no digits.
        gradient = np.eye(m, n) * (slopes + ridge * s)[:, None] - left.T * multiplier @ right
        gradient = whiten(gradient).ravel()
        shortfall = self.misfit(X) - self.alpha * multiplier + equations @ gradient
        # The normal equations would have a condition number of 1/mu², so use QR.
        stacked = equations.T
        if self.alpha:
            stacked = np.vstack([stacked, math.sqrt(self.alpha) * np.eye(multiplier.size)])
        reflectors, upper = linalg.qr(stacked, mode="raw", check_finite=False)
        half = linalg.solve_triangular(upper, shortfall, trans="T", check_finite=False)
        change = linalg.solve_triangular(upper, half, check_finite=False)
        padded = np.pad(half, (0, len(stacked) - half.size))[:, None]
        shortest = linalg.lapack.dormqr("L", "N", *reflectors, padded, lwork=1)[0]
        whitened = shortest[: m * n, 0] - gradient
        step = U @ whiten(whitened.reshape(m, n)) @ Vt
        decrease = float(whitened @ whitened)
        if self.alpha:
            decrease += float(np.square(step[self.rows, self.columns]).sum()) / self.alpha
        else:
            step[self.rows, self.columns] = 0.0
        return step, multiplier + change, decrease / mu


def follow_central_path(
    sampling: Sampling, alpha: float, tau: float, max_steps: int, stop: StopFlag
) -> Solution:
    """The result carries no certificate: the caller has to measure it."""
    barrier = _Barrier(sampling, alpha, tau)
    X = np.zeros((sampling.m, sampling.n))
    X[barrier.rows, barrier.columns] = barrier.values
    multiplier = np.zeros(barrier.values.size)
    mu = float(np.linalg.norm(X, 2))
    last_mu = _LAST_MU * mu
    steps = 0
    while steps < min(max_steps, _MOST_STEPS) and not stop[0]:
        steps += 1
        step, multiplier, squared_decrement = barrier.newton(X, multiplier, mu)
        # The barrier is self-concordant, so the damped step is safe, though often short.
        damped = 1 / (1 + math.sqrt(squared_decrement))
        length = 1.0
        if squared_decrement > _CENTRED**2:
            before = barrier.value(X, mu)
            while length > damped and barrier.value(X + length * step, mu) > before:
                length = max(length / 2, damped)
        X = X + length * step
        if squared_decrement <= _CENTRED**2:
            if mu <= last_mu:
                break
            mu /= 10
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    entries = np.zeros(sampling.values.size)
    entries[barrier.places] = multiplier
    return Solution(U, s, Vt.T, entries, mu, steps)
