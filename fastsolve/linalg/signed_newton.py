"""The Newton step of an L1-penalised quadratic, with the coefficients' signs held fixed.

With fixed signs the penalty is linear, so one solve with the Cholesky factor gives the minimum. If
the way there takes a coefficient through zero, the step stops at zero, that column leaves the
factor, and the rest go on. This is the inner loop of Lawson and Hanson's active-set method (1974).
"""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor, remove, solve_lower, solve_upper
from fastsolve.linalg.rounding import TINY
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

    `slopes` holds the negative gradient for each position in the factor. It and `direction` are
    overwritten.
    """
    fill(step, 0.0)
    solve_lower(factor, slopes)
    remaining = 1.0  # A partial step shrinks the whole gradient by one factor.
    while remaining > 0.0 and not stop_requested(stop):
        size = factor.size[0]
        for position in range(size):
            direction[position] = remaining * slopes[position]
        solve_upper(factor, direction)

        # The step ends at the minimum, or where the first coefficient reaches zero.
        length = 1.0
        for position in range(size):
            j = np.uint64(factor.members[position])
            distance = point.sign[j] * (point.coef[j] + step[j])
            speed = -point.sign[j] * direction[position]
            if distance < length * speed and point.weight[j] > point.kink_above:
                length = distance / abs(speed)

        # Going backwards, a removal leaves the positions that are still to come as they were.
        for position in range(size - 1, -1, -1):
            j = np.uint64(factor.members[np.uint64(position)])
            change = direction[np.uint64(position)]
            distance = point.sign[j] * (point.coef[j] + step[j])
            speed = -point.sign[j] * change
            step[j] += length * change
            reaches_zero = distance < _TIE * length * speed + TINY and speed > 0.0
            if reaches_zero and point.weight[j] > point.kink_above:
                step[j] = -point.coef[j]
                remove(factor, position, slopes)
        remaining *= 1.0 - length
        if factor.size[0] == size:
            break
