"""ISTA and FISTA, on matrices and on operators.

`minimise` is the whole of a call: check it (`arguments`), restate it in like units (`units`),
iterate (`driver`), and build the result.
"""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.linalg.linear import forward
from fastsolve.results import warn_unconverged
from fastsolve.solvers.fits import Fit
from fastsolve.solvers.proximal.arguments import Callback, Schedule, Task, check_task
from fastsolve.solvers.proximal.driver import Driver
from fastsolve.solvers.proximal.intercept import evaluate
from fastsolve.solvers.proximal.losses import LOGISTIC, MULTINOMIAL, SQUARED, make_loss
from fastsolve.solvers.proximal.operators import as_floats
from fastsolve.solvers.proximal.penalty_forms import groups_of
from fastsolve.solvers.proximal.prox import ELASTIC, Penalty
from fastsolve.solvers.proximal.scaling import scale_rows
from fastsolve.solvers.proximal.units import Restated, restate
from fastsolve.solvers.proximal.workspace import (
    NESTEROV,
    NO_MOMENTUM,
    RESTARTED,
    Workspace,
    begin,
    finish,
)
from fastsolve.solvers.regression.families.separation import SEPARABLE


def minimise(
    A: Any, y: Any, penalty: Any, loss: Any, fit_intercept: Any, init: Any, schedule: Schedule
) -> Fit:
    """`ista` or `fista`, with no warning."""
    task = check_task(A, y, penalty, loss, fit_intercept, init, schedule)
    problem = restate(task)
    target = task.target
    target_mean = 0.0
    if task.fit_intercept and task.loss_kind == SQUARED:
        # A huge mean in y would take the residuals' digits.
        target_mean = target.mean(axis=0)
        target = target - target_mean
    flat_target = as_floats(target)
    width = flat_target.size // len(target)
    smooth_loss = make_loss(task.loss_kind, width, task.fit_intercept, flat_target)
    work = begin(smooth_loss, problem.lengths, groups_of(problem.penalty), task.settings)
    if task.init is not None:
        _start_from_init(task, problem, work)
    driver = Driver(task, problem, smooth_loss, work)
    driver.run()
    return _as_fit(task, driver, target_mean)


def _start_from_init(task: Task, problem: Restated, work: Workspace) -> None:
    coef = work.coefs.current
    coef[:] = as_floats(task.init)
    if problem.scales.size:
        coef[:] = scale_rows(coef, 1.0 / problem.scales)
    forward(problem.operator, coef, task.layout.width, work.scores.current)
    work.state["products"] += 1


def _refuse_separation(task: Task, objective: float) -> None:
    """With no penalty, a likelihood has no maximum once every row is classified rightly."""
    penalty = task.penalty
    if type(penalty) is not Penalty or penalty.kind != ELASTIC:
        return
    is_unpenalised = not (penalty.first.any() or penalty.second.any())
    # One row on the wrong side would cost log 2.
    if is_unpenalised and objective * len(task.target) < math.log(2):
        raise ValueError(SEPARABLE)


def _intercept(task: Task, driver: Driver, coef: Floats, target_mean: Any) -> Any:
    """The best intercept for the best point, which is `coef` in the user's units."""
    layout = task.layout
    loss = driver.loss
    problem = driver.problem
    scores = np.empty(loss.target.size)
    forward(problem.operator, driver.work.best_coef, layout.width, scores)
    driver.state["products"] += 1
    evaluate(loss, scores, np.empty(scores.size))
    intercept = (loss.level - loss.centre).view(layout.dtype).reshape(layout.shape[1:])
    intercept += target_mean
    if problem.shifts.size:
        intercept -= problem.shifts @ coef
    if loss.kind == MULTINOMIAL:
        intercept -= intercept.mean()
    return intercept if intercept.ndim else intercept.item()


def _as_fit(task: Task, driver: Driver, target_mean: Any) -> Fit:
    work = driver.work
    layout = task.layout
    outcome = finish.py_func(work.state, work.best_coef, driver.problem.scales)  # type: ignore[attr-defined]
    has_likelihood = task.loss_kind in (LOGISTIC, MULTINOMIAL)
    if has_likelihood:
        _refuse_separation(task, outcome.objective)
    coef = layout.view(outcome.coef).copy()
    if task.fit_intercept:
        intercept = _intercept(task, driver, coef, target_mean)
    elif coef.ndim == 1:
        intercept = 0j if layout.parts > 1 else 0.0
    else:
        intercept = np.zeros(coef.shape[1], layout.dtype)
    return Fit(
        coef=coef,
        intercept=intercept,
        objective=outcome.objective,
        gap=outcome.gap,
        n_iter=outcome.n_iter,
        converged=outcome.converged,
        feature_names=task.names,
        classes=task.classes,
        history=np.array(driver.objectives) if task.history else None,
        has_likelihood=has_likelihood,
        residual=outcome.stationarity,
        work=driver.work_done(),
    )


def fista(
    A: Any,
    y: Any,
    penalty: Any = None,
    *,
    loss: str = "squared",
    fit_intercept: bool = False,
    restart: bool = True,
    step: float | None = None,
    init: Any = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
    history: bool = False,
    callback: Callback | None = None,
) -> Fit:
    """Minimise a mean loss of ``A @ x`` plus a penalty, by accelerated proximal gradient steps.

    Parameters
    ----------
    A : (n, p) array, sparse matrix or LinearOperator, real or complex
    y : (n,) or (n, k) array of values, or (n,) labels
    penalty : L1, ElasticNet, GroupL1, L1Ball, Nuclear, Box or None
        Or any object with ``value(x)`` and ``prox(x, step)``.
    loss : {"squared", "logistic", "squared_hinge", "multinomial"}
        The first is ``(1/2n)‖y − Ax‖²``. The last has a column of coefficients for each class.
    fit_intercept : bool
        Add an unpenalised intercept.
    restart : bool
        Drop the momentum whenever it points uphill. False gives Beck and Teboulle's iteration.
    step : float, optional
        A constant step, at most 1/L for a gradient with Lipschitz constant L. Found by default.
    init : array, optional
        Coefficients to start from.
    tol : float
        Stop once ``gap <= tol * objective``, or the gap is rounding error.
    max_iter : int
    history : bool
        Keep the objective after each iteration, as the result's `history`.
    callback : callable, optional
        Called as ``callback(coef, objective)`` after each iteration.

    Returns
    -------
    Fit

    Examples
    --------
    >>> from fastsolve import L1
    >>> fista([[-1], [0], [1]], [-1, 0, 1], L1(0.5)).coef.round(6)
    array([0.25])
    """
    momentum = RESTARTED if checks.flag(restart, "restart") else NESTEROV
    schedule = Schedule(momentum, step, tol, max_iter, history, callback)
    fit = minimise(A, y, penalty, loss, fit_intercept, init, schedule)
    warn_unconverged("fista", not fit.converged, 1)
    return fit


def ista(
    A: Any,
    y: Any,
    penalty: Any = None,
    *,
    loss: str = "squared",
    fit_intercept: bool = False,
    step: float | None = None,
    init: Any = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
    history: bool = False,
    callback: Callback | None = None,
) -> Fit:
    """`fista` without momentum, so that the objective never rises."""
    schedule = Schedule(NO_MOMENTUM, step, tol, max_iter, history, callback)
    fit = minimise(A, y, penalty, loss, fit_intercept, init, schedule)
    warn_unconverged("ista", not fit.converged, 1)
    return fit
