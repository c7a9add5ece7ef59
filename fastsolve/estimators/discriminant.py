"""Linear discriminant analysis, trained on data (Fisher, 1936).

With class means μₖ, priors πₖ and a common covariance Σ, a row x goes to the class with the highest
score ln πₖ + (x − μₖ/2)ᵀΣ⁻¹μₖ. Here x and the means are measured from the mean of the means, so
that large means do not cancel. A class's `offset` is its mean so measured, and a rule is a way of
finding Σ⁻¹ times each offset.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks
from fastsolve.inputs.tables import Names
from fastsolve.linalg.gram import ROUNDING, gram_root
from fastsolve.solvers.graphical.inputs import check_symmetric
from fastsolve.theory import universal_threshold

# Along a direction with no variance within the classes, they are infinitely many standard
# deviations apart. This many outweighs every other direction, yet leaves the scores the digits to
# tell apart the classes that coincide along it.
_CERTAIN_DISTANCE = 1e3


class Discriminant(NamedTuple):
    """Each field has a row for each class, whose score is ``x @ coef + intercept``."""

    means: Floats
    priors: Floats
    coef: Floats
    intercept: Floats


class _Classes(NamedTuple):
    """The training rows, split into their classes' means and the residuals from those."""

    means: Floats
    residuals: Floats
    variances: Floats  # of each column, within the classes
    degrees_of_freedom: int


class _Factor(NamedTuple):
    """A pivoted Cholesky factor of a covariance that may be singular."""

    root: Floats  # lower triangular, of the independent variables
    independent: Ints
    dependent: Ints  # the variables that the independent ones determine


def _rounding_of(means: Floats) -> Floats:
    """For each column, a difference small enough to be the rounding error of its class means."""
    return np.asarray(ROUNDING * np.abs(means).max(axis=0))


def _summarise(X: Floats, codes: Ints, counts: Ints) -> _Classes:
    n = len(X)
    # Measured from one of its own rows, a class that is constant has residuals of exactly zero.
    _, first_rows = np.unique(codes, return_index=True)
    origins = X[first_rows]
    residuals = X - origins[codes]
    averaging = sparse.csc_array((1 / counts[codes], codes, np.arange(n + 1)))
    shifts = averaging @ residuals
    residuals -= shifts[codes]
    means = origins + shifts

    degrees_of_freedom = n - counts.size
    variances = np.einsum("ij,ij->j", residuals, residuals) / max(degrees_of_freedom, 1)
    only_rounding = np.sqrt(variances) <= _rounding_of(means)
    residuals[:, only_rounding] = 0.0
    variances[only_rounding] = 0.0
    return _Classes(
        means=means, residuals=residuals, variances=variances, degrees_of_freedom=degrees_of_freedom
    )


def _factor(covariance: Floats) -> _Factor:
    root, order, _ = gram_root(covariance.copy())
    rank = root.shape[1] if root.any() else 0
    independent = order[:rank]
    return _Factor(root=root[independent, :rank], independent=independent, dependent=order[rank:])


def _solve(factor: _Factor, right: Floats) -> Floats:
    """covariance⁻¹·right on the independent variables, and zero on the others."""
    solved = np.zeros(right.shape)
    solved[factor.independent] = linalg.cho_solve(
        (factor.root, True), right[factor.independent], check_finite=False
    )
    return solved


def _separating_precisions(centres: Floats, noise: Floats) -> Floats:
    """The inverse variance to assume along directions that have none: 0 unless classes differ.

    `centres` has the class means along each direction, and a difference up to `noise` is none.
    """
    gaps = np.diff(np.sort(centres, axis=0), axis=0)
    smallest_gap = np.where(gaps > noise, gaps, np.inf).min(axis=0)
    return np.asarray((_CERTAIN_DISTANCE / smallest_gap) ** 2)


def _diagonal_rule(classes: _Classes, variances: Floats, offsets: Floats) -> Floats:
    precisions = _separating_precisions(classes.means, _rounding_of(classes.means))
    np.divide(1.0, variances, out=precisions, where=variances > 0)
    return offsets * precisions


def _pooled_rule(classes: _Classes, covariance: Floats, offsets: Floats) -> Floats:
    factor = _factor(covariance)
    coef = _solve(factor, offsets.T).T
    dependent = factor.dependent
    if not dependent.size:
        return coef
    # A dependent variable less its regression on the others has no variance within the classes.
    directions = -_solve(factor, covariance[:, dependent])
    directions[dependent, np.arange(dependent.size)] = 1.0
    rounding = _rounding_of(classes.means) @ np.abs(directions)
    spread = np.ptp(classes.residuals @ directions, axis=0)
    precisions = _separating_precisions(classes.means @ directions, rounding + spread)
    return np.asarray(coef + (offsets @ directions * precisions) @ directions.T)


