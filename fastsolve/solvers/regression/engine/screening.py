"""Watch the columns outside the working set: check them, and forecast which will enter.

A column may stay at zero while its gradient is within its threshold, alpha·l1. The forecast is in
the spirit of the strong rules (Tibshirani and others, "Strong rules for discarding predictors in
lasso-type problems", 2012). Like them it can be wrong, so every column is checked afterwards.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    any_above,
    largest,
    load,
    splat,
    store,
    total,
    where_positive,
)
from fastsolve.solvers.regression.engine.certificate import slope_from_zero
from fastsolve.solvers.regression.engine.problem import CORRELATION, INVERSE_NORM, L1, Problem


class Screen(NamedTuple):
    """Arrays over all the columns of X."""

    slots: Ints  # in the working set, or −1
    gradient: Floats  # at the last penalty checked
    earlier_gradient: Floats  # a round before that
    distance: Floats  # of the forecast gradient below the threshold; −inf forces the column in
    products: Floats  # a bundle: Xᵀθ for each penalty of the round
    quantised: Floats  # room for a 16-bit copy of A, or empty


@jit("inline")
def screen_size(p: int) -> int:
    """The floats in three vectors and a bundle."""
    return (3 + LANES) * p


@jit("allocating")
def empty_screen(p: int, memory: Floats) -> Screen:
    """`p` is padded. What `memory` has beyond `screen_size` is room for the 16-bit copy."""
    return Screen(
        slots=np.empty(p, np.int64),
        gradient=memory[:p],
        earlier_gradient=memory[p : 2 * p],
        distance=memory[2 * p : 3 * p],
        products=memory[3 * p : screen_size(p)],
        quantised=memory[screen_size(p) :],
    )


@jit("step")
def start_screen(problem: Problem, screen: Screen) -> float:
    """Set the screen for zero coefficients; return the penalty at which the first column enters."""
    highest = splat(0.0)
    for j in range(0, screen.slots.size, LANES):
        gradient = load(problem.table[CORRELATION], j)
        store(screen.gradient, j, gradient)
        store(screen.earlier_gradient, j, gradient)
        l1 = load(problem.table[L1], j)
        enters_at = slope_from_zero(gradient, problem.positive) / l1
        highest = where_positive(l1, max(highest, enters_at), highest)
    for j in range(screen.slots.size):
        screen.slots[j] = -1
    return float(largest(highest))


@jit("step")
def outside_ratios(
    problem: Problem, screen: Screen, alphas: Lanes, noise: Lanes, lane: int
) -> Lanes:
    """Each lane's greatest gradient-to-threshold ratio outside the working set, and at least 1.

    No threshold counts as less than `noise`. In the same pass, the gradient of `lane` becomes the
    screen's.
    """
    inverse_norms = problem.table[INVERSE_NORM]
    l1 = problem.table[L1]
    ratios = splat(1.0)
    for j in range(problem.design.n_columns):
        screen.earlier_gradient[j] = screen.gradient[j]
        screen.gradient[j] = inverse_norms[j] * screen.products[np.uint64(LANES * j + lane)]
        gradients = inverse_norms[j] * load(screen.products, LANES * j)
        slopes = slope_from_zero(gradients, problem.positive)
        thresholds = alphas * l1[j]
        if any_above(slopes, thresholds) and screen.slots[j] < 0:
            ratios = max(ratios, slopes / max(thresholds, noise))
    return ratios


@jit("step")
def rank_columns(
    problem: Problem, screen: Screen, stride: float, shrink: float, alpha: float
) -> int:
    """Set each column's distance at penalty `alpha`, and count those likely to be nonzero there.

    A gradient is expected to go on as it did, `stride` times as far, or to `shrink` with the
    penalty, whichever is larger.
    """
    l1 = problem.table[L1]
    inverse_norms = problem.table[INVERSE_NORM]
    likely = splat(0.0)
    for j in range(0, l1.size, LANES):
        now = load(screen.gradient, j)
        ahead = now + stride * (now - load(screen.earlier_gradient, j))
        slope = max(
            slope_from_zero(ahead, problem.positive),
            shrink * slope_from_zero(now, problem.positive),
        )
        # A column with no threshold always enters, and one that takes no part never does.
        threshold = alpha * load(l1, j)
        distance = where_positive(threshold, threshold - slope, splat(-math.inf))
        distance = where_positive(load(inverse_norms, j), distance, splat(math.inf))
        store(screen.distance, j, distance)
        likely += where_positive(0.0 - distance, splat(1.0), splat(0.0))
    return int(total(likely))


@jit("step")
def promote_violators(problem: Problem, screen: Screen, alphas: Lanes) -> None:
    """Move the columns that broke an optimality condition in the last round up the ranking."""
    inverse_norms = problem.table[INVERSE_NORM]
    l1 = problem.table[L1]
    for j in range(problem.design.n_columns):
        gradients = inverse_norms[j] * load(screen.products, LANES * j)
        slopes = slope_from_zero(gradients, problem.positive)
        thresholds = alphas * l1[j]
        if any_above(slopes, thresholds):
            excess = largest(max(splat(0.0), slopes - thresholds))
            screen.distance[j] = min(screen.distance[j], 0.0) - excess
