"""Mean losses of the scores A·x.

An intercept is minimised out at every evaluation. What is left is a smooth loss that no shift of
the columns affects, and whose gradient is a feasible dual point.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load_first, splat, store_first, total, where_positive
from fastsolve.linalg.elementary import exp_negative, log_loss
from fastsolve.linalg.lapack import solve_definite
from fastsolve.linalg.vectors import blend, copy, fill, inner, magnitudes, zeros

SQUARED, LOGISTIC, SQUARED_HINGE, MULTINOMIAL = range(4)

# Past this margin a row's gradient, at under 1e-43, is taken as zero. No loss is negative, so a
# tangent that leaves the row out is still a bound, to within that much.
_SETTLED = 100.0
_CENTRE_SLACK = 16.0  # by which the size of the scores' centre may exceed that of the least

# Rows of `Loss.offsets`. The intercept is LEVEL less the scores' CENTRE.
INTERCEPT, _LEVEL, _CENTRE, _SLOPE, _STEP = range(5)


class Loss(NamedTuple):
    """`target` has a row for each sample: its values, its sign, or its class as a unit vector."""

    kind: int
    width: int
    fit_intercept: bool
    target: Floats
    offsets: Floats
    hessian: Floats  # in the intercept


@jit("step")
def _column_means(values: Floats, means: Floats) -> None:
    for k in range(means.size):
        shift = 0.0
        for at in range(k, values.size, means.size):
            shift += values[at] - values[k]
        means[k] = values[k] + shift * means.size / values.size


@jit("entry")
def make_loss(kind: int, width: int, fit_intercept: bool, target: Floats) -> Loss:
    offsets = zeros(5 * width)[: 5 * width].reshape((5, width))
    if kind == SQUARED and fit_intercept:
        _column_means(target, offsets[_LEVEL])
    return Loss(
        kind, width, fit_intercept, target, offsets, zeros(1 + (kind == MULTINOMIAL) * width**2)
    )


@jit("step")
def _margin_loss(loss: Loss, scores: Floats, share: float) -> float:
    values = bends = splat(0.0)
    for i in range(0, scores.size, LANES):
        rest = scores.size - i
        sign = load_first(loss.target, i, rest)
        margin, weight = sign * load_first(scores, i, rest), share * abs(sign)
        if loss.kind == LOGISTIC:
            value, slope = log_loss(margin)
            slope = where_positive(_SETTLED - margin, slope, splat(0.0))
            bend = slope * (1.0 - slope)
        else:
            slope = 2.0 * max(1.0 - margin, 0.0)
            value, bend = 0.25 * slope * slope, where_positive(slope, splat(2.0), splat(0.0))
        values, bends = values + weight * value, bends + weight * bend
        store_first(scores, i, rest, share * sign * slope)
    loss.hessian[0] = total(bends)
    return float(total(values))


@jit("step")
def _cross_entropy(loss: Loss, scores: Floats, share: float) -> float:
    width, value = loss.width, 0.0
    for start in range(0, scores.size, width):
        row, labels, best = scores[start : start + width], loss.target[start : start + width], 0
        for k in range(width):
            best = k if row[k] > row[best] else best
        top = row[best]
        value += top - inner(row, labels)
        for k in range(0, width, LANES):
            lag = load_first(row, k, width - k) - top
            odds = where_positive(lag + _SETTLED, exp_negative(lag), splat(0.0))
            store_first(row, k, width - k, odds)
        row[best] = 0.0  # kept apart, so that a confident row keeps its digits
        others = magnitudes(row)[0]
        value, scale, row[best] = value + math.log1p(others), 1.0 / (1.0 + others), 1.0
        for k in range(width * loss.fit_intercept):
            line = loss.hessian[k * width : (k + 1) * width]
            blend(1.0, line, -share * scale * scale * row[k], row, line)
            line[k] += share * scale * row[k]
        blend(share, labels, -share * scale, row, row)
        if labels[best] == 1.0:
            row[best] = share * others * scale
    return value * share


@jit("step")
def centre(loss: Loss, scores: Floats) -> None:
    """Take from `scores` what the intercept could stand in for."""
    if loss.fit_intercept:
        means = loss.offsets[_SLOPE]
        _column_means(scores, means)
        for at in range(scores.size):
            scores[at] -= means[at % loss.width]


@jit("step")
def _at_level(loss: Loss, scores: Floats, pull: Floats) -> float:
    offsets, share = loss.offsets, loss.width / scores.size
    copy(scores, pull)
    for k in range(loss.width * loss.fit_intercept):
        offsets[INTERCEPT, k] = offsets[_LEVEL, k] - offsets[_CENTRE, k]
        for at in range(k, pull.size, loss.width):
            pull[at] = scores[at] - offsets[_CENTRE, k] + offsets[_LEVEL, k]
    if loss.kind == SQUARED:
        blend(1.0, loss.target, -1.0, pull, pull)
        blend(share, pull, 0.0, pull, pull)
        return 0.5 * inner(pull, pull) / share
    if loss.kind == MULTINOMIAL:
        fill(loss.hessian, 0.0)
        return _cross_entropy(loss, pull, share)
    return _margin_loss(loss, pull, share)


@jit("step")
def _find_centre(loss: Loss, scores: Floats) -> None:
    """The mean scores, unless an outlier makes them so large that the rest would lose digits."""
    centres = loss.offsets[_CENTRE]
    _column_means(scores, centres)
    for k in range(loss.width):
        if loss.kind != SQUARED and abs(centres[k]) > _CENTRE_SLACK:
            size = abs(centres[k])
            for at in range(k, scores.size, loss.width):
                size = min(size, abs(scores[at]) + _CENTRE_SLACK)
            centres[k] = math.copysign(size, centres[k])


@jit("step")
def _cancel_means(loss: Loss, means: Floats, pull: Floats) -> None:
    """Take their `means`, which are rounding error, from the columns of `pull`.

    The columns of A would multiply them by their own means. A classifier's rows each give up a
    share in proportion to their size, since an outlier would magnify an equal share.
    """
    for k in range(loss.width):
        if loss.kind == SQUARED:
            for at in range(k, pull.size, loss.width):
                pull[at] -= means[k]
            continue
        size = 0.0
        for at in range(k, pull.size, loss.width):
            size += abs(pull[at])
        share = means[k] * (pull.size // loss.width) / size if size > 0.0 else 0.0
        for at in range(k, pull.size, loss.width):
            pull[at] -= share * abs(pull[at])


@jit("step")
def evaluate(loss: Loss, scores: Floats, pull: Floats) -> float:
    """The loss at its best intercept. `pull` becomes minus its gradient."""
    if not loss.fit_intercept:
        return _at_level(loss, scores, pull)
    level, slope, step = loss.offsets[_LEVEL], loss.offsets[_SLOPE], loss.offsets[_STEP]
    _find_centre(loss, scores)
    value, radius, width, n = (
        _at_level(loss, scores, pull),
        1.0,
        loss.width,
        pull.size // loss.width,
    )
    for _ in range(200):  # Newton's method, damped so that no step is longer than `radius`
        _column_means(pull, slope)
        force = n * magnitudes(slope)[1]
        if loss.kind == SQUARED or not force > 1e-14 * magnitudes(pull)[0] or radius < 1e-12:
            break
        for k in range(width):
            step[k] = n * slope[k]
            loss.hessian[k * width + k] += force / radius + 1e-12 * loss.hessian[k * width + k]
        solve_definite(loss.hessian, width, step)
        blend(1.0, level, 1.0, step, level)
        trial = _at_level(loss, scores, pull)
        if trial <= value * (1.0 + 1e-12):
            value, radius = trial, 4.0 * radius if magnitudes(step)[1] > 1e-9 else 0.0
        else:
            blend(1.0, level, -1.0, step, level)
            value, radius = _at_level(loss, scores, pull), 0.25 * magnitudes(step)[1]
    _cancel_means(loss, slope, pull)
    return value
