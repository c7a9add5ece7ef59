"""The mean losses of the scores A·x.

The *residual* is the loss's negative gradient in the scores. For the squared loss it is
(y − Ax)/n. Scores and residuals are flat, with `width` values for each row of A.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, Lanes, load_first, splat, store_first, total, where_positive
from fastsolve.linalg.elementary import exp_negative
from fastsolve.linalg.vectors import blend, fill, inner, magnitudes
from fastsolve.solvers.regression.families.binomial_loss import binomial_terms

LOSS_NAMES = ("squared", "logistic", "squared_hinge", "multinomial")
SQUARED, LOGISTIC, SQUARED_HINGE, MULTINOMIAL = range(4)

# Past this margin a row's gradient, at under 1e-43, is taken as zero. No loss is negative, so a
# tangent that leaves the row out is still a bound, to within that much.
_SETTLED_MARGIN = 100.0


class Loss(NamedTuple):
    """A loss and its data. The intercept is ``level − centre``; see `intercept`."""

    kind: int
    width: int  # scores for each row of A
    fit_intercept: bool
    target: Floats  # each row's values, its sign, or its class as a unit vector
    centre: Floats  # of each column of the scores
    level: Floats  # the best intercept for the centred scores
    level_step: Floats  # the last Newton step in `level`
    hessian: Floats  # of the loss in `level`


@jit("step")
def column_mean(values: Floats, column: int, width: int) -> float:
    """The mean is taken about the first value, so that it is exact for a constant column."""
    first = values[column]
    shift = 0.0
    for at in range(column, values.size, width):
        shift += values[np.uint64(at)] - first
    return float(first + shift * width / values.size)


@jit("entry")
def make_loss(kind: int, width: int, fit_intercept: bool, target: Floats) -> Loss:
    level = np.zeros(width)
    if kind == SQUARED and fit_intercept:
        for k in range(width):
            level[k] = column_mean(target, k, width)
    return Loss(
        kind=kind,
        width=width,
        fit_intercept=fit_intercept,
        target=target,
        centre=np.zeros(width),
        level=level,
        level_step=np.zeros(width),
        hessian=np.zeros(width * width if kind == MULTINOMIAL else 1),
    )


@jit("inline")
def _squared_terms(value: Lanes, score: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Each row's loss, its negative gradient in the score, and its curvature."""
    error = value - score
    return 0.5 * error * error, error, splat(1.0)


@jit("inline")
def _squared_hinge_terms(sign: Lanes, score: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Each row's loss, its negative gradient in the score, and its curvature. `sign` is ±1."""
    slack = max(1.0 - sign * score, 0.0)
    return slack * slack, 2.0 * sign * slack, where_positive(slack, splat(2.0), splat(0.0))


@jit("step")
def _mean_of_terms(loss: Loss, scores: Floats) -> float:
    """`mean_loss` for a loss that is a sum over single scores."""
    share = loss.width / scores.size
    values = curvatures = splat(0.0)
    for i in range(0, scores.size, LANES):
        rest = scores.size - i
        target = load_first(loss.target, i, rest)
        score = load_first(scores, i, rest)
        if loss.kind == SQUARED:
            value, residual, curvature = _squared_terms(target, score)
        else:
            if loss.kind == LOGISTIC:
                value, residual, curvature = binomial_terms(target, score)
            else:
                value, residual, curvature = _squared_hinge_terms(target, score)
            is_row = abs(target)  # The lanes past the last row have a sign of 0.
            is_unsettled = where_positive(_SETTLED_MARGIN - target * score, is_row, splat(0.0))
            value = is_row * value
            residual = is_unsettled * residual
            curvature = is_unsettled * curvature
        values += value
        curvatures += curvature
        store_first(scores, i, rest, share * residual)
    loss.hessian[0] = share * total(curvatures)
    return float(share * total(values))


@jit("step")
def _mean_cross_entropy(loss: Loss, scores: Floats) -> float:
    """`mean_loss` for the multinomial loss."""
    width = loss.width
    share = width / scores.size
    value = 0.0
    fill(loss.hessian, 0.0)
    for start in range(0, scores.size, width):
        row = scores[start : start + width]
        labels = loss.target[start : start + width]
        likeliest = 0
        for k in range(width):
            likeliest = k if row[k] > row[likeliest] else likeliest
        top = row[likeliest]
        value += top - inner(row, labels)

        # The row becomes each class's odds against the likeliest.
        for k in range(0, width, LANES):
            log_odds = load_first(row, k, width - k) - top
            odds = where_positive(log_odds + _SETTLED_MARGIN, exp_negative(log_odds), splat(0.0))
            store_first(row, k, width - k, odds)
        # The other classes are summed apart, so that a confident row keeps its digits.
        row[likeliest] = 0.0
        others = magnitudes(row)[0]
        row[likeliest] = 1.0
        value += math.log1p(others)
        top_probability = 1.0 / (1.0 + others)

        if loss.fit_intercept:  # The Hessian gains diag(p) − p·pᵀ, for the probabilities p.
            for k in range(width):
                weight = share * top_probability * row[k]
                line = loss.hessian[k * width : (k + 1) * width]
                blend(1.0, line, -weight * top_probability, row, line)
                line[k] += weight
        blend(share, labels, -share * top_probability, row, row)
        if labels[likeliest] == 1.0:
            row[likeliest] = share * others * top_probability
    return value * share


@jit("inline")
def mean_loss(loss: Loss, scores: Floats) -> float:
    """Return the loss, replace `scores` with the residual, and set `loss.hessian`."""
    if loss.kind == MULTINOMIAL:
        return _mean_cross_entropy(loss, scores)
    return _mean_of_terms(loss, scores)
