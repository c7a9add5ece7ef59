"""What the path driver asks of a loss, and the squared loss's answers.

Whatever the loss, the working set's RESIDUAL leaves `solve_penalty` as a dual point: the vector
whose products with the columns are minus the loss's gradient.
"""

import math
from typing import Any, NamedTuple

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import by_type, jit
from fastsolve.linalg.cholesky import Factor
from fastsolve.linalg.products import dot
from fastsolve.solvers.regression.engine.certificate import Goal, Progress, measure
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.planning import Job
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.restricted import Allowance, History, solve_restricted
from fastsolve.solvers.regression.engine.verification import DRIFT, DUAL_SQUARE, OUTSIDE, SQUARE
from fastsolve.solvers.regression.engine.working_set import L1, L2, SCRATCH, WorkingSet


class Squared(NamedTuple):
    intercept: float


@by_type
@jit("allocating")
def for_working_set(loss: Squared, columns: Columns, ws: WorkingSet) -> Any:
    """The loss, with whatever it needs for a new working set."""
    return loss


@by_type
@jit("inline")
def gain_over_zero(loss: Squared, problem: Problem, residual: Floats) -> float:
    """How much lower the loss is at β than at zero, given ``target − Aβ``."""
    n = problem.target.size
    return 0.5 * (dot(problem.target, 0, problem.target, n) - dot(residual, 0, residual, n))


@by_type
@jit("inline")
def solve_penalty(
    loss: Squared,
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    lane: int,
    stop: StopFlag,
) -> int:
    """Solve on the working set, and return a status of `solve_restricted`."""
    return solve_restricted(columns, ws, factor, history, goal, allowance, stop)


@by_type
@jit("step")
def certify(
    loss: Squared, problem: Problem, ws: WorkingSet, job: Job, lane: int, goal: Goal
) -> tuple[Progress, float]:
    """The certificate and the intercept of a lane that has been checked and loaded."""
    table, lanes = ws.table, job.lanes
    square, drift = lanes[DUAL_SQUARE, lane], math.sqrt(lanes[DRIFT, lane])
    found = measure(
        table[SCRATCH],
        table[SCRATCH + 1],
        table[L1],
        table[L2],
        goal,
        square,
        drift,
        lanes[OUTSIDE, lane],
    )
    objective = max(found.objective + 0.5 * (lanes[SQUARE, lane] - square), 0.0)
    return Progress(objective, found.gap, found.certified, found.shortfall), loss.intercept
