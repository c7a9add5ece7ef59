"""Check the columns outside the working set, and choose the next one."""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lanes import (
    LANES, aligned, any_above, largest, load, splat, store, total, where_positive,
)  # fmt: skip
from fastsolve.kernels.lasso.certificate import pull
from fastsolve.kernels.lasso.problem import CORRELATION, INVERSE_NORM, L1, Problem


class Screen(NamedTuple):
    """Arrays over all the columns of X."""

    slots: Ints  # in the working set, or −1
    gradient: Floats  # at the last penalty checked
    distance: Floats  # from entering by the last penalty of the next round; negative if likely
    products: Floats  # a bundle: Xᵀθ for each penalty of this round


@jit("allocating")
def first_screen(problem: Problem) -> tuple[Screen, float]:
    """The screen at zero coefficients, and the penalty at which the first column enters."""
    table, p = problem.table, problem.table.shape[1]
    memory, slots = aligned((2 + LANES) * p), np.empty(p, np.int64)
    screen, top = Screen(slots, memory[:p], memory[p : 2 * p], memory[2 * p :]), 0.0
    for j in range(p):
        slots[j], screen.gradient[j] = -1, table[CORRELATION, j]
        if pull(screen.gradient[j], problem.positive) > top * table[L1, j] and table[L1, j] > 0.0:
            top = pull(screen.gradient[j], problem.positive) / table[L1, j]
    return screen, top


@jit("step")
def outside_ratios(
    problem: Problem, screen: Screen, alphas: Floats, noise: Floats, lane: int, out: Floats
) -> None:
    """Write each lane's greatest gradient-to-threshold ratio outside the working set, or 1.

    Leaves the gradient of `lane` in the screen's `distance`, for `forecast`.
    """
    inverse_norms, l1 = problem.table[INVERSE_NORM], problem.table[L1]
    penalties, floor, ratios = load(alphas, 0), load(noise, 0), splat(1.0)
    for j in range(problem.design.n_columns):
        force = pull(inverse_norms[j] * load(screen.products, LANES * j), problem.positive)
        screen.distance[j] = inverse_norms[j] * screen.products[np.uint64(LANES * j + lane)]
        if any_above(force, penalties * l1[j]) and screen.slots[j] < 0:
            ratios = max(ratios, force / max(penalties * l1[j], floor))
    store(out, 0, ratios)


@jit("step")
def forecast(problem: Problem, screen: Screen, stride: float, shrink: float, alpha: float) -> int:
    """Rank the columns for penalty `alpha`, and count those likely to be nonzero there.

    A gradient is expected to go on as it did, `stride` times as far, or to `shrink` with the
    penalty, whichever is larger. The latest gradient comes in the screen's `distance`.
    """
    l1, inverse_norms = problem.table[L1], problem.table[INVERSE_NORM]
    likely, never, always = splat(0.0), splat(math.inf), splat(-math.inf)
    for j in range(0, l1.size, LANES):
        now, threshold = load(screen.distance, j), alpha * load(l1, j)
        ahead = now + stride * (now - load(screen.gradient, j))
        force = max(pull(ahead, problem.positive), shrink * pull(now, problem.positive))
        distance = where_positive(threshold, threshold - force, always)
        distance = where_positive(load(inverse_norms, j), distance, never)
        likely += where_positive(0.0 - distance, splat(1.0), splat(0.0))
        store(screen.gradient, j, now)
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


@jit("step")
def count_below(distance: Floats, cut: float) -> int:
    count = 0
    for j in range(distance.size):
        count += distance[j] < cut
    return count


@jit("step")
def cut_for(distance: Floats, quota: int, scale: float) -> tuple[float, int]:
    """A distance that about `quota` columns are below, besides those that must enter; and how many.

    Gradients are at most `scale`, so a column further away than that never enters.
    """
    quota += count_below(distance, -1e300)
    low, high, count = -4.0 * scale, scale, count_below(distance, scale)
    for _ in range(40):
        if count <= quota + quota // 8:
            break
        middle = 0.5 * (low + high)
        below = count_below(distance, middle)
        if below < quota:
            low = middle
        else:
            high, count = middle, below
    return high, count
