"""The four things that the path driver asks of a loss, and the squared loss's answers.

Another loss is a NamedTuple that registers its own version of each function.
"""

from typing import Any, NamedTuple

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import by_type, jit
from fastsolve.linalg.cholesky import Factor
from fastsolve.linalg.products import dot
from fastsolve.solvers.regression.engine.certificate import Goal, Progress, measure
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.history import Allowance, History
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.restricted import solve_restricted
from fastsolve.solvers.regression.engine.verification import CheckedPoint
from fastsolve.solvers.regression.engine.working_set import WorkingSet


class Squared(NamedTuple):
    intercept: float  # of the centred columns, which is the mean of y


@by_type
@jit("allocating")
def for_working_set(loss: Squared, columns: Columns, row_bundle: Floats) -> Any:
    """The loss, with whatever it needs for a new working set of these columns.

    `row_bundle` is that set's scratch space, which a working set of the loss's own may share.
    """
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
    """Solve on the working set, and return FINISHED, STALLED or NEEDS_ROOM.

    Whatever the loss, `history` is left with the work of this solve alone, and `ws.residual` with
    a dual point: a vector whose products with the columns are minus the loss's gradient.
    """
    return solve_restricted(columns, ws, factor, history, goal, allowance, stop)


@by_type
@jit("step")
def certify(
    loss: Squared, problem: Problem, ws: WorkingSet, point: CheckedPoint, goal: Goal
) -> tuple[Progress, float]:
    """The certificate of `point` on all of X, and its intercept for the centred columns.

    The point lies in `ws.scratch`, so the only scratch space on offer is `ws.scratch_vector`.
    """
    at_dual = measure(
        point.coef,
        point.gradient,
        ws.l1,
        ws.l2,
        goal,
        point.dual_square,
        point.drift,
        point.outside_ratio,
    )
    objective = at_dual.objective + 0.5 * (point.residual_square - point.dual_square)
    progress = Progress(
        objective=max(objective, 0.0),
        gap=at_dual.gap,
        certified=at_dual.certified,
        shortfall=at_dual.shortfall,
    )
    return progress, loss.intercept
