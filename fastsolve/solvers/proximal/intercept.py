"""Evaluate min over b of loss(scores + b), for an unpenalised intercept b.

The intercept is minimised out at every evaluation. What is left is a smooth loss that no shift of
the columns affects, and whose residual sums to zero, as a feasible dual point must.
"""

import math

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.lapack import solve_definite
from fastsolve.linalg.vectors import blend, copy, magnitudes
from fastsolve.solvers.proximal.losses import SQUARED, Loss, column_mean, mean_loss

_CENTRE_SLACK = 16.0  # by which the size of the scores' centre may exceed that of the least score

# Newton's method in the intercept. These only have to bring it to rounding error in a few steps.
_MOST_NEWTON_STEPS = 200
_RADIUS_FACTOR = 4.0  # by which the longest step allowed grows on success, and shrinks on failure
_NEGLIGIBLE_GRADIENT = 1e-14  # as a share of the residual's 1-norm
_LAST_STEP = 1e-9  # after a step this short, quadratic convergence leaves nothing to gain
_ROUNDING = 1e-12  # of the loss and of the Hessian's diagonal; also the least radius


@jit("step")
def remove_means(loss: Loss, values: Floats) -> None:
    """Take from each column of `values` what the intercept could stand in for."""
    if not loss.fit_intercept:
        return
    for k in range(loss.width):
        mean = column_mean(values, k, loss.width)
        for at in range(k, values.size, loss.width):
            values[np.uint64(at)] -= mean


@jit("step")
def _remove_means_in_proportion(loss: Loss, residual: Floats) -> None:
    """Each row gives up a share in proportion to its size; an outlier would magnify equal ones."""
    n = residual.size // loss.width
    for k in range(loss.width):
        size = 0.0
        for at in range(k, residual.size, loss.width):
            size += abs(residual[np.uint64(at)])
        share = n * column_mean(residual, k, loss.width) / size if size > 0.0 else 0.0
        for at in range(k, residual.size, loss.width):
            residual[np.uint64(at)] -= share * abs(residual[np.uint64(at)])


@jit("step")
def _find_centre(loss: Loss, scores: Floats) -> None:
    """Take the mean scores, unless an outlier makes them so large that the rest lose digits."""
    for k in range(loss.width):
        mean = column_mean(scores, k, loss.width)
        size = abs(mean)
        if loss.kind != SQUARED and size > _CENTRE_SLACK:
            for at in range(k, scores.size, loss.width):
                size = min(size, abs(scores[at]) + _CENTRE_SLACK)
        loss.centre[k] = math.copysign(size, mean)


@jit("step")
def _at_level(loss: Loss, scores: Floats, residual: Floats) -> float:
    """The loss and its `residual` at the present intercept."""
    for k in range(loss.width):
        centre = loss.centre[k]
        level = loss.level[k]
        for at in range(k, scores.size, loss.width):
            residual[np.uint64(at)] = scores[np.uint64(at)] - centre + level
    return mean_loss(loss, residual)


@jit("step")
def _at_best_level(loss: Loss, scores: Floats, residual: Floats) -> float:
    """Newton's method from the last level, damped so that no step is longer than `radius`."""
    width = loss.width
    n = scores.size // width
    step = loss.level_step
    value = _at_level(loss, scores, residual)
    radius = 1.0
    for _ in range(_MOST_NEWTON_STEPS):
        for k in range(width):
            step[k] = n * column_mean(residual, k, width)
        steepest = magnitudes(step)[1]
        if not steepest > _NEGLIGIBLE_GRADIENT * magnitudes(residual)[0] or radius < _ROUNDING:
            break
        for k in range(width):
            diagonal = k * width + k
            loss.hessian[diagonal] += steepest / radius + _ROUNDING * loss.hessian[diagonal]
        solve_definite(loss.hessian, width, step)
        length = magnitudes(step)[1]
        blend(1.0, loss.level, 1.0, step, loss.level)
        trial = _at_level(loss, scores, residual)
        if trial <= value * (1.0 + _ROUNDING):
            value = trial
            radius = _RADIUS_FACTOR * radius if length > _LAST_STEP else 0.0
        else:
            blend(1.0, loss.level, -1.0, step, loss.level)
            value = _at_level(loss, scores, residual)
            radius = length / _RADIUS_FACTOR
    return value


@jit("step")
def evaluate(loss: Loss, scores: Floats, residual: Floats) -> float:
    """Return the loss at its best intercept, and fill in its `residual`."""
    if not loss.fit_intercept:
        copy(scores, residual)
        return mean_loss(loss, residual)
    _find_centre(loss, scores)
    # The residual's means end as rounding error, but A's columns would multiply them by their own.
    if loss.kind == SQUARED:  # Its best level is always the target's mean.
        value = _at_level(loss, scores, residual)
        remove_means(loss, residual)
    else:
        value = _at_best_level(loss, scores, residual)
        _remove_means_in_proportion(loss, residual)
    return value
