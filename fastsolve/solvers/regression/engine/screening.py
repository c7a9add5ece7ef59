"""Check the columns outside the working set, and choose the next one."""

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
from fastsolve.solvers.regression.engine.certificate import pull
from fastsolve.solvers.regression.engine.problem import CORRELATION, INVERSE_NORM, L1, Problem


class Screen(NamedTuple):
    """Arrays over all the columns of X."""

    slots: Ints  # in the working set, or −1
    gradient: Floats  # at the last penalty checked
    earlier_gradient: Floats  # a round before that
    distance: Floats  # from entering by the last penalty of the next round; negative if likely
    products: Floats  # a bundle: Xᵀθ for each penalty of this round
    sketch: Floats  # room for a 16-bit copy of A, or empty


@jit("inline")
def screen_size(p: int) -> int:
    return (3 + LANES) * p


@jit("allocating")
def empty_screen(p: int, memory: Floats) -> Screen:
    """`p` is padded. What `memory` has beyond `screen_size` is room for the sketch."""
    return Screen(
        np.empty(p, np.int64),
        memory[:p],
        memory[p : 2 * p],
        memory[2 * p : 3 * p],
        memory[3 * p : (3 + LANES) * p],
        memory[(3 + LANES) * p :],
    )


@jit("step")
def start_screen(problem: Problem, screen: Screen) -> float:
    """Set the screen for zero coefficients; return the penalty at which the first column enters."""
    top = splat(0.0)
    for j in range(0, screen.slots.size, LANES):
        gradient, l1 = load(problem.table[CORRELATION], j), load(problem.table[L1], j)
        store(screen.gradient, j, gradient)
        store(screen.earlier_gradient, j, gradient)
        top = where_positive(l1, max(top, pull(gradient, problem.positive) / l1), top)
    for j in range(screen.slots.size):
        screen.slots[j] = -1
    return float(largest(top))


@jit("step")
def outside_ratios(
    problem: Problem, screen: Screen, penalties: Lanes, floor: Lanes, lane: int
) -> Lanes:
    """Write each lane's greatest gradient-to-threshold ratio outside the working set, or 1.

    The gradient of `lane` becomes the screen's.
    """
    inverse_norms, l1 = problem.table[INVERSE_NORM], problem.table[L1]
    ratios = splat(1.0)
    for j in range(problem.design.n_columns):
        force = pull(inverse_norms[j] * load(screen.products, LANES * j), problem.positive)
        screen.earlier_gradient[j] = screen.gradient[j]
        screen.gradient[j] = inverse_norms[j] * screen.products[LANES * j + lane]
        if any_above(force, penalties * l1[j]) and screen.slots[j] < 0:
            ratios = max(ratios, force / max(penalties * l1[j], floor))
    return ratios


@jit("step")
def forecast(problem: Problem, screen: Screen, stride: float, shrink: float, alpha: float) -> int:
    """Rank the columns for penalty `alpha`, and count those likely to be nonzero there.

    A gradient is expected to go on as it did, `stride` times as far, or to `shrink` with the
    penalty, whichever is larger.
    """
    l1, inverse_norms = problem.table[L1], problem.table[INVERSE_NORM]
    likely, never, always = splat(0.0), splat(math.inf), splat(-math.inf)
    for j in range(0, l1.size, LANES):
        now, threshold = load(screen.gradient, j), alpha * load(l1, j)
        ahead = now + stride * (now - load(screen.earlier_gradient, j))
        force = max(pull(ahead, problem.positive), shrink * pull(now, problem.positive))
        distance = where_positive(threshold, threshold - force, always)
        distance = where_positive(load(inverse_norms, j), distance, never)
        likely += where_positive(0.0 - distance, splat(1.0), splat(0.0))
        store(screen.distance, j, distance)
    return int(total(likely))


@jit("step")
def flag_violators(problem: Problem, screen: Screen, alphas: Floats) -> None:
    """Move the columns that broke an optimality condition in this round up the ranking."""
    inverse_norms, l1, penalties = problem.table[INVERSE_NORM], problem.table[L1], load(alphas, 0)
    for j in range(problem.design.n_columns):
        force = pull(inverse_norms[j] * load(screen.products, LANES * j), problem.positive)
        if any_above(force, penalties * l1[j]):
            excess = largest(max(splat(0.0), force - penalties * l1[j]))
            screen.distance[j] = min(screen.distance[j], 0.0) - excess
