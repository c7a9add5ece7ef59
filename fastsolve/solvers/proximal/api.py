"""ISTA and FISTA, on matrices and on operators."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.linalg.design import SPARSE, Design
from fastsolve.linalg.linear import forward
from fastsolve.results import warn_unconverged
from fastsolve.solvers.fits import Fit
from fastsolve.solvers.proximal import loop, losses
from fastsolve.solvers.proximal.active_columns import with_shortcut
from fastsolve.solvers.proximal.handover import HAND_OVER_AFTER, finish_by_engine
from fastsolve.solvers.proximal.operators import Operator, as_floats
from fastsolve.solvers.proximal.penalties import Layout, convergence_test, kernel_penalty
from fastsolve.solvers.proximal.prox import ELASTIC, Penalty
from fastsolve.solvers.proximal.refine import budget, refine
from fastsolve.solvers.proximal.saturation import Watch
from fastsolve.solvers.proximal.units import Restated, reach_of, restate_matrix, restate_operator
from fastsolve.solvers.regression.data import NOTHING
from fastsolve.solvers.regression.families.separation import SEPARABLE

_LOSSES = ("squared", "logistic", "squared_hinge", "multinomial")  # in the kernel's order
_WORK_PER_CALL = 2e8  # products between returns to Python, where Ctrl-C is seen

Callback = Callable[[Any, float], Any]


class Schedule(NamedTuple):
    """How to iterate, and what to report."""

    momentum: int
    step: Any
    tol: Any
    max_iter: Any
    history: Any = False
    callback: Callback | None = None


def check_values(value: Any, name: str, dtype: Any) -> Any:
    if dtype is np.complex128 and checks.is_complex(value):
        return checks.complex_array(value, name)
    array = checks.real_array(value, name)
    checks.require_finite(array, name, tables.column_names(value))
    return array.astype(dtype, copy=False)


def _target(y: Any, n: int, kind: int, dtype: Any) -> tuple[Any, Any]:
    """The loss's target, with a column for each column of the coefficients, and the classes."""
    if kind == losses.SQUARED:
        values = check_values(y, "y", dtype)
        if values.ndim not in (1, 2) or len(values) != n or values.size == 0:
            raise ValueError(
                f"y must have one value or row for each row of A, {n} in all, but has shape "
                f"{values.shape}"
            )
        return values.ravel() if values.size == n else values, None
    if dtype is np.complex128:
        raise TypeError(f'loss="{_LOSSES[kind]}" needs a real A and y')
    classes, codes = checks.labels(y, n, "row of A", NOTHING, kind != losses.MULTINOMIAL)
    if kind != losses.MULTINOMIAL:
        return 2.0 * codes - 1.0, classes
    checks.require_memory(
        8 * n * classes.size + classes.size**2, f"y, with {classes.size} classes,"
    )
    return (codes[:, None] == np.arange(classes.size)).astype(float), classes


def _restate(
    A: Any, names: Names, target: Floats, penalty: Any, layout: Layout, centred: bool, rescale: bool
) -> Restated:
    size = math.prod(layout.shape) * layout.parts
    if checks.is_operator(A) or layout.parts > 1:
        operator = Operator(A, layout.parts > 1, names)
        return restate_operator(operator, penalty, size, centred, rescale)
    checked = target.copy() if target.ndim == 1 else np.abs(target).max(axis=1)  # for its range
    return restate_matrix(A, checked, names, penalty, size, centred, rescale)


