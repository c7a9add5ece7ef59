"""Minimise a family's mean loss plus a ridge term on a tall X, by L-BFGS (Liu and Nocedal, 1989).

With no L1 term every column is in use, so a working set would only be a copy of X, and a Newton
step would cost as much as dozens of products. If these steps do not reach a certificate soon,
Newton's method takes over.
"""

import collections
import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs.checks import Matrix
from fastsolve.solvers.regression.engine import solutions as report
from fastsolve.solvers.regression.engine.certificate import ORTHOGONAL
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, L2, MEAN, Problem
from fastsolve.solvers.regression.engine.solutions import Solutions
from fastsolve.solvers.regression.newton.rows import evaluate, rows_of
from fastsolve.solvers.regression.newton.steps import gap_goal

# These were tuned on the benchmark workloads.
_ROWS_PER_COLUMN, _FEWEST_ENTRIES = 10, 100_000  # of an X that is tall enough
_MOST_STEPS, _MEMORY = 80, 20
_CHECKPOINT, _COSINE_BY_THEN = 26, 1e-4  # a solve that is further off at this step is too slow
_LINE_STEPS, _FLAT_ENOUGH = 5, 0.2  # a line search ends at this share of its first slope
_INTERCEPT_STEPS = 3
_SATURATED = 40.0  # a score this large hides a row from the gradient, and so may hide a separation

Pairs = collections.deque[tuple[Floats, Floats]]  # recent steps, and their changes of gradient


def applies(problem: Problem, alpha: float) -> bool:
    design = problem.design
    is_tall = design.n_rows >= _ROWS_PER_COLUMN * design.n_columns
    is_plain = (
        not (problem.positive or problem.has_huge_means) and problem.rows.size == design.n_rows
    )
    if not (is_tall and is_plain and design.values.size >= _FEWEST_ENTRIES):
        return False
    return alpha == 0 or not problem.table[L1, problem.table[INVERSE_NORM] > 0].any()


class _Slope(NamedTuple):
    descent: Floats  # the objective's negative gradient
    dual_norm: float  # of the rows' negative gradients, which are the dual point


class _Certificate(NamedTuple):
    objective: float
    gap: float
    is_orthogonal: bool  # the dual point is, to every column with no ridge, so the gap is a bound


