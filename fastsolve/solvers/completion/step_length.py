"""The state of singular value thresholding, and the rules for its steps.

The dual's gradient has a Lipschitz constant of 1, so a step below 2 always gains. Much longer ones
usually do too. They are Barzilai and Borwein's (1988), and are shortened if the dual falls below
all of its recent values (Grippo, Lampariello and Lucidi, 1986).

Those steps are erratic on an ill-conditioned problem. One that outlasts `PATIENCE` goes on with
steps of 1 and Nesterov's momentum, restarted as by O'Donoghue and Candès (2015).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.vectors import blend, copy, inner

# These were tuned on the benchmark workloads.
PATIENCE = 200  # iterations, after which a method that minds the conditioning less takes over
MEMORY = 10  # the recent values of the dual that a step is compared with
_BACKTRACK = 4.0  # what a failed step is divided by
_MOST_GROWTH = 8.0  # of the step, from one iteration to the next
_LONG_STEP_COSINE = 0.5  # the squared cosine of step and change above which the long step is taken
_TIGHTENING = 0.7  # of the power steps' accuracy after a failed step, which they may have caused
_TIGHTEST = 0.05

_ROUNDING = 1e-12  # of the dual, relative to its size
_SAFE_STEP = 2.0
_BLOWN_UP = 1e4  # a misfit, relative to the entries' norm, that only divergence reaches
_OSCILLATIONS = 1000  # losses, with no new best dual between them, that count as divergence
_CLEAR_LOSS = 1e-6  # of the dual, relative to its size

PROGRESS = np.dtype(
    [
        ("status", np.int64),
        ("n_iter", np.int64),
        ("power_steps", np.int64),  # in this iteration
        ("accepted", np.int64),  # the iterations that did not backtrack
        ("losses", np.int64),  # the iterations that were clearly below `best_dual`, since it rose
        ("best_dual", np.float64),
        ("step", np.float64),
        ("accuracy", np.float64),  # asked of the power steps, relative to the misfit
        ("scale", np.float64),  # the norm of the observed entries
        ("misfit", np.float64),  # the norm of the residual
        ("square", np.float64),  # ‖X‖²
        ("reward", np.float64),  # ⟨Y, M⟩
        ("leak", np.float64),  # how far the triplets of X are from being those of Y
        ("passing_rest", np.float64),  # a bound on the remainder that would certify X
        ("objective", np.float64),
        ("gap", np.float64),
        ("looks_optimal", np.bool_),
        ("is_last", np.bool_),
        ("converged", np.bool_),
    ],
    align=True,
)


class Ascent(NamedTuple):
    """The first five fields hold entries at the observed positions."""

    multiplier: Floats  # Y
    residual: Floats  # M − X, which is the dual's gradient at Y
    last_multiplier: Floats  # where the last step started
    last_residual: Floats
    velocity: Floats  # the momentum, which is 0 until patience runs out
    recent_duals: Floats  # a ring, with inf in the places not yet filled
    progress: Any  # an array of one PROGRESS record


@jit("step")
def has_diverged(ascent: Ascent, dual: float, misfit: float) -> bool:
    """Whether a constant step has proved too long.

    Thresholding can hold such an iteration in a bounded oscillation, so that the misfit takes very
    long to blow up, or never does. The dual then stays below a value that it had long ago.
    """
    progress = ascent.progress[0]
    if dual > progress.best_dual:
        progress.best_dual = dual
        progress.losses = 0
    elif progress.step > _SAFE_STEP and dual < progress.best_dual - _CLEAR_LOSS * abs(dual):
        progress.losses += 1
    return bool(misfit > _BLOWN_UP * progress.scale or progress.losses > _OSCILLATIONS)


@jit("step")
def must_backtrack(ascent: Ascent, dual: float) -> bool:
    """Accept the last step, or else take it again at a shorter length and return True."""
    progress = ascent.progress[0]
    lowest = math.inf
    for k in range(MEMORY):
        lowest = min(lowest, ascent.recent_duals[k])
    if progress.accepted == 0 or progress.step <= 1.0 or dual >= lowest - _ROUNDING * abs(dual):
        ascent.recent_duals[progress.accepted % MEMORY] = dual
        progress.accepted += 1
        return False
    progress.step = max(progress.step / _BACKTRACK, 1.0)
    progress.accuracy = max(_TIGHTENING * progress.accuracy, _TIGHTEST)
    blend(1.0, ascent.last_multiplier, progress.step, ascent.last_residual, ascent.multiplier)
    return True


@jit("step")
def _take_step_with_momentum(ascent: Ascent) -> None:
    progress = ascent.progress[0]
    progress.step = 1.0
    progress.accuracy = min(progress.accuracy, _TIGHTEST)  # momentum accumulates errors
    blend(1.0, ascent.multiplier, 1.0, ascent.residual, ascent.multiplier)
    blend(1.0, ascent.velocity, 1.0, ascent.residual, ascent.velocity)
    kept = 0.0 if inner(ascent.velocity, ascent.residual) < 0.0 else 1.0  # restart if downhill
    blend(kept, ascent.velocity, 0.0, ascent.velocity, ascent.velocity)
    blend(1.0, ascent.multiplier, 1.0, ascent.velocity, ascent.multiplier)


@jit("step")
def take_step(ascent: Ascent, is_adaptive: bool) -> None:
    """Move Y along the residual."""
    progress = ascent.progress[0]
    if is_adaptive and progress.n_iter > PATIENCE:
        _take_step_with_momentum(ascent)
        return
    last = progress.step
    if is_adaptive and progress.n_iter > 1:
        change = ascent.last_multiplier  # which is free until it is written below
        blend(1.0, ascent.last_residual, -1.0, ascent.residual, change)
        curvature = last * inner(ascent.last_residual, change)
        # Where the dual is flat, rounding decides the sign, and either gives the longest step.
        step = math.inf
        if curvature > 0.0:
            short = curvature / inner(change, change)
            long = last * last * inner(ascent.last_residual, ascent.last_residual) / curvature
            step = long if short > _LONG_STEP_COSINE * long else short
        progress.step = min(max(step, 1.0), min(_MOST_GROWTH * last, 1e100))
    if is_adaptive:
        copy(ascent.multiplier, ascent.last_multiplier)
        copy(ascent.residual, ascent.last_residual)
    blend(1.0, ascent.multiplier, progress.step, ascent.residual, ascent.multiplier)
