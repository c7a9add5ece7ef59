"""Tall problems, compressed to as many rows as they have columns.

If RᵀR is the scatter matrix of [X y], the columns of R pose the same regression. Forming it squares
the condition number, so each answer is charged for that rounding; one that cannot afford the charge
is found again from X itself.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.kernels.design import SPARSE
from fastsolve.kernels.gram import ROUNDING, gram_root
from fastsolve.kernels.lasso.path import solve_path
from fastsolve.kernels.lasso.problem import INVERSE_NORM, L1, L2, LARGEST_VALUE, Model, Problem
from fastsolve.kernels.lasso.solutions import CONVERGED, GAP, INTERCEPT, OBJECTIVE, Solutions
from fastsolve.kernels.scatter import scatter_about_origin
from fastsolve.kernels.sparse_scatter import sparse_scatter
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.solvers.regression import NOTHING, Effort, Regression, design_of, joined

_WELL_CONDITIONED = 1e-4  # the smallest pivot of R, for unit columns
_FLOPS_PER_BLOCK = 3e8  # enough to be worth a thread


def is_tall(regression: Regression, penalties: int) -> bool:
    """Whether compression may be the cheaper way to solve for so many penalties."""
    (n, p), entries = regression.matrix.shape, regression.design.values.size
    if regression.classes is not None or n < 3 * p or n * p < 50_000:
        return False
    if regression.design.layout != SPARSE:
        return True
    summing = 0.5 * entries**2 / n + 6 * (entries + 4 * n)  # rough nanoseconds
    return bool(summing + 5e5 + (60 + 0.05 * p) * p**2 < (8 + penalties) * (entries + 8 * n))


class Scatter(NamedTuple):
    """The total weight, mean and covariance of [X y] over some rows."""

    weight: float
    mean: Floats
    covariance: Floats

    def squared_errors(self, coefs: Floats, intercepts: Floats) -> Floats:
        """The mean squared error on these rows of each row of `coefs`."""
        combination = np.column_stack([coefs, np.full(len(coefs), -1.0)])
        spread = np.einsum("ij,ij->i", combination @ self.covariance, combination)
        return np.asarray(np.maximum(spread, 0.0) + (combination @ self.mean + intercepts) ** 2)


def scatter(regression: Regression, rows: Ints, stop: StopFlag) -> Scatter:
    """Summarise `rows`, whose weights are positive."""
    design, y, weights = regression.design, regression.y, regression.weights
    if design.layout == SPARSE:
        chosen = np.zeros(y.size)
        chosen[rows] = weights[rows] if weights.size else 1.0
        sums, origin = sparse_scatter(design, y, chosen, stop)
    else:
        sums, origin = scatter_about_origin(design, y, rows, weights, stop)
    with np.errstate(all="ignore"):  # `compress` deals with values that are not finite
        weight = sums[-1, -1]
        shift, covariance = sums[-1, :-1] / weight, sums[:-1, :-1] / weight
        covariance -= np.outer(shift, shift)
        return Scatter(weight, origin + shift, covariance)


def pooled(parts: Sequence[Scatter]) -> Scatter:
    """The scatter of the parts' rows together. It only adds, so nothing cancels."""
    if len(parts) == 1:
        return parts[0]
    with np.errstate(all="ignore"):
        weights = np.array([part.weight for part in parts])
        shares = weights / weights.sum()
        offsets = np.array([part.mean for part in parts]) - parts[0].mean
        shift = shares @ offsets
        offsets -= shift
        covariance = (offsets.T * shares) @ offsets
        for share, part in zip(shares, parts, strict=True):
            covariance += share * part.covariance
        return Scatter(weights.sum(), parts[0].mean + shift, covariance)


def weighted_rows(regression: Regression) -> Ints:
    weights = regression.weights
    return np.flatnonzero(weights) if weights.size else np.arange(regression.design.n_rows)


