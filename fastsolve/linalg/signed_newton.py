"""The Newton step of an L1-penalised quadratic, with the coefficients' signs held fixed."""

from typing import NamedTuple

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor, remove, solve_lower, solve_upper
from fastsolve.linalg.vectors import fill

_TIE = 1.0 + 1e-12  # members that reach zero this close together leave together


class SignedPoint(NamedTuple):
    """Arrays indexed by the factor's labels. A weight above `kink_above` forbids crossing zero."""

    coef: Floats
    sign: Floats
    weight: Floats
    kink_above: float


@jit("step")
def newton_step(
    factor: Factor,
    point: SignedPoint,
    slopes: Floats,
    step: Floats,
    direction: Floats,
    stop: StopFlag,
) -> None:
    """Fill `step` with a move to the minimum over the members that survive it.

    Each time a member reaches zero it leaves the factor, and the rest go on. `slopes` holds the
    objective's rate of descent for each position in the factor; it and `direction` are used up.
    """
    coef, sign, members = point.coef, point.sign, factor.members
    fill(step, 0.0)
    solve_lower(factor, slopes)
    left = 1.0  # a partial step shrinks the whole slope by one factor
    while left > 0.0 and not stop_requested(stop):
        size, length = factor.size[0], 1.0
        for position in range(size):
            direction[position] = left * slopes[position]
        solve_upper(factor, direction)
        for position in range(size):
            j = members[position]
            room, closing = sign[j] * (coef[j] + step[j]), -sign[j] * direction[position]
            if room < length * closing and point.weight[j] > point.kink_above:
                length = room / abs(closing)
        for position in range(size - 1, -1, -1):
            j = members[position]
            room, closing = sign[j] * (coef[j] + step[j]), -sign[j] * direction[position]
            step[j] += length * direction[position]
            reached = room < _TIE * length * closing + 1e-300 and closing > 0.0
            if reached and point.weight[j] > point.kink_above:
                step[j] = -coef[j]
                remove(factor, position, slopes)
        left *= 1.0 - length
        if factor.size[0] == size:
            break
