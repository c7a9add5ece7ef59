"""Plain NumPy and SciPy versions of what fastsolve computes. They share no code with it."""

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


def graphical_objective(S: np.ndarray, precision: np.ndarray, penalties: np.ndarray) -> float:
    """inf unless the precision is positive definite. `penalties` is a matrix."""
    try:
        log_det = 2 * np.log(np.linalg.cholesky(precision).diagonal()).sum()
    except np.linalg.LinAlgError:
        return np.inf
    nonzero = precision != 0
    return float((S * precision).sum() - log_det + penalties[nonzero] @ np.abs(precision[nonzero]))


def graphical_lower_bound(S: np.ndarray, covariance: np.ndarray, penalties: np.ndarray) -> float:
    """The dual objective at `covariance`, clipped to be feasible: no optimum is below it."""
    feasible = np.clip(covariance, S - penalties, S + penalties)
    return float(2 * np.log(np.linalg.cholesky(feasible).diagonal()).sum() + len(S))


def graphical_lasso(S: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The precision, by L-BFGS-B on the dual. For a small, positive definite S."""
    rows, columns = np.triu_indices(len(S))

    def covariance(offsets: np.ndarray) -> np.ndarray:
        W = S.copy()
        W[rows, columns] = W[columns, rows] = S[rows, columns] + offsets
        return W

    def value_and_gradient(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        # Below a floor the logarithm goes on as a line, so that the search can cross zero.
        values, vectors = np.linalg.eigh(covariance(offsets))
        floored = np.maximum(values, 1e-4)
        slope = (vectors / floored @ vectors.T)[rows, columns] * (2 - (rows == columns))
        return -(np.log(floored) + values / floored - 1).sum(), -slope

    limits, options = penalties[rows, columns], {"ftol": 0, "gtol": 1e-12, "maxiter": 10_000}
    found = optimize.minimize(
        value_and_gradient,
        np.zeros(rows.size),
        jac=True,
        bounds=optimize.Bounds(-limits, limits),
        method="L-BFGS-B",
        options=options,
    )
    return np.linalg.inv(covariance(found.x))