def whole_scatter(regression: Regression, workers: int, stop: StopFlag) -> Scatter:
    """The scatter of all rows, summed over blocks that do not depend on `workers`."""
    rows, p = weighted_rows(regression), regression.design.n_columns
    blocks = int(max(1, min(rows.size * (p + 30) * p / _FLOPS_PER_BLOCK, rows.size / (32 * p), 16)))
    blocks = 1 if regression.design.layout == SPARSE else 1 << blocks.bit_length() - 1
    parts = parallel_map(
        lambda block, _: scatter(regression, block, stop),
        np.array_split(rows, blocks),
        workers,
        True,
    )
    with one_blas_thread():
        return pooled(parts)


def restated(model: Model, deviations: Floats) -> Model:
    """`model` for compressed data, which is centred but has lost its standard deviations."""
    scale = np.where(deviations > 0, deviations, 1.0) if model.standardize else 1.0
    return Model(model.l1_weight * scale, model.l2_weight * scale**2, False, False, model.positive)


class Compressed(NamedTuple):
    """A small regression that stands in for a tall one."""

    regression: Regression
    problem: Problem
    mean: Floats  # that was taken out of [X y]
    well_conditioned: bool

    def solve(
        self, original: Regression, alphas: Floats, effort: Effort, stop: StopFlag
    ) -> Solutions:
        # Half the tolerance is kept back for the charge.
        found = solve_path(self.problem, alphas, effort.init, effort.tol / 2, effort.max_iter, stop)
        if stop[0]:
            return found
        report, table, end = found.report, self.problem.table, found.starts[-1]
        features, values = found.features[:end], found.values[:end]
        rows = np.repeat(np.arange(alphas.size), np.diff(found.starts))
        report[:, INTERCEPT] = self.mean[-1] - np.bincount(
            rows, values * self.mean[features], alphas.size
        )
        size = np.bincount(rows, np.abs(values) / table[INVERSE_NORM, features], alphas.size)
        size = size + np.linalg.norm(self.problem.target)
        charge, allowed = ROUNDING * size**2, effort.tol * report[:, OBJECTIVE]
        report[:, GAP] += charge
        report[:, CONVERGED] = report[:, GAP] <= allowed
        trusted = 2 * charge <= allowed
        if not self.well_conditioned:
            # A direction lost to rounding matters unless the penalty rules it out.
            noise, tol = ROUNDING * size, effort.tol
            l1, l2 = table[L1].min(), table[L2, table[INVERSE_NORM] > 0].min(initial=np.inf)
            with np.errstate(invalid="ignore"):
                trusted &= (noise <= tol * alphas * l1) | (tol * alphas * l2 >= ROUNDING)
        if trusted.all():
            return found
        kept = int(np.argmin(trusted))
        head = Solutions(found.starts[: kept + 1], features, values, report[:kept])
        return joined([head, solve_path(original.prepared(), alphas[kept:], *effort, stop)])


def _in_range(regression: Regression, summary: Scatter) -> bool:
    """Whether the scatter matrix holds the data: nothing was NaN, overflowed or underflowed."""
    variances = summary.covariance.diagonal()
    if not (np.abs(summary.mean) + np.sqrt(np.abs(variances)) < LARGEST_VALUE).all():
        return False
    rows = weighted_rows(regression)
    for j in np.flatnonzero(variances < 1e-200):
        column: Any = regression.matrix[:, j] if j < variances.size - 1 else regression.y
        if sparse.issparse(column) and not column.nnz:
            continue
        column = (column.toarray().ravel() if sparse.issparse(column) else column)[rows]
        if column.min() != column.max() or 0 < abs(column[0]) < 1e-100:
            return False
    return True


def compress(regression: Regression, summary: Scatter) -> Compressed | None:
    """None if the data's values are out of range, which only a pass over X can explain."""
    if not _in_range(regression, summary):
        return None
    centred, mean = regression.model.fit_intercept, summary.mean
    gram = summary.covariance if centred else summary.covariance + np.outer(mean, mean)
    with one_blas_thread():
        root, _, pivot = gram_root(np.ascontiguousarray(gram))
    columns = root.T * np.sqrt(root.shape[1])
    matrix = columns[:, :-1]
    model = restated(regression.model, np.sqrt(summary.covariance.diagonal()[:-1]))
    small = Regression(matrix, design_of(matrix), columns[:, -1].copy(), NOTHING, model)
    return Compressed(small, small.prepared(), mean * centred, pivot > _WELL_CONDITIONED)
