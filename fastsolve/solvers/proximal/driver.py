"""Run the proximal loop in stretches, and choose what to do between them.

A stretch ends at convergence or a stall, after each iteration if the user is watching, and often
enough for Python to see Ctrl-C.
"""

from typing import Any

import numpy as np

from fastsolve.linalg.design import SPARSE, Design
from fastsolve.solvers.fits import Work
from fastsolve.solvers.proximal.active_columns import COPIED_ONE_IN, with_active_columns
from fastsolve.solvers.proximal.arguments import Task
from fastsolve.solvers.proximal.handover import finish_by_engine
from fastsolve.solvers.proximal.loop import advance
from fastsolve.solvers.proximal.losses import SQUARED, Loss
from fastsolve.solvers.proximal.outliers import OutlierGuard
from fastsolve.solvers.proximal.prox import Penalty
from fastsolve.solvers.proximal.refine import most_steps, refine
from fastsolve.solvers.proximal.scaling import scale_rows
from fastsolve.solvers.proximal.units import Restated
from fastsolve.solvers.proximal.workspace import (
    CONVERGED,
    DIVERGED,
    NO_MOMENTUM,
    RESTARTED,
    RUNNING,
    STALLED,
    Workspace,
)

HAND_OVER_AFTER = 2000  # iterations before the engine is called; tuned on the benchmark workloads

# Rough costs, counted in multiplications. They only decide how often the loop returns to Python.
_COST_OF_A_STRETCH = 2e8
_COST_PER_ENTRY = 60  # of an iteration, for each coefficient and each score
_COST_PER_ITERATION = 1000


class Driver:
    """One solve. `problem` is replaced whenever a classifier's columns are rescaled."""

    def __init__(self, task: Task, problem: Restated, loss: Loss, work: Workspace) -> None:
        self.task = task
        self.loss = loss
        self.work = work
        self.state = work.state[0]
        self.objectives: list[float] = []
        self.methods = ["ISTA" if task.settings.momentum == NO_MOMENTUM else "FISTA"]
        if problem.scales.size or problem.shifts.size:
            self.methods.append("rescaled columns")
        self.engine_work: Work | None = None
        self.may_hand_over = task.settings.momentum == RESTARTED and not task.settings.step
        self.is_compiled = type(problem.operator) is Design and type(problem.penalty) is Penalty
        self._adopt(problem)

    def _adopt(self, problem: Restated) -> None:
        """Set the `operator` that the loop takes, and the iterations in a `stretch`."""
        task = self.task
        self.problem = problem
        if not self.is_compiled:
            self.operator: Any = problem.operator
            self.stretch = task.settings.max_iter
            return
        design = problem.operator
        width = self.loss.width
        copies_help = task.settings.momentum == RESTARTED and width == 1 and design.layout != SPARSE
        memory = np.empty(design.values.size // COPIED_ONE_IN if copies_help else 0)
        self.operator = with_active_columns(design, memory)
        cost = width * (design.values.size + _COST_PER_ENTRY * (design.n_rows + design.n_columns))
        self.stretch = 1 + int(_COST_OF_A_STRETCH / (cost + _COST_PER_ITERATION))

    def run(self) -> None:
        """Iterate until convergence or `max_iter`."""
        task = self.task
        width = task.layout.width
        loop: Any = advance if self.is_compiled else advance.py_func  # type: ignore[attr-defined]
        guard = None if self.loss.kind == SQUARED else OutlierGuard(self.loss, self.work)
        is_watched = task.history or task.callback is not None
        status = RUNNING
        done = 0
        while status != CONVERGED and done < task.settings.max_iter:
            count = 1 if is_watched else self.stretch
            if guard:
                count = min(count, guard.due - done)
            status = loop(self.operator, self.loss, self.problem.penalty, self.work, width, count)
            done = int(self.state["iterations"])
            if status == DIVERGED:
                raise ValueError(self._why_diverged())
            if status == STALLED:
                self._relieve_stall(done)
            if guard:
                self._review(guard)
            if is_watched:
                self._report()
            status = int(self.state["status"])

    def _relieve_stall(self, done: int) -> None:
        """Choose a second-order method for a point that is stationary or slow, and uncertified."""
        problem = self.problem
        if self.may_hand_over and done >= HAND_OVER_AFTER:
            self.may_hand_over = False
            self.engine_work = finish_by_engine(problem, self.loss, self.work)
        elif self.loss.kind == SQUARED and type(problem.penalty) is Penalty:
            # Run as Python, a long refinement lets Ctrl-C in between its products.
            is_brief = self.is_compiled and most_steps(done) <= self.stretch
            newton: Any = refine if is_brief else refine.py_func  # type: ignore[attr-defined]
            newton(problem.operator, self.loss, problem.penalty, self.work, self.task.layout.width)
            self.methods.append("Newton refinement")

    def _review(self, guard: OutlierGuard) -> None:
        reviewed = guard.review(self.problem)
        if reviewed is not self.problem:
            self._adopt(reviewed)
            self.methods.append("rescaled without outliers")

    def _report(self) -> None:
        """Record the last iteration, and show it to the callback."""
        objective = float(self.state["objective"])
        self.objectives.append(objective)
        if self.task.callback is not None:
            coef = self.work.coefs.current
            scales = self.problem.scales
            coef = scale_rows(coef, scales) if scales.size else coef.copy()
            self.task.callback(self.task.layout.view(coef), objective)

    def _why_diverged(self) -> str:
        step = self.task.settings.step
        if step:
            return f"the iterations diverged, so step={step:g} is too large; leave it out"
        return "the iterations diverged: A gave NaN or is not linear, or the penalty is not convex"

    def work_done(self) -> Work:
        """What ran, for `Fit.work`."""
        methods = self.methods.copy()
        products = int(self.state["products"])
        if self.state["partial_gradients"]:
            methods.append("active columns")
        engine = self.engine_work
        if engine is None:
            return Work(tuple(dict.fromkeys(methods)), products)
        methods += ["LASSO engine", *engine.methods]
        return engine._replace(
            methods=tuple(dict.fromkeys(methods)), passes=products + engine.passes
        )
