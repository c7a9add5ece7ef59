"""Minimise tau·‖X‖∗ + ½‖X‖² subject to X matching M where it is observed.

This is singular value thresholding (Cai, Candès and Shen, 2010): gradient ascent on the multiplier
Y of the constraints. X is Y with tau taken off its singular values, and the gradient is the
residual M − X. Unless a step is given, its length is Barzilai and Borwein's (1988), with a
non-monotone safeguard. Y changes slowly, so power steps replace a fresh decomposition.

`ascend` is the whole iteration, for `fastsolve.svt` and `compiled.svt` alike. It needs one thing
from its caller, a bound on the singular values of Y that the power steps do not follow. It returns
with the status NEEDS_BOUND to ask for that, and the next call brings the answer.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.vectors import blend, fill, inner, length, zeros
from fastsolve.solvers.completion.pattern import WORK_PER_CALL, Pattern, sample, times
from fastsolve.solvers.completion.power_steps import (
    Triplets,
    next_block,
    power_step,
    scaled_columns,
    thresholding_error,
)
from fastsolve.solvers.completion.step_length import (
    MEMORY,
    PATIENCE,
    PROGRESS,
    Ascent,
    has_diverged,
    must_backtrack,
    take_step,
)

RUNNING, NEEDS_BOUND, FINISHED, DIVERGED, OUT_OF_PATIENCE = range(5)

# These two were tuned on the benchmark workloads.
_MOST_POWER_STEPS = 12  # in one iteration
_CAP_BINDS = 2.0  # times tau: a singular value this large beyond max_rank ends the iteration

_OVERHEAD = 10_000  # the products that a column is charged, however small the problem


class Problem(NamedTuple):
    pattern: Pattern
    values: Floats  # the entries of M, not all zero
    filled: float  # the share of M that is observed
    top: float  # about the largest singular value of the entries
    tau: float
    step: float  # or 0, to fit each step to the last
    tol: float
    max_rank: int
    max_iter: int
    may_hand_over: bool  # whether to stop with OUT_OF_PATIENCE when progress is slow


class Remainder(NamedTuple):
    """The part of Y outside the singular subspaces of X."""

    bound: float  # above its largest singular value
    directions: Floats  # a block of its leading right vectors if they exceed tau, or else empty


def new_ascent(size: int) -> Ascent:
    """The state before the first call, for `size` entries. Numba can compile this too."""
    return Ascent(
        multiplier=np.empty(size),
        residual=np.empty(size),
        last_multiplier=np.empty(size),
        last_residual=np.empty(size),
        velocity=np.zeros(size),
        recent_duals=np.empty(MEMORY),
        progress=np.zeros(1, PROGRESS),
    )


@jit("step")
def _start(problem: Problem, ascent: Ascent) -> None:
    progress = ascent.progress[0]
    progress.step = problem.step if problem.step > 0.0 else 1.0 / problem.filled
    progress.accuracy = 1.0
    progress.scale = length(problem.values)
    progress.misfit = progress.scale
    progress.best_dual = -math.inf
    fill(ascent.recent_duals, math.inf)
    # The iterations from Y = 0 up to this point would all give X = 0.
    multiple = problem.tau / problem.top + progress.step
    blend(multiple, problem.values, 0.0, problem.values, ascent.multiplier)


@jit("step")
def _review(problem: Problem, ascent: Ascent, found: Triplets) -> int:
    """Apply the stopping rule to X, whose residual is known. Move Y if the status stays RUNNING."""
    progress = ascent.progress[0]
    progress.n_iter += 1
    nuclear = 0.0
    progress.square = 0.0
    for k in range(found.rank):
        value = found.values[k] - problem.tau
        nuclear += value
        progress.square += value * value
    progress.objective = problem.tau * nuclear + progress.square / 2
    progress.reward = inner(ascent.multiplier, problem.values)
    dual = progress.reward - progress.square / 2  # exact only if no singular value was missed
    misfit = length(ascent.residual)

    progress.is_last = progress.n_iter == problem.max_iter
    if problem.step > 0.0:
        if has_diverged(ascent, dual, misfit):
            return DIVERGED
    elif not progress.is_last and must_backtrack(ascent, dual):
        return RUNNING
    progress.misfit = misfit

    allowed_misfit = problem.tol * progress.scale
    if problem.max_rank < found.values.size and not problem.may_hand_over:
        first_left_out = found.values[problem.max_rank]
        progress.is_last |= first_left_out > _CAP_BINDS * max(problem.tau, allowed_misfit)
    progress.looks_optimal = abs(progress.objective - dual) <= problem.tol * progress.objective
    if misfit <= allowed_misfit and (progress.looks_optimal or progress.is_last):
        return NEEDS_BOUND
    if progress.is_last:
        progress.gap = math.inf
        return FINISHED
    take_step(ascent, problem.step == 0.0)
    return RUNNING


@jit("step")
def dual_bound(progress: Any, tau: float, others: int, rest: float) -> float:
    """A value that the dual at Y is above, if its `others` singular values are below `rest`.

    The dual is ⟨Y, M⟩ less half the squared distance from Y to the matrices of norm at most tau.
    That distance is made of X, of the remainder's excess over tau, and of the leak between them.
    """
    excess = max(rest - tau, 0.0)
    distance = math.sqrt(progress.square + others * excess * excess) + progress.leak
    return float(progress.reward - distance * distance / 2)


@jit("step")
def _largest_passing_rest(progress: Any, tau: float, others: int, tol: float) -> float:
    """The largest `rest` for which `dual_bound` meets the tolerance, or −1 if none does."""
    room = progress.reward - (1.0 - tol) * progress.objective
    distance = math.sqrt(2.0 * max(room, 0.0)) - progress.leak
    spare = distance * distance - progress.square
    if distance < 0.0 or spare < 0.0:
        return -1.0
    return tau + math.sqrt(spare / max(others, 1))


@jit("step")
def _certify(problem: Problem, ascent: Ascent, rank: int, rest: float) -> int:
    """Finish the review of a feasible X, given a bound on the remainder."""
    progress = ascent.progress[0]
    objective = progress.objective
    lower = dual_bound(progress, problem.tau, problem.pattern.n_rows - rank, rest)
    progress.converged = progress.looks_optimal and lower >= (1.0 - problem.tol) * objective
    if progress.converged or progress.is_last:
        progress.gap = min(max(objective - lower, 0.0), objective)
        return FINISHED
    progress.accuracy /= 2
    take_step(ascent, problem.step == 0.0)
    return RUNNING


@jit("step")
def _ask_for_bound(problem: Problem, ascent: Ascent, rank: int) -> int:
    """Say how small a bound is needed. None is worth seeking if even 0 would not pass."""
    progress = ascent.progress[0]
    others = problem.pattern.n_rows - rank
    progress.passing_rest = _largest_passing_rest(progress, problem.tau, others, problem.tol)
    if progress.passing_rest < 0.0 and not progress.is_last:
        return _certify(problem, ascent, rank, math.inf)
    return NEEDS_BOUND


@jit("allocating")
def factors(found: Triplets, m: int, n: int, tau: float) -> tuple[Floats, Floats]:
    """U·diag(s) and V, as blocks, for the matrix X that thresholding leaves."""
    weights = zeros(found.values.size)
    fill(weights, 1.0)
    right = scaled_columns(found.right, n, weights, found.rank)
    blend(1.0, found.values, -tau, weights, weights)
    return scaled_columns(found.left, m, weights, found.rank), right


@jit("allocating")
def leak(pattern: Pattern, Y: Floats, found: Triplets) -> float:
    """‖YV − U·diag(values)‖ over the triplets that are kept, which is 0 if they are exact."""
    stride = found.values.size
    image = zeros(found.left.size)
    times(pattern, Y, found.right, image)
    square = 0.0
    for start in range(0, image.size, stride):
        for k in range(found.rank):
            error = image[start + k] - found.left[start + k] * found.values[k]
            square += error * error
    return math.sqrt(square)


@jit("entry")
def ascend(problem: Problem, ascent: Ascent, found: Triplets, remainder: Remainder) -> Triplets:
    """Iterate until the status changes, or until it is time for Python to look for Ctrl-C.

    Pass empty triplets at first, and then those returned. `remainder` is read after NEEDS_BOUND.
    """
    pattern = problem.pattern
    m = pattern.n_rows
    n = pattern.n_columns
    progress = ascent.progress[0]
    nothing = zeros(0)
    missed = nothing
    if found.values.size == 0:
        _start(problem, ascent)
    elif progress.status == NEEDS_BOUND:
        progress.status = _certify(problem, ascent, found.rank, remainder.bound)
        missed = remainder.directions

    work = 0.0
    while progress.status == RUNNING and work < WORK_PER_CALL:
        if problem.may_hand_over and progress.n_iter == PATIENCE:
            progress.status = OUT_OF_PATIENCE
            break
        if not inner(ascent.multiplier, ascent.multiplier) < 1e300:  # LAPACK must not see inf
            progress.status = DIVERGED
            break
        block = next_block(found, m, n, missed)
        missed = nothing
        has_new_columns = block.size > found.right.size
        found = power_step(pattern, ascent.multiplier, block, problem.tau, problem.max_rank)
        stride = found.values.size
        work += stride * (3 * problem.values.size + _OVERHEAD + 10 * (m + n) * stride)

        # X need only be as accurate as the residual, spread over the whole matrix, is small.
        progress.power_steps += 1
        if stride < m and progress.power_steps < _MOST_POWER_STEPS:
            allowed = progress.accuracy * progress.misfit / math.sqrt(problem.filled)
            if has_new_columns or thresholding_error(found, block, n, problem.tau) > allowed:
                continue
        progress.power_steps = 0

        left, right = factors(found, m, n, problem.tau)
        sample(pattern, left, right, 0.0, ascent.residual)
        blend(1.0, problem.values, -1.0, ascent.residual, ascent.residual)
        progress.status = _review(problem, ascent, found)
        if progress.status == NEEDS_BOUND:
            progress.leak = leak(pattern, ascent.multiplier, found)
            progress.status = _ask_for_bound(problem, ascent, found.rank)
    return found
