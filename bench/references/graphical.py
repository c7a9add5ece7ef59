"""The graphical lasso."""

import numpy as np
from scipy import optimize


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
