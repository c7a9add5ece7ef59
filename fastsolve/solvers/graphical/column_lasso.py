"""The small LASSO behind one column of W: minimise ½βᵀGβ − sᵀβ + Σ penaltyᵢ·|βᵢ|.

G has a unit diagonal. A few passes of coordinate descent usually suffice. If not, an active-set
method finishes exactly, by Newton steps with the signs held fixed.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load, load_at, padded, splat, store, where_positive
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor, empty_factor, extend
from fastsolve.linalg.products import add_multiple, eight_offsets
from fastsolve.linalg.signed_newton import SignedPoint, newton_step
from fastsolve.linalg.vectors import aligned, fill, zeros

_SMALLEST_PIVOT = 1e-15  # A squared pivot below this is rounding error, so G counts as singular.

# The rest were tuned on the benchmark workloads. A Cholesky factor costs about as much as this many
# passes of coordinate descent, plus one for each dozen candidates.
_FEWEST_PASSES = 3
_CANDIDATES_PER_PASS = 12
# The active-set method ends after this many steps that fail to cut the violation to this share.
_MOST_IDLE_STEPS = 20
_PROGRESS = 0.9


class ColumnLasso(NamedTuple):
    """Room for the problem. With m candidates, the rows of `gram` are padded(m) apart."""

    gram: Floats  # G
    penalty: Floats
    coef: Floats  # β
    negative_gradient: Floats  # s − Gβ
    # The rest is for the active-set method.
    factor: Factor  # of G on the active candidates
    sign: Floats  # of each active candidate, and 0 for the others
    room: Floats  # which each function divides as it needs, and which holds nothing between them


@jit("allocating")
def empty_lasso(capacity: int) -> ColumnLasso:
    width = padded(capacity)
    vectors = zeros(4 * width + LANES * (width + 2 * LANES))
    return ColumnLasso(
        gram=aligned(width * width),
        penalty=vectors[:width],
        coef=vectors[width : 2 * width],
        negative_gradient=vectors[2 * width : 3 * width],
        factor=empty_factor(width + LANES),
        sign=vectors[3 * width : 4 * width],
        room=vectors[4 * width :],
    )


@jit("inline")
def update_gradient(lasso: ColumnLasso, count: int, i: int, move: float) -> None:
    """Account for a `move` of coefficient i."""
    width = padded(count)
    add_multiple(lasso.gram, i * width, -move, lasso.negative_gradient, width)


@jit("step")
def _violation(lasso: ColumnLasso, count: int) -> float:
    """The worst breach of the optimality conditions."""
    worst = splat(0.0)
    for i in range(0, count, LANES):
        coef = load(lasso.coef, i)
        slope = load(lasso.negative_gradient, i)
        penalty = load(lasso.penalty, i)
        if_nonzero = abs(where_positive(coef, slope - penalty, slope + penalty))
        if_zero = abs(slope) - penalty
        worst = max(worst, where_positive(abs(coef), if_nonzero, if_zero))
    return float(largest(worst))


@jit("step")
def _descend(lasso: ColumnLasso, count: int) -> None:
    """One pass of coordinate descent."""
    for i in range(count):
        old = lasso.coef[i]
        penalty = lasso.penalty[i]
        unpenalised = old + lasso.negative_gradient[i]
        new = unpenalised - max(min(unpenalised, penalty), -penalty)
        if new != old:
            update_gradient(lasso, count, i, new - old)
            lasso.coef[i] = new


@jit("inline")
def _set_sign(lasso: ColumnLasso, i: int) -> None:
    """A coefficient at zero takes the sign in which the objective falls."""
    coef = lasso.coef[i]
    lasso.sign[i] = math.copysign(1.0, coef if coef != 0.0 else lasso.negative_gradient[i])


@jit("step")
def _activate(lasso: ColumnLasso, count: int, tolerance: float) -> bool:
    """Add the support and the violators to the factor. False if G is not positive definite."""
    factor = lasso.factor
    n_active = factor.size[0]
    fill(lasso.sign[:count], 0.0)
    for position in range(n_active):
        _set_sign(lasso, factor.members[position])
    for i in range(count):
        violates = abs(lasso.negative_gradient[i]) - lasso.penalty[i] > tolerance
        if lasso.sign[i] == 0.0 and (lasso.coef[i] != 0.0 or violates):
            _set_sign(lasso, i)
            factor.members[n_active] = i
            n_active += 1

    # The factor grows by up to eight columns at once, since a vector register holds eight.
    products = lasso.room
    for size in range(factor.size[0], n_active, LANES):
        n_new = min(n_active - size, LANES)
        new_columns = eight_offsets(factor.members[:n_active], size, 1)
        for position in range(size + n_new):
            row = factor.members[position] * padded(count)
            store(products, LANES * position, load_at(lasso.gram, new_columns, row))
        extend(factor, n_new, products, _SMALLEST_PIVOT)
        if factor.size[0] < size + n_new:
            return False
    return True


@jit("step")
def _minimise_over_active(lasso: ColumnLasso, count: int, stop: StopFlag) -> None:
    """Move to the minimum over the active candidates, dropping those that reach zero."""
    factor = lasso.factor
    capacity = lasso.coef.size
    step = lasso.room[:count]
    slopes = lasso.room[capacity : 2 * capacity]
    direction = lasso.room[2 * capacity : 3 * capacity]
    for position in range(factor.size[0]):
        i = factor.members[position]
        slopes[position] = lasso.negative_gradient[i] - lasso.penalty[i] * lasso.sign[i]
    point = SignedPoint(coef=lasso.coef, sign=lasso.sign, weight=lasso.penalty, kink_above=0.0)
    newton_step(factor, point, slopes, step, direction, stop)
    for i in range(count):
        if step[i] != 0.0:
            update_gradient(lasso, count, i, step[i])
            lasso.coef[i] += step[i]


@jit("step")
def solve_lasso(
    lasso: ColumnLasso, count: int, tolerance: float, exact: bool, stop: StopFlag
) -> bool:
    """Solve for the first `count` candidates. False if G proves not to be positive definite.

    An `exact` solve goes straight to the active-set method.
    """
    if not exact:
        for _ in range(_FEWEST_PASSES + count // _CANDIDATES_PER_PASS):
            if _violation(lasso, count) <= tolerance:
                return True
            _descend(lasso, count)

    lasso.factor.size[0] = 0
    least_violation = math.inf
    idle_steps = 0
    while idle_steps < _MOST_IDLE_STEPS and not stop_requested(stop):
        violation = _violation(lasso, count)
        if violation <= tolerance:
            break
        idle_steps = 0 if violation < _PROGRESS * least_violation else idle_steps + 1
        least_violation = min(least_violation, violation)
        if not _activate(lasso, count, 0.5 * tolerance):
            return False
        _minimise_over_active(lasso, count, stop)
    return True