def _stepper(problem: Restated, work: loop.Work, width: int, momentum: int) -> tuple[Any, int]:
    """The matrix as the compiled loop takes it, and the iterations that make a brief call."""
    design = problem.operator
    effort = width * design.values.size + 10 * (work.coefs.size + work.scores.size)
    plain = momentum != loop.RESTARTED or width > 1 or design.layout == SPARSE
    memory = np.empty(0 if plain else design.values.size // 3)
    return with_shortcut(design, memory), 1 + int(_WORK_PER_CALL / (effort + 1000))


def _iterate(
    problem: Restated,
    loss: losses.Loss,
    work: loop.Work,
    layout: Layout,
    schedule: Schedule,
    max_iter: int,
) -> tuple[Restated, Floats | None]:
    """Run the loop in stretches. Return the problem in its final units, and any history."""
    state, width, objectives = work.state[0], math.prod(layout.shape[1:]), []
    compiled = type(problem.operator) is Design and type(problem.penalty) is Penalty
    advance: Any = loop.advance if compiled else loop.advance.py_func  # type: ignore[attr-defined]
    stepper, stretch = problem.operator, max_iter
    if compiled:
        stepper, stretch = _stepper(problem, work, width, schedule.momentum)
    may_hand_over = schedule.momentum == loop.RESTARTED and schedule.step is None
    each = checks.flag(schedule.history, "history") or schedule.callback is not None
    watch = None if loss.kind == losses.SQUARED else Watch(loss, work)
    status, done = loop.RUNNING, 0
    while status != loop.CONVERGED and done < max_iter:
        count = 1 if each else min(stretch, watch.due - done) if watch else stretch
        status = advance(stepper, loss, problem.penalty, work, width, count)
        done = int(state["iterations"])
        if status == loop.DIVERGED:
            raise ValueError(
                f"the iterations diverged, so step={schedule.step} is too large; leave it out"
                if schedule.step
                else "the iterations diverged: A gave NaN or is not linear, or the penalty is "
                "not convex"
            )
        if status == loop.IN_DOUBT:
            if may_hand_over and done >= HAND_OVER_AFTER:
                finish_by_engine(problem, loss, work)
                may_hand_over = False
            elif loss.kind == losses.SQUARED and type(problem.penalty) is Penalty:
                # As Python, it lets Ctrl-C in between its products.
                brief = compiled and budget(done) <= stretch
                newton: Any = refine if brief else refine.py_func  # type: ignore[attr-defined]
                newton(problem.operator, loss, problem.penalty, work, width)
            status = state["status"]
        if watch:
            reviewed, status = watch.review(problem), state["status"]
            if compiled and reviewed is not problem:
                stepper, stretch = _stepper(reviewed, work, width, schedule.momentum)
            problem = reviewed
        if each:
            objectives.append(float(state["objective"]))
        if schedule.callback is not None:
            coef = problem.for_user(layout.view(work.coefs[loop.CURRENT].copy()))
            schedule.callback(coef, objectives[-1])
    return problem, np.array(objectives) if schedule.history else None


def _check_init(init: Any, layout: Layout) -> Any:
    start = check_values(init, "init", layout.dtype)
    if start.shape != layout.shape:
        raise ValueError(f"init must have shape {layout.shape}, not {start.shape}")
    return start


def _intercept(
    problem: Restated, loss: losses.Loss, coef: Floats, layout: Layout, level: Any
) -> Any:
    """The best intercept for the solver's flat `coef`, in the user's terms."""
    if not loss.fit_intercept:
        return np.zeros(layout.shape[1:], layout.dtype)
    scores = np.empty(loss.target.size)
    forward(problem.operator, coef, math.prod(layout.shape[1:]), scores)
    losses.evaluate(loss, scores, np.empty(scores.size))
    intercept = loss.offsets[losses.INTERCEPT].view(layout.dtype).reshape(layout.shape[1:]).copy()
    intercept += level
    if problem.shifts.size:
        intercept -= problem.shifts @ problem.for_user(layout.view(coef))
    if loss.kind == losses.MULTINOMIAL:
        intercept -= intercept.mean()
    return intercept


def minimise(
    A: Any, y: Any, penalty: Any, loss: Any, fit_intercept: Any, init: Any, schedule: Schedule
) -> Fit:
    tables.require_same_rows(y, "y", A, "A")
    names, responses = tables.column_names(A), tables.column_names(y)
    on_matrix = not checks.is_operator(A)
    A = checks.linear_map(A, "A")
    kind = _LOSSES.index(checks.choice(loss, "loss", _LOSSES))
    centred = checks.flag(fit_intercept, "fit_intercept")
    dtype = np.complex128 if checks.is_complex(A) or checks.is_complex(y) else np.float64
    target, classes = _target(y, A.shape[0], kind, dtype)
    if kind == losses.MULTINOMIAL:
        responses = tuple(classes.tolist())
    layout, width = Layout((A.shape[1], *target.shape[1:]), dtype), target[0].size
    checks.require_memory(16 * width * sum(A.shape), "solving for this A and y")
    if not (schedule.callback is None or callable(schedule.callback)):
        raise TypeError("callback must be a function of the coefficients and the objective")
    if init is not None:
        init = _check_init(tables.by_coefficient(init, "init", names, responses), layout)
    penalty = kernel_penalty(penalty, layout, names, responses)
    terms = loop.Terms(
        schedule.momentum,
        0.0 if schedule.step is None else checks.number(schedule.step, "step", 1e-300),
        checks.number(schedule.tol, "tol"),
        checks.integer(schedule.max_iter, "max_iter"),
        convergence_test(penalty, on_matrix),
    )

    # A step that the user gave is a length in the user's units.
    problem = _restate(A, names, target, penalty, layout, centred, rescale=not terms.step)
    # A huge mean in y would take the residuals' digits.
    level = target.mean(axis=0) if centred and kind == losses.SQUARED else 0.0
    smooth = losses.make_loss(kind, width * layout.parts, centred, as_floats(target - level))
    start, scores = as_floats(np.zeros(layout.shape, dtype)), np.zeros(smooth.target.size)
    if init is not None:
        start[:] = as_floats(problem.from_user(init))
        forward(problem.operator, start, width, scores)
    reach = reach_of(problem.penalty, problem.inverse_lengths.repeat(width * layout.parts))
    work = loop.begin(smooth, start, scores, reach, terms)
    problem, history = _iterate(problem, smooth, work, layout, schedule, terms.max_iter)

    state, coef = work.state[0], work.coefs[loop.BEST].copy()
    objective = float(state["best"])
    shortfall = max(objective - float(state["lower"]), 0.0)
    has_likelihood = kind in (losses.LOGISTIC, losses.MULTINOMIAL)
    if has_likelihood and type(penalty) is Penalty and penalty.kind == ELASTIC:
        unpenalised = not (penalty.first.any() or penalty.second.any())
        if unpenalised and objective * len(target) < math.log(2):  # so no row is misclassified
            raise ValueError(SEPARABLE)
    intercept = _intercept(problem, smooth, coef, layout, level)
    bounded = terms.test == loop.BOUND
    return Fit(
        problem.for_user(layout.view(coef)),
        intercept if intercept.ndim else intercept.item(),
        objective,
        shortfall if bounded else math.inf,
        int(state["iterations"]),
        bool(state["status"] == loop.CONVERGED),
        names,
        classes,
        history,
        has_likelihood,
        0.0 if bounded else shortfall / (abs(objective) + 1e-20 * state["null_loss"] + 1e-300),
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
    momentum = loop.RESTARTED if checks.flag(restart, "restart") else loop.NESTEROV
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
    schedule = Schedule(loop.NO_MOMENTUM, step, tol, max_iter, history, callback)
    fit = minimise(A, y, penalty, loss, fit_intercept, init, schedule)
    warn_unconverged("ista", not fit.converged, 1)
    return fit
