"""Penalised regressions."""

from typing import Any

import numpy as np
from scipy import optimize, sparse, special


def lasso_objectives(X: Any, Y: np.ndarray, alphas: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    """The objective of each row of `coefs` with its best intercept. `Y` has a row each, or one."""
    return 0.5 * _residuals(X, Y, coefs).var(axis=1) + alphas * np.abs(coefs).sum(axis=1)


def lasso_lower_bounds(X: Any, Y: np.ndarray, alphas: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    """The dual objective at each residual, shrunk until feasible: no optimum is below it."""
    duals = _residuals(X, Y, coefs)
    duals -= duals.mean(axis=1, keepdims=True)
    gradients = np.einsum("bnp,bn->bp", X, duals) if X.ndim == 3 else (X.T @ duals.T).T
    duals /= np.maximum(1, np.abs(gradients).max(axis=1) / (duals.shape[1] * alphas))[:, None]
    return (duals * (Y - 0.5 * duals)).mean(axis=1)


def _residuals(X: Any, Y: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    return Y - (np.einsum("bnp,bp->bn", X, coefs) if X.ndim == 3 else (X @ coefs.T).T)


class ElasticNet:
    """The documented objective with all its options, for small problems."""

    def __init__(
        self,
        X: Any,
        y: Any,
        alpha: float,
        l1_ratio: float = 1.0,
        penalty_weight: Any = None,
        sample_weight: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
    ) -> None:
        self.X = np.asarray(X.toarray() if sparse.issparse(X) else X, float)
        self.y, self.fit_intercept, self.positive = np.asarray(y, float), fit_intercept, positive
        n, p = self.X.shape
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        self.weights = weights / weights.sum()
        v = np.ones(p) if penalty_weight is None else np.asarray(penalty_weight, float)
        self.excluded, v = np.isinf(v), np.where(np.isinf(v), 0.0, v)
        self.constant = np.ptp(self.X[self.weights > 0], axis=0) == 0
        deviation = np.sqrt(self.weights @ (self.X - self.weights @ self.X) ** 2)
        scale = np.where(self.constant, 1.0, deviation) if standardize else np.ones(p)
        self.l1, self.l2 = alpha * v * l1_ratio * scale, alpha * v * (1 - l1_ratio) * scale**2

    def objective(self, coef: np.ndarray, intercept: float) -> float:
        loss = self.weights @ (self.y - self.X @ coef - intercept) ** 2 / 2
        return float(loss + self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2)

    def solve(self) -> tuple[np.ndarray, float]:
        """Minimise by L-BFGS-B over the positive and negative parts of the coefficients."""
        means = self.weights @ self.X * self.fit_intercept
        mean = self.weights @ self.y * self.fit_intercept
        A = (self.X - means) * np.sqrt(self.weights)[:, None]
        b, p = (self.y - mean) * np.sqrt(self.weights), A.shape[1]
        unused = self.excluded | (self.constant & self.fit_intercept) | ~A.any(axis=0)
        norms = np.where(unused, 1.0, np.linalg.norm(A, axis=0))

        def value_and_gradient(parts: np.ndarray) -> tuple[float, np.ndarray]:
            up, down = parts[:p] / norms, parts[p:] / norms
            residual = A @ (up - down) - b
            smooth = A.T @ residual + self.l2 * (up - down)
            value = (residual @ residual + self.l2 @ (up - down) ** 2) / 2 + self.l1 @ (up + down)
            return value, np.concatenate([self.l1 + smooth, self.l1 - smooth]) / np.tile(norms, 2)

        pinned = np.concatenate([unused, unused | self.positive])
        parts = optimize.minimize(
            value_and_gradient,
            np.zeros(2 * p),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(0, np.where(pinned, 0, np.inf)),
            options={"ftol": 0, "gtol": 1e-13, "maxiter": 20_000, "maxfun": 40_000, "maxcor": 30},
        ).x
        coef = (parts[:p] - parts[p:]) / norms
        return coef, float(mean - means @ coef)


def logistic_objectives(
    X: Any, y: np.ndarray, alphas: np.ndarray, coefs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's L1 logistic objective at its best intercept, and its dual bound."""
    scores = (X @ coefs.T).T
    scores -= scores.mean(axis=1, keepdims=True)
    for _ in range(25):
        fitted = special.expit(scores)
        scores += np.clip((y - fitted).sum(1) / (fitted * (1 - fitted)).sum(1), -1, 1)[:, None]
    loss = np.logaddexp(0, (1 - 2 * y) * scores).mean(axis=1)
    duals = y - special.expit(scores)
    duals /= np.maximum(1, np.abs(X.T @ duals.T).max(axis=0) / (len(y) * alphas))[:, None]
    entropy = special.entr(np.abs(duals)) + special.entr(1 - np.abs(duals))
    return loss + alphas * np.abs(coefs).sum(axis=1), entropy.mean(axis=1)


class LogisticNet(ElasticNet):
    """`ElasticNet` with the log-loss, for labels of 0 and 1."""

    def objective(self, coef: np.ndarray, intercept: float) -> float:
        loss = self.weights @ np.logaddexp(0, (1 - 2 * self.y) * (self.X @ coef + intercept))
        return float(loss + self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2)

    def solve(self) -> tuple[np.ndarray, float]:
        means = self.weights @ self.X * self.fit_intercept
        A, p = self.X - means, self.X.shape[1]
        unused = self.excluded | (self.constant & self.fit_intercept) | ~A.any(axis=0)
        norms = np.where(unused, 1.0, np.sqrt(self.weights @ A**2) + 1e-300)

        def value_and_gradient(parts: np.ndarray) -> tuple[float, np.ndarray]:
            up, down, level = parts[:p] / norms, parts[p:-1] / norms, parts[-1]
            coef, scores = up - down, A @ (up - down) + level
            residual = self.weights * (special.expit(scores) - self.y)
            smooth = A.T @ residual + self.l2 * coef
            value = self.weights @ np.logaddexp(0, (1 - 2 * self.y) * scores)
            value += self.l1 @ (up + down) + self.l2 @ coef**2 / 2
            return value, np.r_[
                (self.l1 + smooth) / norms, (self.l1 - smooth) / norms, residual.sum()
            ]

        upper = np.where(np.r_[unused, unused | self.positive, not self.fit_intercept], 0, np.inf)
        parts = optimize.minimize(
            value_and_gradient,
            np.zeros(2 * p + 1),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(np.r_[np.zeros(2 * p), -upper[-1]], upper),
            options={"ftol": 0, "gtol": 1e-13, "maxiter": 20_000, "maxfun": 40_000, "maxcor": 30},
        ).x
        coef = (parts[:p] - parts[p:-1]) / norms
        return coef, float(parts[-1] - means @ coef)


def basis_pursuit(A: Any, y: np.ndarray) -> np.ndarray:
    """min ‖x‖₁ with Ax = y, as a linear programme."""
    A, p = sparse.csc_array(A), A.shape[1]
    parts = optimize.linprog(np.ones(2 * p), A_eq=sparse.hstack([A, -A]), b_eq=y).x
    return parts[:p] - parts[p:]
