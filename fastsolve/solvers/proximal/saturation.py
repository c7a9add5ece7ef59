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
from fastsolve.solvers.proximal import loop, losses
from fastsolve.solvers.proximal.prox import lower_bound
from fastsolve.solvers.proximal.units import Restated, reach_of, rebalanced, weighted_lengths

_SHORTEST_WAIT = 20  # iterations between measurements, once outliers have been found


class Watch:
    """Checks each certificate of a classifier, and keeps its columns balanced among outliers."""

    def __init__(self, loss: losses.Loss, work: loop.Work) -> None:
        self.loss, self.work, self.state = loss, work, work.state[0]
        self.due = int(self.state["max_iter"])  # the iteration by which to call `review`

    def review(self, problem: Restated) -> Restated:
        """Withdraw a bound that rests on an outlier. Return the problem to go on with."""
        state = self.state
        done, converged = int(state["iterations"]), state["status"] == loop.CONVERGED
        best, proven = state["best"], state["proven"]
        if converged and proven > 0 and best - proven <= state["tol"] * best:
            state["lower"] = proven
            return problem
        finished = converged or done == state["max_iter"]
        slow = state["status"] == loop.IN_DOUBT and done >= loop.SLOW_AFTER
        if not (finished or slow or done >= self.due):
            return problem

        shrinkage, watching = self._measure(problem), self.due < state["max_iter"]
        if converged and not watching and shrinkage.max() == 1:
            return problem
        if finished:  # only then is the last gradient sure to be whole
            state["status"], state["lower"] = loop.RUNNING, state["proven"]
            tangent = loop.last_tangent(self.work, False)
            loop.note_bound(self.work, lower_bound(problem.penalty, tangent))
            if state["status"] == loop.CONVERGED or done == state["max_iter"]:
                return problem
        in_use = self.work.coefs[loop.CURRENT] != 0
        if not (watching or converged or (shrinkage[in_use] > BALANCED**2).any()):
            return problem
        self.due = min(done + max(_SHORTEST_WAIT, done // 16), int(state["max_iter"]))
        state["lower"] = state["proven"]
        return self._rebalance(problem) if state["search"] else problem

    def _pulls(self) -> Floats:
        """The size of the loss's gradient, with a row for each sample."""
        return np.abs(self.work.scores[loop.PULL]).reshape(-1, self.loss.width)

    def _measure(self, problem: Restated) -> Floats:
        """Set the loop's `reach`. Return how many times shorter each coefficient's column is."""
        centred, plain = self.loss.fit_intercept, problem.inverse_lengths.repeat(self.loss.width)
        lengths = [weighted_lengths(problem, pull**2, centred) for pull in self._pulls().T]
        shares = np.column_stack(lengths).ravel() * plain
        # A column of length zero has no gradient to hide.
        shrinkage = 1.0 / np.where((shares > 0) & (shares < 1 / BALANCED), shares, 1.0)
        unit = math.sqrt(2.0 * self.state["null_loss"])
        self.work.reach[:] = reach_of(problem.penalty, plain * shrinkage) * unit
        return np.asarray(shrinkage)

    def _rebalance(self, problem: Restated) -> Restated:
        """Rescale the columns to like curvature, so that one step length suits them all."""
        loss, coefs, pulls = self.loss, self.work.coefs, self._pulls().sum(axis=1)
        curvatures = np.sign(pulls) if loss.kind == losses.SQUARED_HINGE else pulls
        lengths = weighted_lengths(problem, curvatures, loss.fit_intercept)
        problem, factors = rebalanced(problem, lengths, coefs.shape[1])
        if factors.size:
            coefs /= factors.repeat(loss.width)
            lengths *= factors
            self._measure(problem)
        # The search lengthens a step too slowly to follow a curvature that falls this fast.
        step = lengths.max() ** -2.0 if lengths.any() else 0.0
        if factors.size or step > BALANCED**2 * self.state["next_step"]:
            self.state["next_step"] = step
        return problem
