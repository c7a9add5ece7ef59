"""Check the arguments of `ista` and `fista`, and put them in the form that the solver takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.solvers.proximal.layout import Layout
from fastsolve.solvers.proximal.losses import LOSS_NAMES, MULTINOMIAL, SQUARED
from fastsolve.solvers.proximal.operators import VECTORS_HELD
from fastsolve.solvers.proximal.penalties import kernel_penalty
from fastsolve.solvers.proximal.penalty_forms import convergence_test
from fastsolve.solvers.proximal.prox import TINY
from fastsolve.solvers.proximal.workspace import Settings

Callback = Callable[[Any, float], Any]

_EQUAL_WEIGHTS = np.empty(0)


class Schedule(NamedTuple):
    """How to iterate and what to report, as the user gave them."""

    momentum: int
    step: Any
    tol: Any
    max_iter: Any
    history: Any = False
    callback: Callback | None = None


class Task(NamedTuple):
    """A checked call."""

    A: Any  # a real matrix, or a `LinearOperator`
    target: Any  # a private copy, with a column for each column of the coefficients
    loss_kind: int
    fit_intercept: bool
    penalty: Any  # one of the forms in `penalty_forms`
    layout: Layout  # of the coefficients
    init: Any  # None for zeros
    settings: Settings
    history: bool
    callback: Callback | None
    names: Names
    classes: Any


def check_values(value: Any, name: str, dtype: Any) -> Any:
    """A finite array of this real or complex `dtype`."""
    if dtype is np.complex128 and checks.is_complex(value):
        return checks.complex_array(value, name)
    array = checks.real_array(value, name)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        checks.require_finite(array, name, tables.column_names(value))
    return array.astype(dtype, copy=False)


def _check_target(y: Any, n: int, kind: int, dtype: Any) -> tuple[Any, Any]:
    """The target of this `kind` of loss, and the classes if it has any."""
    if kind == SQUARED:
        values = check_values(y, "y", dtype)
        if values.ndim not in (1, 2) or len(values) != n or values.size == 0:
            raise ValueError(
                f"y must have one value or row for each row of A, {n} in all, but has shape "
                f"{values.shape}"
            )
        return values.flatten() if values.size == n else values.copy(), None
    if dtype is np.complex128:
        raise TypeError(f'loss="{LOSS_NAMES[kind]}" needs a real A and y')
    classes, codes = checks.labels(y, n, "row of A", _EQUAL_WEIGHTS, binary=kind != MULTINOMIAL)
    if kind != MULTINOMIAL:
        return 2.0 * codes - 1.0, classes
    k = classes.size
    checks.require_memory(8 * n * k + k * k, f"y, with {k} classes,")
    return (codes[:, None] == np.arange(k)).astype(float), classes


def _check_init(init: Any, layout: Layout, names: Names, responses: Names) -> Any:
    ordered = tables.by_coefficient(init, "init", names, responses)
    start = check_values(ordered, "init", layout.dtype)
    if start.shape != layout.shape:
        raise ValueError(f"init must have shape {layout.shape}, not {start.shape}")
    return start


def _check_settings(schedule: Schedule, test: int) -> Settings:
    step = 0.0 if schedule.step is None else checks.number(schedule.step, "step", TINY)
    tol = checks.number(schedule.tol, "tol")
    max_iter = checks.integer(schedule.max_iter, "max_iter")
    return Settings(schedule.momentum, step, tol, max_iter, test)


def check_task(
    A: Any, y: Any, penalty: Any, loss: Any, fit_intercept: Any, init: Any, schedule: Schedule
) -> Task:
    tables.require_same_rows(y, "y", A, "A")
    names = tables.column_names(A)
    responses = tables.column_names(y)
    on_matrix = not checks.is_operator(A)
    A = checks.linear_map(A, "A")
    n, p = A.shape
    loss_kind = LOSS_NAMES.index(checks.choice(loss, "loss", LOSS_NAMES))
    fit_intercept = checks.flag(fit_intercept, "fit_intercept")
    dtype = np.complex128 if checks.is_complex(A) or checks.is_complex(y) else np.float64
    target, classes = _check_target(y, n, loss_kind, dtype)
    if loss_kind == MULTINOMIAL:
        responses = tuple(classes.tolist())
    layout = Layout((p, *target.shape[1:]), dtype)
    checks.require_memory(VECTORS_HELD * layout.width * (n + p), "solving for this A and y")
    callback = schedule.callback
    if not (callback is None or callable(callback)):
        raise TypeError("callback must be a function of the coefficients and the objective")
    if init is not None:
        init = _check_init(init, layout, names, responses)
    penalty = kernel_penalty(penalty, layout, names, responses)
    settings = _check_settings(schedule, convergence_test(penalty, on_matrix))
    history = checks.flag(schedule.history, "history")
    return Task(
        A=A,
        target=target,
        loss_kind=loss_kind,
        fit_intercept=fit_intercept,
        penalty=penalty,
        layout=layout,
        init=init,
        settings=settings,
        history=history,
        callback=callback,
        names=names,
        classes=classes,
    )
