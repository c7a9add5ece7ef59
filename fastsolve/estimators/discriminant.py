"""Fisher's linear discriminant, trained on data."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks
from fastsolve.inputs.tables import Names
from fastsolve.linalg.gram import ROUNDING, gram_root
from fastsolve.solvers.graphical.covariance import check_symmetric
from fastsolve.theory import universal_threshold

# Along a direction with no variance within the classes, they are infinitely many standard
# deviations apart. This many outweighs every other direction, yet leaves the scores the digits to
# tell apart the classes that coincide along it.
_CERTAIN_DISTANCE = 1e3


class _Classes(NamedTuple):
    """The training rows, as their classes' means and what those leave."""

    means: Floats
    residuals: Floats
    variances: Floats  # of each column, within the classes
    freedom: int


def _summarise(X: Floats, codes: Ints, counts: Ints) -> _Classes:
    n = len(X)
    # Measured from one of its own rows, a class that is constant has residuals of exactly zero.
    origins = X[np.unique(codes, return_index=True)[1]]
    residuals = X - origins[codes]
    shifts = sparse.csc_array((1 / counts[codes], codes, np.arange(n + 1))) @ residuals
    residuals -= shifts[codes]
    means = origins + shifts
    freedom = n - counts.size
    variances = np.einsum("ij,ij->j", residuals, residuals) / max(freedom, 1)
    only_rounding = np.sqrt(variances) <= ROUNDING * np.abs(means).max(axis=0)
    residuals[:, only_rounding] = 0.0
    variances[only_rounding] = 0.0
    return _Classes(means, residuals, variances, freedom)


def _factor(covariance: Floats) -> tuple[Floats, Ints, Ints]:
    """The Cholesky rows of all variables, the independent ones, and those that these determine."""
    root, order, _ = gram_root(covariance.copy())
    rank = root.shape[1] if root.any() else 0
    return root[:, :rank], order[:rank], order[rank:]


def _solve(root: Floats, independent: Ints, right: Floats) -> Floats:
    """covariance⁻¹·right on the independent variables, and zero on the others."""
    solved = np.zeros(right.shape)
    factor = root[independent], True
    solved[independent] = linalg.cho_solve(factor, right[independent], check_finite=False)
    return solved


def _separating_precisions(centres: Floats, noise: Floats) -> Floats:
    """The inverse variance to assume along directions that have none: 0 unless classes differ.

    `centres` has the class means along each direction, and a difference up to `noise` is none.
    """
    gaps = np.diff(np.sort(centres, axis=0), axis=0)
    smallest_gap = np.where(gaps > noise, gaps, np.inf).min(axis=0)
    return np.asarray((_CERTAIN_DISTANCE / smallest_gap) ** 2)


def _diagonal_rule(classes: _Classes, variances: Floats, offsets: Floats) -> Floats:
    noise = ROUNDING * np.abs(classes.means).max(axis=0)
    precisions = _separating_precisions(classes.means, noise)
    np.divide(1.0, variances, out=precisions, where=variances > 0)
    return offsets * precisions


def _pooled_rule(classes: _Classes, covariance: Floats, offsets: Floats) -> Floats:
    root, independent, dependent = _factor(covariance)
    coef = _solve(root, independent, offsets.T).T
    if not dependent.size:
        return coef
    # A dependent variable less its regression on the others has no variance within the classes.
    directions = -_solve(root, independent, covariance[:, dependent])
    directions[dependent, np.arange(dependent.size)] = 1.0
    rounding = ROUNDING * np.abs(classes.means).max(axis=0) @ np.abs(directions)
    spread = np.ptp(classes.residuals @ directions, axis=0)
    precisions = _separating_precisions(classes.means @ directions, rounding + spread)
    return np.asarray(coef + (offsets @ directions * precisions) @ directions.T)


def _estimated_rule(classes: _Classes, kind: str, shrinkage: float, offsets: Floats) -> Floats:
    """Σ⁻¹ times each class's offset, for the shrunk "pooled" or "diagonal" estimate Σ."""
    residuals = classes.residuals
    n, d = residuals.shape
    ridge = shrinkage * classes.variances.mean()
    if kind == "pooled" and d > classes.freedom and not shrinkage:
        raise ValueError(
            f"the pooled covariance has no inverse when the features ({d}) outnumber the rows less "
            f'the classes ({classes.freedom}); set shrinkage above 0, or use covariance="diagonal"'
        )
    if kind == "diagonal" or not classes.variances.any():
        return _diagonal_rule(classes, (1 - shrinkage) * classes.variances + ridge, offsets)
    weight = (1 - shrinkage) / classes.freedom
    if d <= n or not ridge:
        covariance = weight * (residuals.T @ residuals) + ridge * np.eye(d)
        return _pooled_rule(classes, covariance, offsets)
    # Woodbury's identity, which needs only an n × n system.
    root, independent, _ = _factor(weight * (residuals @ residuals.T) + ridge * np.eye(n))
    inner = _solve(root, independent, residuals @ offsets.T)
    return np.asarray(offsets - weight * inner.T @ residuals) / ridge


def _thresholded(means: Floats, threshold: Any, variances: Floats, counts: Ints) -> Floats:
    if threshold is None:
        return means
    if not isinstance(threshold, str):
        return np.where(np.abs(means) <= checks.number(threshold, "threshold"), 0.0, means)
    if threshold != "auto":
        raise ValueError(f'threshold must be None, a number or "auto", not {threshold!r}')
    deviations = [universal_threshold(means.shape[1], int(count)) for count in counts]
    return np.where(np.abs(means) <= np.outer(deviations, np.sqrt(variances)), 0.0, means)


def discriminant(
    X: Floats,
    codes: Ints,
    covariance: Any,
    shrinkage: Any,
    threshold: Any,
    priors: Any,
    names: Names = None,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each class's mean, prior, and the coefficients and intercept of its score.

    `names` are the column labels of X.
    """
    d = X.shape[1]
    counts = np.bincount(codes)
    shrinkage = checks.number(shrinkage, "shrinkage", high=1.0)
    shares = counts if priors is None else checks.vector(priors, "priors", counts.size, "class")
    if not (np.isfinite(shares) & (shares > 0)).all():
        raise ValueError("priors must be positive and finite")
    classes = _summarise(X, codes, counts)

    if not isinstance(covariance, str):
        kind = "matrix"
        covariance = check_symmetric(covariance, "covariance", names, "X")
        if len(covariance) != d or linalg.lapack.dpotrf(covariance)[1]:
            raise ValueError(f"covariance must be positive definite, with shape {(d, d)}")
        variances = covariance.diagonal()
    else:
        kind = checks.choice(covariance, "covariance", ("pooled", "diagonal", "known"))
        if kind != "known" and classes.freedom < 1:
            raise ValueError("estimating a covariance needs more samples than classes")
        variances = np.ones(d) if kind == "known" else classes.variances

    means = _thresholded(classes.means, threshold, variances, counts)
    centre = means.mean(axis=0)  # scores are taken about it, so that large means do not cancel
    offsets = means - centre
    if kind == "known":
        coef = offsets
    elif kind == "matrix":
        root, independent, _ = _factor(covariance)
        coef = _solve(root, independent, offsets.T).T
    else:
        coef = _estimated_rule(classes, kind, shrinkage, offsets)
    shares = shares / shares.sum()
    return means, shares, coef, np.log(shares) - np.einsum("kj,kj->k", coef, centre + offsets / 2)
