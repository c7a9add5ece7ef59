"""A shortcut for tall logistic regressions with no L1 term: L-BFGS on X in place.

With every column in use, a working set is only a copy of X, and a Newton step costs as much as
dozens of products. If these steps do not reach a certificate soon, the engine takes over.
"""

import collections
import math

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs.checks import Matrix
from fastsolve.solvers.regression.engine.certificate import ORTHOGONAL
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, L2, MEAN, Problem
from fastsolve.solvers.regression.engine.solutions import LBFGS, Solutions
from fastsolve.solvers.regression.newton.model import (
    DIRECTION,
    MARGIN,
    ROW_COUNT,
    SIGN,
    WEIGHT,
    WRONG,
    evaluate,
    mean_bend,
)
from fastsolve.solvers.regression.newton.steps import small_enough

_MOST_STEPS, _MEMORY = 80, 20
_SURE = 40.0  # a margin this large hides a row from the gradient, and so could hide a separation


def applies(problem: Problem, alpha: float) -> bool:
    n, p = problem.design.n_rows, problem.design.n_columns
    if (
        n < 10 * p
        or problem.design.values.size < 100_000
        or problem.positive
        or problem.has_huge_means
        or problem.rows.size < n
    ):
        return False
    return alpha == 0 or not problem.table[L1, problem.table[INVERSE_NORM] > 0].any()


class _Objective:
    """Over the coefficients of centred unit columns, and then the intercept."""

    def __init__(self, matrix: Matrix, y: Floats, problem: Problem, alpha: float) -> None:
        table, self.matrix, self.n = problem.table[:, : matrix.shape[1]], matrix, y.size
        self.means, self.scales, self.ridge = (
            table[MEAN],
            table[INVERSE_NORM],
            np.append(alpha * table[L2], 0.0),
        )
        self.rows, self.centred = np.zeros((ROW_COUNT, problem.root_weights.size)), problem.centred
        self.rows[SIGN, : y.size], self.rows[WEIGHT] = 2 * y, problem.root_weights**2
        self.point, self.signed = (
            np.zeros(self.ridge.size),
            (self.rows[SIGN] * self.rows[WEIGHT])[: y.size],
        )
        self.loss = evaluate(self.rows, 0.0)[0]

    def slope(self) -> tuple[Floats, float]:
        """Minus the gradient, and the norm of the dual point."""
        pull = self.signed * self.rows[WRONG, : self.n]
        total, norm = (
            pull.sum(),
            math.sqrt(abs(pull @ (self.rows[SIGN] * self.rows[WRONG])[: self.n])),
        )
        forces = np.append(
            self.scales * (pull @ self.matrix - total * self.means), total * self.centred
        )
        return forces - self.ridge * self.point, norm

    def move(self, way: Floats, rate: float) -> Floats:
        """Go along `way` until the descent, which starts at `rate`, has mostly ended."""
        coef, rows = way[:-1] * self.scales, self.rows
        scores = self.matrix @ coef + (way[-1] - self.means @ coef) if coef.any() else way[-1]
        np.multiply(rows[SIGN, : self.n], scores, out=rows[DIRECTION, : self.n])
        weighted, length, last = rows[WEIGHT] * rows[DIRECTION], 1.0, (0.0, rate)
        for attempt in range(5):
            self.loss = evaluate(rows, length)[0]
            left = weighted @ rows[WRONG] - (self.ridge * way) @ (self.point + length * way)
            if abs(left) <= 0.2 * rate or attempt == 4 or left == last[1]:
                break
            ahead = length + left * (length - last[0]) / (last[1] - left)
            last, length = (length, left), min(max(ahead, 0.1 * length), 4 * length)
        rows[MARGIN] += length * rows[DIRECTION]
        self.point += length * way
        return length * way

    def centre(self) -> None:
        """Newton steps on the intercept alone, after which the dual point sums to zero."""
        for _ in range(3 * self.centred):
            total, wrong = self.signed @ self.rows[WRONG, : self.n], self.rows[WRONG]
            step = total / (self.rows[WEIGHT] @ (wrong * (1 - wrong)) + 1e-300)
            self.move(np.append(np.zeros(self.scales.size), step), math.inf)


def _direction(
    slope: Floats, pairs: collections.deque[tuple[Floats, Floats]], diagonal: Floats
) -> Floats:
    way, amounts = slope.copy(), []
    for step, change in reversed(pairs):
        amounts.append(step @ way / (step @ change))
        way -= amounts[-1] * change
    way /= diagonal
    for step, change in pairs:
        way += (amounts.pop() - change @ way / (step @ change)) * step
    return way


def solve(
    matrix: Matrix,
    y: Floats,
    problem: Problem,
    alpha: float,
    tol: float,
    max_iter: int,
    stop: StopFlag,
) -> Solutions | None:
    objective, pairs = (
        _Objective(matrix, y, problem, alpha),
        collections.deque[tuple[Floats, Floats]](maxlen=_MEMORY),
    )
    (slope, norm), ridged = objective.slope(), objective.ridge > 0

    def certificate(slope: Floats, norm: float) -> tuple[float, float, bool]:
        value = objective.loss + objective.ridge @ objective.point**2 / 2
        gap = (slope[ridged] ** 2 / objective.ridge[ridged]).sum() / 2 + np.abs(
            slope * objective.point
        )[~ridged].sum()
        return value, gap, bool((np.abs(slope[~ridged]) <= ORTHOGONAL * norm).all())

    for n_iter in range(1, min(_MOST_STEPS, max_iter) + 1):
        way = _direction(slope, pairs, mean_bend(objective.rows) + objective.ridge)
        step, before = objective.move(way, float(slope @ way)), slope
        slope, norm = objective.slope()
        value, gap, orthogonal = certificate(np.append(slope[:-1], 0.0), norm)
        if (
            stop[0]
            or not value < 1
            or (n_iter == _MOST_STEPS // 3 and np.abs(slope).max() > 1e-4 * norm)
        ):
            break
        if step @ (before - slope) > 0:
            pairs.append((step, before - slope))
        if orthogonal and gap <= small_enough(tol) * value:
            objective.centre()
            value, gap, orthogonal = certificate(*(found := objective.slope()))
            slope = found[0]
            doubtful = not ridged[:-1].all() and objective.rows[MARGIN].max() > _SURE
            if doubtful:
                break
            if orthogonal and gap <= tol * value:
                coef, used = (
                    objective.point[:-1] * objective.scales,
                    np.flatnonzero(objective.point[:-1]),
                )
                report = [
                    objective.point[-1] - objective.means @ coef,
                    value,
                    gap,
                    n_iter,
                    1.0,
                    0.0,
                    0.0,
                    0.0,
                    LBFGS,
                ]
                return Solutions(np.array([0, used.size]), used, coef[used], np.array([report]))
    return None
