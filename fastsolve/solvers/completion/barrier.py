"""An interior-point method for the small problems on which descent stalls.

It minimises ‖X‖∗ + ‖X‖²/2tau + ‖observed(X − M)‖²/2alpha, where alpha = 0 makes the entries
constraints. Descent crawls when the solution's singular values span many decades, or the optimum is
nearly degenerate. Newton's method minds neither, but a step costs a dense QR decomposition.

The logarithmic barrier of the nuclear norm's semidefinite form replaces each singular value s by
ρ − mu·log(mu + ρ), with ρ = √(mu² + s²). Its minimum is followed as mu goes to zero (Boyd and
Vandenberghe, Convex Optimization, chapter 11).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastsolve.arrays import Floats, StopFlag
from fastsolve.parallel import one_blas_thread
from fastsolve.solvers.completion.limits import UNLIMITED
from fastsolve.solvers.completion.sampling import Sampling
from fastsolve.solvers.completion.spectrum import Factors

# The problems that count as small.
_MOST_CELLS = 10_000
_LONGEST_SIDE = 1000  # a step holds a square matrix of this side
_MOST_WORK = 2e9  # cells times the square of the entries, which is what a step costs

# The method's cost in iterations of descent, tuned on the benchmark workloads.
_FIXED_COST = 1500
_WORK_PER_ITERATION = 10  # in cells times entries
_MOST_PATIENCE = 90_000  # which leaves room under the default max_iter

_MOST_STEPS = 200
_CENTRED = 0.1  # the Newton decrement at which mu is lowered
_MU_DIVISOR = 10
_LAST_MU = 1e-12  # relative to ‖X‖₂


class Solution(NamedTuple):
    X: Factors  # the singular values that belong at zero are of the order of mu
    multiplier: Floats  # as entries of the sampling
    mu: float
    steps: int


def patience(sampling: Sampling) -> int:
    """The iterations of descent that cost about as much as this method; huge if it is too dear."""
    cells = sampling.m * sampling.n
    entries = sampling.filled * cells
    if cells > _MOST_CELLS or sampling.n > _LONGEST_SIDE or cells * entries**2 > _MOST_WORK:
        return UNLIMITED
    return min(_FIXED_COST + int(cells * entries / _WORK_PER_ITERATION), _MOST_PATIENCE)


class _Derivatives:
    """Those of the barrier and the ridge, in the singular bases of X.

    There the gradient is diagonal. So is the Hessian, on the symmetric and skew parts of the square
    block, and on the columns beyond it.
    """

    def __init__(self, s: Floats, mu: float, ridge: float) -> None:
        s = np.maximum(s, 1e-20 * mu)
        scales = mu + np.hypot(mu, s)
        slopes = s / scales
        self.gradient = slopes + ridge * s
        self._symmetric = (2 * mu / (np.outer(scales, scales) + np.outer(s, s)) + ridge) ** -0.5
        self._skew = (np.add.outer(slopes, slopes) / np.add.outer(s, s) + ridge) ** -0.5
        self._beyond = (1 / scales[:, None] + ridge) ** -0.5

    def whiten(self, Z: Floats) -> Floats:
        """Multiply a matrix, or each of a stack of them, by the Hessian's inverse square root."""
        m = self.gradient.size
        square = Z[..., :m]
        mirrored = square.swapaxes(-1, -2)
        parts = self._symmetric * (square + mirrored) + self._skew * (square - mirrored)
        return np.concatenate([parts / 2, self._beyond * Z[..., m:]], axis=-1)


def _least_norm(equations: Floats, alpha: float, target: Floats) -> tuple[Floats, Floats]:
    """The y that solves (EEᵀ + alpha·I)y = target, and Eᵀy.

    The normal equations would have a condition number of 1/mu², so this uses QR.
    """
    stacked = equations.T
    if alpha:
        stacked = np.vstack([stacked, math.sqrt(alpha) * np.eye(target.size)])
    reflectors, upper = linalg.qr(stacked, mode="raw", check_finite=False)
    half = linalg.solve_triangular(upper, target, trans="T", check_finite=False)
    y = linalg.solve_triangular(upper, half, check_finite=False)
    padded = np.pad(half, (0, len(stacked) - half.size))[:, None]
    shortest = linalg.lapack.dormqr("L", "N", *reflectors, padded, lwork=1)[0]
    return y, shortest[: equations.shape[1], 0]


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
        """The step in X, the next multiplier, and the Newton decrement."""
        m, n = X.shape
        U, s, Vt = np.linalg.svd(X)
        derivatives = _Derivatives(s, mu, ridge=1 / self.tau)
        left = U[self.rows]
        right = Vt.T[self.columns]
        equations = derivatives.whiten(left[:, :, None] * right[:, None, :]).reshape(-1, m * n)
        # The Lagrangian's gradient is small, so solving for a correction loses no digits.
        gradient = np.eye(m, n) * derivatives.gradient[:, None] - left.T * multiplier @ right
        gradient = derivatives.whiten(gradient).ravel()
        shortfall = self.misfit(X) - self.alpha * multiplier + equations @ gradient
        change, correction = _least_norm(equations, self.alpha, shortfall)

        whitened = correction - gradient
        step = U @ derivatives.whiten(whitened.reshape(m, n)) @ Vt
        decrease = float(whitened @ whitened)
        if self.alpha:
            decrease += float(np.square(step[self.rows, self.columns]).sum()) / self.alpha
        else:
            step[self.rows, self.columns] = 0.0
        return step, multiplier + change, math.sqrt(decrease / mu)

    def step_length(self, X: Floats, step: Floats, mu: float, decrement: float) -> float:
        """Backtrack as far as the damped step, which is safe by self-concordance but short."""
        damped = 1 / (1 + decrement)
        before = self.value(X, mu)
        length = 1.0
        while length > damped and self.value(X + length * step, mu) > before:
            length = max(length / 2, damped)
        return length


@one_blas_thread()  # NumPy's and SciPy's pools would fight over these alternating small calls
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
        step, multiplier, decrement = barrier.newton(X, multiplier, mu)
        if decrement > _CENTRED:
            X = X + barrier.step_length(X, step, mu, decrement) * step
            continue
        X = X + step
        if mu <= last_mu:
            break
        mu /= _MU_DIVISOR
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    entries = np.zeros(sampling.values.size)
    entries[barrier.places] = multiplier
    return Solution(Factors(U, s, Vt.T), entries, mu, steps)
