"""Measure a classifier's columns on the rows that still have a say in the fit.

A row far on its own side adds next to nothing to the gradient or the curvature. If it holds an
outlier, it still sets its column's length. The loop would then take steps that are far too short
for that column, and forgive its whole gradient as rounding error. The rounding of Σ aᵢ·rᵢ goes by
the terms aᵢ·rᵢ, so a certificate has to stand with each row weighted by rᵢ².
"""

import math

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.linalg.balancing import BALANCED
from fastsolve.solvers.proximal.bounds import Tangent, lower_bound
from fastsolve.solvers.proximal.certificate import allowance_for, note_bound
from fastsolve.solvers.proximal.loop import SLOW_AFTER
from fastsolve.solvers.proximal.losses import SQUARED_HINGE, Loss
from fastsolve.solvers.proximal.penalty_forms import groups_of
from fastsolve.solvers.proximal.scaling import coefficient_scales
from fastsolve.solvers.proximal.units import Restated, rebalanced, weighted_lengths
from fastsolve.solvers.proximal.workspace import CONVERGED, RUNNING, STALLED, Workspace

# Once outliers have been found, the columns are measured again after this many iterations, or
# after this share of those so far if that is more. Tuned on the benchmark workloads.
_SHORTEST_WAIT = 20
_WAIT_SHARE = 1 / 16


class OutlierGuard:
    """Checks each certificate of a classifier, and keeps its columns balanced among outliers."""

    def __init__(self, loss: Loss, work: Workspace) -> None:
        self.loss = loss
        self.work = work
        self.state = work.state[0]
        self.max_iter = int(self.state["max_iter"])
        self.due = self.max_iter  # the iteration by which to call `review`

    def review(self, problem: Restated) -> Restated:
        """Withdraw a bound that rests on an outlier. Return the problem to go on with."""
        state = self.state
        done = int(state["iterations"])
        converged = state["status"] == CONVERGED
        if converged and self._is_proven():
            state["bound"] = state["proven_bound"]
            return problem
        finished = converged or done == self.max_iter
        is_slow = state["status"] == STALLED and done >= SLOW_AFTER
        if not (finished or is_slow or done >= self.due):
            return problem

        shrinkage = self._measure(problem)
        found_before = self.due < self.max_iter
        if converged and not found_before and shrinkage.max() == 1:
            return problem
        if finished:  # Only then is the last gradient sure to be full.
            self._certify_again(problem)
            if state["status"] == CONVERGED or done == self.max_iter:
                return problem
        in_use = self.work.coefs.current != 0
        if not (found_before or converged or (shrinkage[in_use] > BALANCED**2).any()):
            return problem
        self.due = min(done + max(_SHORTEST_WAIT, int(_WAIT_SHARE * done)), self.max_iter)
        state["bound"] = state["proven_bound"]
        return self._rebalance(problem) if state["searches_step"] else problem

    def _is_proven(self) -> bool:
        """Whether the tolerance is met with no allowance for rounding at all."""
        objective = self.state["best_objective"]
        proven = self.state["proven_bound"]
        return bool(proven > 0 and objective - proven <= self.state["tol"] * objective)

    def _certify_again(self, problem: Restated) -> None:
        """Replace the bound with that of the last tangent, on the columns as now measured."""
        work = self.work
        self.state["status"] = RUNNING
        self.state["bound"] = self.state["proven_bound"]
        base = self.state["tangent_base"]
        tangent = Tangent(base, work.correlation, work.coefs.trial, work.coef_scale)
        allowance = allowance_for(work.state, work.residual)
        note_bound(work.state, lower_bound(problem.penalty, tangent, allowance))

    def _residual_sizes(self) -> Floats:
        """|residual|, with a row for each sample."""
        return np.abs(self.work.residual).reshape(-1, self.loss.width)

    def _measure(self, problem: Restated) -> Floats:
        """Set `coef_scale`. Return how many times shorter each coefficient's column is."""
        by_class = [
            weighted_lengths(problem, residual**2, self.loss.fit_intercept)
            for residual in self._residual_sizes().T
        ]
        weighted = np.column_stack(by_class).ravel()
        plain = problem.lengths.repeat(self.loss.width)
        # A column of length zero has no gradient to hide.
        has_shrunk = (weighted > 0) & (BALANCED * weighted < plain)
        lengths = np.where(has_shrunk, weighted, plain)
        scales = coefficient_scales(lengths, groups_of(problem.penalty), lengths.size)
        self.work.coef_scale[:] = scales * math.sqrt(2.0 * self.state["null_loss"])
        return np.asarray(np.divide(plain, weighted, out=np.ones(plain.size), where=has_shrunk))

    def _rebalance(self, problem: Restated) -> Restated:
        """Rescale the columns to like curvature, so that one step length suits them all."""
        loss = self.loss
        work = self.work
        residuals = self._residual_sizes().sum(axis=1)
        curvatures = np.sign(residuals) if loss.kind == SQUARED_HINGE else residuals
        lengths = weighted_lengths(problem, curvatures, loss.fit_intercept)
        problem, factors = rebalanced(problem, lengths, work.best_coef.size)
        if factors.size:
            for coef in (*work.coefs, work.best_coef):
                coef /= factors.repeat(loss.width)
            lengths *= factors
            self._measure(problem)
        # The search lengthens a step too slowly to follow a curvature that falls this fast.
        step = lengths.max() ** -2.0 if lengths.any() else 0.0
        if factors.size or step > BALANCED**2 * self.state["next_step"]:
            self.state["next_step"] = step
        return problem
