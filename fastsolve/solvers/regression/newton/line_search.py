"""Move along a Newton step, and notice if the loss would fall along it without end."""

import math
from typing import NamedTuple

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load, splat, total, where_positive
from fastsolve.linalg.products import add_multiple
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.working_set import WorkingSet
from fastsolve.solvers.regression.newton.model import Newton
from fastsolve.solvers.regression.newton.row_loss import recession
from fastsolve.solvers.regression.newton.rows import evaluate

SMALL_DRIFT = 0.1  # a score that moves less than this has stopped running away

_SUFFICIENT_DECREASE = 0.01  # Armijo's share of the decrease that the derivative promises
_OBJECTIVE_ROUNDING = 1e-13
_SHORTEST_STEP = 1e-12
_ON_ITS_SIDE = 1e-6  # a score this far along a row's falling direction is not a rounded zero


class Move(NamedTuple):
    length: float  # as a share of the Newton step; 0 if no decrease was found
    loss: float  # at the new point
    gap_term: float  # of the rows, at the new point and the model's dual point


@jit("step")
def penalty_after(ws: WorkingSet, alpha: float, length: float) -> float:
    """The penalty at `length` along the step."""
    value = splat(0.0)
    for i in range(0, ws.features.size, LANES):
        size = abs(load(ws.coef, i) + length * load(ws.step, i))
        value += size * (load(ws.l1, i) + 0.5 * size * load(ws.l2, i))
    return float(alpha * total(value))


@jit("step")
def line_search(
    newton: Newton, ws: WorkingSet, alpha: float, loss: float, derivative: float
) -> Move:
    """Halve the step until it lowers the objective enough, and take it."""
    rows = newton.rows
    penalty = penalty_after(ws, alpha, 0.0)
    ceiling = (loss + penalty) * (1.0 + _OBJECTIVE_ROUNDING)
    promised = min(derivative + penalty_after(ws, alpha, 1.0) - penalty, 0.0)
    length = 1.0
    while True:
        new_loss, gap_term = evaluate(newton.loss, rows, length)
        objective = new_loss + penalty_after(ws, alpha, length)
        if objective <= ceiling + _SUFFICIENT_DECREASE * length * promised:
            break
        if length < _SHORTEST_STEP:
            return Move(length=0.0, loss=evaluate(newton.loss, rows, 0.0)[0], gap_term=math.inf)
        length *= 0.5
    add_multiple(rows.direction, 0, length, rows.score, rows.score.size)
    add_multiple(ws.step, 0, length, ws.coef, ws.coef.size)
    return Move(length=length, loss=new_loss, gap_term=gap_term)


@jit("step")
def free_drift(newton: Newton, ws: WorkingSet, goal: Goal) -> float:
    """How far the last step moved a score, where unpenalised columns could move it for ever.

    It is inf if they do. That is so once every row lies on the side where its loss falls; or once
    a step helps some rows, and nothing opposes it by more than the share `overlap` of that.
    """
    has_free = False
    opposed = 0.0  # by the penalty and the bounds
    for slot in range(ws.features.size):
        if goal.alpha * (ws.l1[slot] + ws.l2[slot]) > 0.0:
            opposed += abs(ws.step[slot])
        else:
            has_free = True
            if goal.positive:
                opposed += max(-ws.step[slot], 0.0)
    if not has_free:
        return 0.0

    rows = newton.rows
    helped = harmed = can_recede = zero = splat(0.0)
    wrong_side = splat(-math.inf)
    for i in range(0, rows.y.size, LANES):
        way = recession(newton.loss, load(rows.y, i))
        direction = load(rows.direction, i)
        can_recede = max(can_recede, abs(way))
        helped = max(helped, way * direction)
        harmed = max(harmed, where_positive(abs(way), zero - way * direction, abs(direction)))
        behind = max(wrong_side, zero - way * load(rows.score, i))
        wrong_side = where_positive(load(rows.weight, i), behind, wrong_side)
    if largest(can_recede) == 0.0:
        return 0.0
    gain = largest(helped)
    if gain > SMALL_DRIFT and max(largest(harmed), opposed) < newton.state[0].overlap * gain:
        return math.inf
    if largest(wrong_side) < -_ON_ITS_SIDE and penalty_after(ws, goal.alpha, 0.0) == 0.0:
        return math.inf
    return max(gain, largest(harmed))
