"""Fisher's linear discriminant, trained on data."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from fastsolve import checks
from fastsolve.arrays import Floats, Ints
from fastsolve.kernels.gram import gram_root
from fastsolve.solvers.covariance import check_covariance
from fastsolve.theory import universal_threshold


def _solve(covariance: Floats, right: Floats) -> Floats:
    """covariance⁻¹·right, leaving out any variables that the others determine."""
    root, order, _ = gram_root(covariance.copy())
    kept, solved = order[: root.shape[1]], np.zeros(right.shape)
    if root.any():
        solved[kept] = linalg.cho_solve((root[kept], True), right[kept], check_finite=False)
    return solved


def _directions(
    centred: Floats, freedom: int, covariance: str, shrinkage: float, means: Floats
) -> Floats:
    (n, d), variances = centred.shape, np.einsum("ij,ij->j", centred, centred) / freedom
    ridge, weight = shrinkage * variances.mean(), (1 - shrinkage) / freedom
    if covariance == "diagonal":
        diagonal = (1 - shrinkage) * variances + ridge
        return means / np.where(diagonal > 0, diagonal, np.inf)
    if d > freedom and not shrinkage:
        raise ValueError(
            f"the pooled covariance has no inverse when the features ({d}) outnumber the rows less "
            f'the classes ({freedom}); set shrinkage above 0, or use covariance="diagonal"'
        )
    if d <= n or not ridge:
        return _solve(weight * (centred.T @ centred) + ridge * np.eye(d), means.T).T
    inner = _solve(
        weight * (centred @ centred.T) + ridge * np.eye(n), centred @ means.T
    )  # Woodbury
    return np.asarray(means - weight * inner.T @ centred) / ridge


def discriminant(
    X: Floats, codes: Ints, covariance: Any, shrinkage: Any, threshold: Any, priors: Any
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each class's mean, prior, and the coefficients and intercept of its score."""
    (n, d), counts, shrinkage = (
        X.shape,
        np.bincount(codes),
        checks.number(shrinkage, "shrinkage", high=1.0),
    )
    shares = counts if priors is None else checks.vector(priors, "priors", counts.size, "class")
    if not (np.isfinite(shares) & (shares > 0)).all():
        raise ValueError("priors must be positive and finite")
    centred = X - X[0]
    means = sparse.csc_array((1 / counts[codes], codes, np.arange(n + 1))) @ centred
    centred -= means[codes]
    means += X[0]
    known = None if isinstance(covariance, str) else check_covariance(covariance)
    if (
        known is None
        and checks.choice(covariance, "covariance", ("pooled", "diagonal", "known")) != "known"
        and n <= counts.size
    ):
        raise ValueError("estimating a covariance needs more samples than classes")
    if known is not None and (len(known) != d or linalg.lapack.dpotrf(known)[1]):
        raise ValueError(f"covariance must be positive definite, with shape {(d, d)}")
    if isinstance(threshold, str):
        if threshold != "auto":
            raise ValueError(f'threshold must be None, a number or "auto", not {threshold!r}')
        variances = (
            known.diagonal()
            if known is not None
            else 1.0
            if covariance == "known"
            else (centred**2).sum(axis=0) / (n - counts.size)
        )
        means[
            np.abs(means)
            <= np.outer([universal_threshold(d, int(k)) for k in counts], np.sqrt(variances))
        ] = 0.0
    elif threshold is not None:
        means[np.abs(means) <= checks.number(threshold, "threshold")] = 0.0
    centre = means.mean(axis=0)  # scores are taken about it, so that large means do not cancel
    coef = offsets = means - centre
    if known is not None:
        coef = _solve(known, offsets.T).T
    elif covariance != "known":
        coef = _directions(centred, n - counts.size, covariance, shrinkage, offsets)
    shares = shares / shares.sum()
    return means, shares, coef, np.log(shares) - np.einsum("kj,kj->k", coef, centre + offsets / 2)