def _estimated_rule(classes: _Classes, kind: str, shrinkage: float, offsets: Floats) -> Floats:
    """Σ⁻¹ times each class's offset, for the shrunk "pooled" or "diagonal" estimate Σ."""
    residuals = classes.residuals
    n, d = residuals.shape
    ridge = shrinkage * classes.variances.mean()
    if kind == "pooled" and d > classes.degrees_of_freedom and not shrinkage:
        raise ValueError(
            f"the pooled covariance has no inverse when the features ({d}) outnumber the rows less "
            f"the classes ({classes.degrees_of_freedom}); set shrinkage above 0, or use "
            'covariance="diagonal"'
        )
    if kind == "diagonal" or not classes.variances.any():
        return _diagonal_rule(classes, (1 - shrinkage) * classes.variances + ridge, offsets)
    weight = (1 - shrinkage) / classes.degrees_of_freedom
    if d <= n or not ridge:
        covariance = weight * (residuals.T @ residuals) + ridge * np.eye(d)
        return _pooled_rule(classes, covariance, offsets)
    # With more features than rows, Woodbury's identity needs only an n × n system.
    factor = _factor(weight * (residuals @ residuals.T) + ridge * np.eye(n))
    row_weights = _solve(factor, residuals @ offsets.T)
    return np.asarray(offsets - weight * row_weights.T @ residuals) / ridge


def _thresholded(means: Floats, threshold: Any, variances: Floats, counts: Ints) -> Floats:
    """Zero the means up to `threshold`, or for "auto" up to the universal threshold."""
    if threshold is None:
        return means
    if not isinstance(threshold, str):
        return np.where(np.abs(means) <= checks.number(threshold, "threshold"), 0.0, means)
    if threshold != "auto":
        raise ValueError(f'threshold must be None, a number or "auto", not {threshold!r}')
    by_class = [universal_threshold(means.shape[1], int(count)) for count in counts]
    return np.where(np.abs(means) <= np.outer(by_class, np.sqrt(variances)), 0.0, means)


def _check_priors(priors: Any, counts: Ints) -> Floats:
    """Priors that sum to 1; by default, the classes' shares of the rows."""
    weights = counts if priors is None else checks.vector(priors, "priors", counts.size, "class")
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError("priors must be positive and finite")
    return weights / weights.sum()


def _check_matrix(covariance: Any, d: int, names: Names) -> Floats:
    matrix = check_symmetric(covariance, "covariance", names, owner="X")
    _, indefinite = linalg.lapack.dpotrf(matrix)
    if len(matrix) != d or indefinite:
        raise ValueError(f"covariance must be positive definite, with shape {(d, d)}")
    return matrix


def discriminant(
    X: Floats,
    codes: Ints,
    covariance: Any,
    shrinkage: Any,
    threshold: Any,
    priors: Any,
    names: Names = None,
) -> Discriminant:
    """Train on the rows of X, whose classes are `codes` from 0 and whose columns have `names`."""
    d = X.shape[1]
    counts = np.bincount(codes)
    shrinkage = checks.number(shrinkage, "shrinkage", high=1.0)
    priors = _check_priors(priors, counts)
    classes = _summarise(X, codes, counts)

    if isinstance(covariance, str):
        kind = checks.choice(covariance, "covariance", ("pooled", "diagonal", "known"))
        if kind != "known" and classes.degrees_of_freedom < 1:
            raise ValueError("estimating a covariance needs more samples than classes")
        variances = np.ones(d) if kind == "known" else classes.variances
    else:
        kind = "matrix"
        covariance = _check_matrix(covariance, d, names)
        variances = covariance.diagonal()

    means = _thresholded(classes.means, threshold, variances, counts)
    centre = means.mean(axis=0)
    offsets = means - centre
    if kind == "known":  # The covariance is the identity.
        coef = offsets
    elif kind == "matrix":
        coef = _solve(_factor(covariance), offsets.T).T
    else:
        coef = _estimated_rule(classes, kind, shrinkage, offsets)
    intercept = np.log(priors) - np.einsum("kj,kj->k", coef, centre + offsets / 2)
    return Discriminant(means=means, priors=priors, coef=coef, intercept=intercept)