class _Objective:
    """The point holds the coefficients of the centred unit columns, and then the intercept."""

    def __init__(
        self, loss: Any, matrix: Matrix, y: Floats, problem: Problem, alpha: float
    ) -> None:
        table = problem.table[:, : matrix.shape[1]]
        self.loss = loss
        self.matrix = matrix
        self.means = table[MEAN]
        self.scales = table[INVERSE_NORM]
        self.ridge = np.append(alpha * table[L2], 0.0)
        self.has_intercept = problem.centred
        self.rows = rows_of(problem, y)
        self.point = np.zeros(self.ridge.size)
        self.value, _ = evaluate(loss, self.rows, 0.0)
        self.passes = 0

    def slope(self) -> _Slope:
        n = self.matrix.shape[0]
        gradients = self.rows.negative_gradient[:n]
        weighted = self.rows.weight[:n] * gradients
        total = weighted.sum()
        by_column = self.scales * (weighted @ self.matrix - total * self.means)
        descent = np.append(by_column, total if self.has_intercept else 0.0)
        self.passes += 1
        return _Slope(descent - self.ridge * self.point, math.sqrt(weighted @ gradients))

    def certificate(self, slope: _Slope) -> _Certificate:
        has_ridge = self.ridge > 0
        descent = slope.descent
        gap = (descent[has_ridge] ** 2 / self.ridge[has_ridge]).sum() / 2
        gap += np.abs(descent * self.point)[~has_ridge].sum()
        return _Certificate(
            objective=self.value + self.ridge @ self.point**2 / 2,
            gap=gap,
            is_orthogonal=bool((np.abs(descent[~has_ridge]) <= ORTHOGONAL * slope.dual_norm).all()),
        )

    def move(self, direction: Floats, rate: float) -> Floats:
        """Go along `direction` until the descent, which starts at `rate`, has mostly ended."""
        rows = self.rows
        coef = direction[:-1] * self.scales
        scores = direction[-1]
        if coef.any():
            scores = self.matrix @ coef + (direction[-1] - self.means @ coef)
            self.passes += 1
        rows.direction[: self.matrix.shape[0]] = scores
        weighted = rows.weight * rows.direction
        length, last_length, last_rate = 1.0, 0.0, rate
        for attempt in range(1, _LINE_STEPS + 1):
            self.value, _ = evaluate(self.loss, rows, length)
            point = self.point + length * direction
            new_rate = weighted @ rows.negative_gradient - (self.ridge * direction) @ point
            if (
                abs(new_rate) <= _FLAT_ENOUGH * rate
                or attempt == _LINE_STEPS
                or new_rate == last_rate
            ):
                break
            secant = length + new_rate * (length - last_length) / (last_rate - new_rate)
            last_length, last_rate = length, new_rate
            length = min(max(secant, 0.1 * length), 4 * length)
        rows.score[:] += length * rows.direction
        self.point = point
        return length * direction

    def fit_intercept(self) -> None:
        """Take Newton steps on the intercept alone, after which the dual point sums to zero."""
        rows = self.rows
        for _ in range(_INTERCEPT_STEPS if self.has_intercept else 0):
            step = (rows.weight @ rows.negative_gradient) / (rows.weight @ rows.curvature)
            self.move(np.append(np.zeros(self.scales.size), step), math.inf)

    def as_solutions(self, certificate: _Certificate, n_iter: int) -> Solutions:
        coef = self.point[:-1] * self.scales
        used = np.flatnonzero(coef)
        figures = np.zeros((1, report.REPORT_COLUMNS))
        figures[0, report.INTERCEPT] = self.point[-1] - self.means @ coef
        figures[0, report.OBJECTIVE] = certificate.objective
        figures[0, report.GAP] = certificate.gap
        figures[0, report.N_ITER] = n_iter
        figures[0, report.CONVERGED] = True
        figures[0, report.PASSES] = self.passes
        figures[0, report.METHODS] = report.LBFGS
        return Solutions(np.array([0, used.size]), used, coef[used], figures)


def _two_loop_direction(descent: Floats, pairs: Pairs, diagonal: Floats) -> Floats:
    direction = descent.copy()
    amounts = []
    for step, change in reversed(pairs):
        amounts.append(step @ direction / (step @ change))
        direction -= amounts[-1] * change
    direction /= diagonal
    for step, change in pairs:
        direction += (amounts.pop() - change @ direction / (step @ change)) * step
    return direction


def solve(
    loss: Any,
    matrix: Matrix,
    y: Floats,
    problem: Problem,
    alpha: float,
    tol: float,
    max_iter: int,
    stop: StopFlag,
) -> Solutions | None:
    """A certified solution, or None to leave the problem to Newton's method."""
    objective = _Objective(loss, matrix, y, problem, alpha)
    rows = objective.rows
    ceiling = 2 * objective.value
    pairs: Pairs = collections.deque(maxlen=_MEMORY)
    slope = objective.slope()
    for n_iter in range(1, min(_MOST_STEPS, max_iter) + 1):
        before = slope.descent
        direction = _two_loop_direction(
            before, pairs, rows.weight @ rows.curvature + objective.ridge
        )
        step = objective.move(direction, float(before @ direction))
        slope = objective.slope()
        # The intercept is fitted exactly at the end, so its own slope does not count yet.
        found = objective.certificate(slope._replace(descent=np.append(slope.descent[:-1], 0.0)))
        is_far = np.abs(slope.descent).max() > _COSINE_BY_THEN * slope.dual_norm
        if stop[0] or not found.objective < ceiling or (n_iter == _CHECKPOINT and is_far):
            return None
        if step @ (before - slope.descent) > 0:
            pairs.append((step, before - slope.descent))
        if not (found.is_orthogonal and found.gap <= gap_goal(tol) * found.objective):
            continue

        objective.fit_intercept()
        slope = objective.slope()
        found = objective.certificate(slope)
        if not objective.ridge[:-1].all() and np.abs(rows.score).max() > _SATURATED:
            return None
        if found.is_orthogonal and found.gap <= tol * found.objective:
            return objective.as_solutions(found, n_iter)
    return None
