"""What the path driver was asked for, and the state that lasts from round to round."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, padded
from fastsolve.linalg.products import dot
from fastsolve.linalg.vectors import zeros
from fastsolve.solvers.regression.engine.history import HISTORY
from fastsolve.solvers.regression.engine.verification import Round

# The driver's place on the path. Penalty number t lives in lane t % LANES.
STATE = np.dtype(
    [
        ("history", HISTORY),
        ("done", "i8"),  # penalties recorded, and so the first of this round
        ("end", "i8"),  # one past the last of this round
        ("tried", "i8"),  # penalties solved; those past `done` have a point saved in their lane
        ("failures", "i8"),  # rounds since a penalty was last recorded
        ("leading", "i8"),  # the round only leads the way to the next penalty, and records nothing
        ("approach", "f8"),  # the share of `checked_alpha` that a leading round goes down to
        ("last_alpha", "f8"),  # of this round
        ("checked_alpha", "f8"),  # the penalty of the screen's gradient
        ("earlier_alpha", "f8"),  # the penalty of its earlier gradient
        ("factor_limit", "i8"),  # the most columns that the factor may hold for now
        ("exact_passes", "i8"),  # checks against X
        ("quantised_passes", "i8"),  # checks against its 16-bit copy
    ]
)
State = Any  # one record of STATE


class Job(NamedTuple):
    alphas: Floats
    tol: float
    max_iter: int
    target_norm: float
    state: Any  # an array of one STATE
    lanes: Round
    stop: StopFlag


@jit("allocating")
def new_job(
    target: Floats, rows_of_x: int, alphas: Floats, tol: float, max_iter: int, stop: StopFlag
) -> Job:
    n = target.size - LANES
    figures = zeros(6 * LANES).reshape((6, LANES))
    lanes = Round(
        alphas=figures[0],
        duals=zeros(LANES * n),
        residuals=zeros(LANES * max(n, padded(rows_of_x))),  # as scratch space, it spans all of X
        dual_squares=figures[1],
        residual_squares=figures[2],
        drift_squares=figures[3],
        outside_ratios=figures[4],
        stalls=figures[5],
    )
    return Job(
        alphas=alphas,
        tol=tol,
        max_iter=max_iter,
        target_norm=math.sqrt(dot(target, 0, target, n)),
        state=np.zeros(1, STATE),
        lanes=lanes,
        stop=stop,
    )
