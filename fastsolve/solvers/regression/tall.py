"""Tall problems, compressed to as many rows as they have columns.

If RᵀR is the scatter matrix of [X y], the columns of R pose the same regression. Forming it squares
the condition number, so each answer is charged for that rounding; one that cannot afford the charge
is found again from X itself.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Bools, Floats, Ints, StopFlag
from fastsolve.linalg.design import SPARSE
from fastsolve.linalg.gram import ROUNDING, gram_root
from fastsolve.linalg.rounding import CONSTANT, LARGEST_VALUE
from fastsolve.linalg.scatter import longest_sum, scatter_about_origin
from fastsolve.linalg.sparse_scatter import sparse_scatter
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.solvers.regression.data import (
    NOTHING,
    Effort,
    Regression,
    design_of,
    joined,
    weighted_rows,
)
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, L2, Model, Problem
from fastsolve.solvers.regression.engine.solutions import (
    CONVERGED,
    GAP,
    INTERCEPT,
    OBJECTIVE,
    Solutions,
)

_WELL_CONDITIONED = 1e-4  # the smallest pivot of R, for unit columns
_FLOPS_PER_BLOCK = 3e8  # enough to be worth a thread
_MOST_ORIGINS = 8  # each is some sixteen digits nearer to the mean than the last
_SCORE_PRECISION = 1e-5  # at worst; rounding errors seldom come near their bound
_EPSILON = 2.0**-52


def is_tall(regression: Regression, penalties: int) -> bool:
    """Whether compression may be the cheaper way to solve for so many penalties."""
    (n, p), entries = regression.matrix.shape, regression.design.values.size
    if not regression.family.is_quadratic or n < 3 * p or n * p < 50_000:
        return False
    if regression.design.layout != SPARSE:
        return True
    summing = 0.5 * entries**2 / n + 6 * (entries + 4 * n)  # rough nanoseconds
    return bool(summing + 5e5 + (60 + 0.05 * p) * p**2 < (8 + penalties) * (entries + 8 * n))


class Scatter(NamedTuple):
    """The total weight, mean and covariance of [X y] over some rows."""

    weight: float
    origin: Floats
    shift: Floats  # the mean less the origin; their sum would round away digits that pooling needs
    covariance: Floats
    rounding: Floats  # entry (i, j) of the covariance is right to √(rounding[i]·rounding[j])

    @property
    def mean(self) -> Floats:
        return self.origin + self.shift

    def squared_errors(self, coefs: Floats, intercepts: Floats) -> Floats | None:
        """The mean squared error here of each row of `coefs`; None if rounding could blur it."""
        combination = np.column_stack([coefs, np.full(len(coefs), -1.0)])
        spread = np.einsum("ij,ij->i", combination @ self.covariance, combination)
        errors = spread + (combination @ self.mean + intercepts) ** 2
        doubt = (np.abs(combination) @ np.sqrt(self.rounding)) ** 2
        return errors if (doubt <= _SCORE_PRECISION * errors).all() else None


def _scatter_about(regression: Regression, rows: Ints, given: Floats, stop: StopFlag) -> Scatter:
    design, y, weights = regression.design, regression.y, regression.weights
    if design.layout == SPARSE:
        chosen = np.zeros(y.size)
        chosen[rows] = weights[rows] if weights.size else 1.0
        sums, origin = sparse_scatter(design, y, chosen, given, stop)
        stored = np.append(np.diff(design.starts), y.size)
        additions: Any = np.where(origin == 0, stored, rows.size)
        longest: float = rows.size
    else:
        sums, origin = scatter_about_origin(design, y, rows, weights, given, stop)
        additions = longest = longest_sum(rows.size)
    weight = sums[-1, -1]
    shift = sums[-1, :-1] / weight
    covariance = sums[:-1, :-1] / weight
    rounding = _EPSILON * (additions * covariance.diagonal() + longest * shift**2)
    covariance -= np.outer(shift, shift)
    return Scatter(weight, origin, shift, covariance, rounding)


@np.errstate(all="ignore")  # `compress` deals with values that are not finite
def scatter(regression: Regression, rows: Ints, stop: StopFlag) -> Scatter:
    """Summarise `rows`, whose weights are positive."""
    summary = _scatter_about(regression, rows, NOTHING, stop)
    for _ in range(_MOST_ORIGINS):
        # Far from the mean, the variances cancel: sum again, about the mean just found.
        far = summary.shift**2 > 4 * summary.covariance.diagonal()
        if not far.any() or (summary.mean == summary.origin)[far].all():
            break
        summary = _scatter_about(
            regression, rows, np.where(far, summary.mean, summary.origin), stop
        )
    return summary


@np.errstate(all="ignore")
def pooled(parts: Sequence[Scatter]) -> Scatter:
    """The scatter of the parts' rows together. It only adds, so nothing cancels."""
    if len(parts) == 1:
        return parts[0]
    weights = np.array([part.weight for part in parts])
    shares = weights / weights.sum()
    origin = parts[int(weights.argmax())].origin
    offsets = np.array([(part.origin - origin) + part.shift for part in parts])
    shift = shares @ offsets
    offsets -= shift
    covariance = (offsets.T * shares) @ offsets
    for share, part in zip(shares, parts, strict=True):
        covariance += share * part.covariance
    rounding = shares @ np.array([part.rounding for part in parts])
    return Scatter(weights.sum(), origin, shift, covariance, rounding)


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
    errors: Floats  # entry (i, j) of RᵀR is right to errors[i]·errors[j]
    well_conditioned: bool

    def solve(
        self, original: Regression, alphas: Floats, effort: Effort, stop: StopFlag
    ) -> Solutions:
        # Half the tolerance is kept back for the charge.
        found = solve_path(self.problem, alphas, effort.init, effort.tol / 2, effort.max_iter, stop)
        if stop[0]:
            return found
        report, end = found.report, found.starts[-1]
        features, values = found.features[:end], found.values[:end]
        rows = np.repeat(np.arange(alphas.size), np.diff(found.starts))
        report[:, INTERCEPT] = self.mean[-1] - np.bincount(
            rows, values * self.mean[features], alphas.size
        )
        # The loss is off by half of error² at most, both here and at the optimum.
        error = self.errors[-1] + np.bincount(
            rows, np.abs(values) * self.errors[features], alphas.size
        )
        charge, allowed = error**2, effort.tol * report[:, OBJECTIVE]
        report[:, GAP] += charge
        report[:, CONVERGED] = report[:, GAP] <= allowed
        trusted = 2 * charge <= allowed
        if not self.well_conditioned:
            trusted &= self._penalty_outweighs_rounding(effort.tol * alphas, error)
        if trusted.all():
            return found
        kept = int(np.argmin(trusted))
        head = Solutions(found.starts[: kept + 1], features, values, report[:kept])
        return joined([head, solve_path(original.prepared(), alphas[kept:], *effort, stop)])

    def _penalty_outweighs_rounding(self, alphas: Floats, error: Floats) -> Bools:
        """Whether the optimum cannot lie far along a direction that was lost to rounding."""
        table = self.problem.table
        used = np.flatnonzero(table[INVERSE_NORM])
        worst = (self.errors[used] * table[INVERSE_NORM, used]).max(initial=0.0)  # for unit columns
        l1 = table[L1, used].min(initial=LARGEST_VALUE)
        l2 = table[L2, used].min(initial=LARGEST_VALUE)
        return np.asarray((worst * error <= alphas * l1) | (worst**2 <= alphas * l2))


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
    deviations = np.sqrt(np.maximum(summary.covariance.diagonal(), 0.0))
    varies = deviations > CONSTANT * np.abs(mean)
    varies[-1] = True  # y is fitted as it is
    gram = summary.covariance if centred else summary.covariance + np.outer(mean, mean)
    if centred and not varies.all():
        gram = gram * np.outer(varies, varies)
    errors = np.sqrt(summary.rounding + ROUNDING * np.abs(gram.diagonal()))
    with one_blas_thread():
        root, _, pivot = gram_root(np.ascontiguousarray(gram))
    columns = root.T * np.sqrt(root.shape[1])
    matrix = columns[:, :-1]
    model = restated(regression.model, (deviations * varies)[:-1])
    small = Regression(matrix, design_of(matrix), columns[:, -1].copy(), NOTHING, model)
    return Compressed(small, small.prepared(), mean * centred, errors, pivot > _WELL_CONDITIONED)
