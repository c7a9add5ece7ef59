"""Basis pursuit, and least squares in an L1 ball."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from fastsolve.arrays import StopFlag
from fastsolve.inputs import checks, tables
from fastsolve.parallel import parallel_map
from fastsolve.results import warn_unconverged
from fastsolve.solvers.fits import Fit, Work
from fastsolve.solvers.proximal.api import minimise
from fastsolve.solvers.proximal.arguments import Schedule, check_values
from fastsolve.solvers.proximal.layout import Layout
from fastsolve.solvers.proximal.operators import Operator, as_floats
from fastsolve.solvers.proximal.penalties import L1, L1Ball
from fastsolve.solvers.proximal.workspace import RESTARTED
from fastsolve.solvers.pursuit.certificate import L1_BOUND, RESIDUAL_BOUND, Constraint
from fastsolve.solvers.pursuit.lasso import LASSO_PATH, MULTIPLIERS, SIMPLEX, Problem
from fastsolve.solvers.pursuit.solve import Answer, solve_constrained
from fastsolve.solvers.pursuit.splitting import Norm, minimise_norm, refuse_bound
from fastsolve.solvers.regression.choice import is_brief
from fastsolve.solvers.regression.data import plain_problem

_METHOD_NAMES = {LASSO_PATH: "LASSO path", SIMPLEX: "simplex", MULTIPLIERS: "method of multipliers"}
_LEAST_TOL = 1e-12  # on a matrix; rounding would keep a certificate from meeting a smaller one


def check_system(A: Any, y: Any) -> tuple[Any, Any]:
    """A as a matrix or an operator, and y as a vector that is complex if either is."""
    tables.require_same_rows(y, "y", A, "A")
    A = checks.linear_map(A, "A")
    is_complex = checks.is_complex(A) or checks.is_complex(y)
    values = check_values(y, "y", np.complex128 if is_complex else np.float64)
    if values.shape != A.shape[:1]:  # a single column is accepted too
        checks.vector(values.real, "y", A.shape[0], "row of A")
    return A, values.flatten()


def _is_real_matrix(A: Any, y: Any) -> bool:
    return not (checks.is_operator(A) or checks.is_complex(y))


@functools.cache
def _method_names(methods: int, finisher: int) -> tuple[str, ...]:
    """The methods that ran, ending with the one that found the answer."""
    ran = [flag for flag in _METHOD_NAMES if methods & flag]
    ran.sort(key=lambda flag: flag == (finisher or LASSO_PATH))
    return tuple(_METHOD_NAMES[flag] for flag in ran)


def _solve_on_matrix(A: Any, y: Any, constraint: Constraint, max_iter: int, names: Any) -> Fit:
    def solve(problem: Problem, stop: StopFlag) -> Answer:
        return solve_constrained(problem, y, constraint, max_iter, stop)

    problem = plain_problem(A, y, False, names)
    [found] = parallel_map(solve, [problem], 1, brief=is_brief(problem.design))
    if not math.isnan(found.smallest_residual):
        refuse_bound(constraint.level, found.smallest_residual)
    methods = _method_names(found.methods, found.finisher)
    return Fit(
        coef=found.coef,
        intercept=0.0,
        objective=found.objective,
        gap=found.gap,
        n_iter=found.n_iter,
        converged=found.converged,
        feature_names=names,
        residual=found.violation,
        work=Work(methods, found.passes, found.sweeps, found.factor_updates),
    )


def _pursue_by_products(A: Any, y: Any, sigma: float, tol: float, max_iter: int, names: Any) -> Fit:
    operator = Operator(A, checks.is_complex(y), names)
    layout = Layout(A.shape[1:], operator.dtype)
    l1 = Norm(L1(1.0).for_kernel(layout), lambda g: float(np.abs(layout.view(g)).max()))
    found = minimise_norm(operator, as_floats(y), sigma, l1, tol, max_iter)
    methods = ("primal-dual splitting",) if found.n_iter else ()
    return Fit(
        coef=layout.view(found.x),
        intercept=0.0,
        objective=found.objective,
        gap=found.gap,
        n_iter=found.n_iter,
        converged=found.converged,
        feature_names=names,
        residual=found.residual,
        work=Work(methods, passes=found.products),
    )


def _fit_ball_by_products(
    A: Any, y: Any, radius: float, tol: float, max_iter: int, names: Any
) -> Fit:
    schedule = Schedule(RESTARTED, None, tol, max_iter)
    fit = minimise(A, y, L1Ball(radius), "squared", False, None, schedule)
    scale = 2 * y.size  # FISTA's loss is ‖y − Ax‖²/2n.
    return dataclasses.replace(
        fit, objective=scale * fit.objective, gap=scale * fit.gap, feature_names=names
    )


def basis_pursuit(
    A: Any, y: Any, sigma: float = 0.0, *, tol: float = 1e-6, max_iter: int = 10_000
) -> Fit:
    """Minimise ``‖x‖₁`` subject to ``‖y − Ax‖₂ ≤ sigma``.

    Parameters
    ----------
    A : (n, p) array, sparse matrix or LinearOperator, real or complex
    y : (n,) array
    sigma : float
        A bound above 0 holds up to rounding; 0 holds to ``tol·‖y‖``, whatever the units of each
        equation. A bound that no x can meet is refused, with the smallest that some x can.
    tol : float
        Converged means ``gap <= tol * objective``. On a real matrix the finish is exact anyway.
    max_iter : int
        The most iterations on an operator, or for each stage of the solve on a matrix.

    Returns
    -------
    Fit
        Its `work` names the methods that ran, ending with the one that found the answer.

    Examples
    --------
    >>> basis_pursuit([[1, 0, 1], [0, 1, 1]], [2, 2]).coef.round(9)
    array([0., 0., 2.])
    """
    names = tables.column_names(A)
    A, y = check_system(A, y)
    sigma = checks.number(sigma, "sigma")
    tol = checks.number(tol, "tol")
    max_iter = checks.integer(max_iter, "max_iter")
    if _is_real_matrix(A, y):
        constraint = Constraint(RESIDUAL_BOUND, sigma, max(tol, _LEAST_TOL))
        fit = _solve_on_matrix(A, y, constraint, max_iter, names)
    else:
        fit = _pursue_by_products(A, y, sigma, tol, max_iter, names)
    warn_unconverged("basis_pursuit", not fit.converged, 1)
    return fit


def constrained_lasso(
    A: Any, y: Any, radius: float, *, tol: float = 1e-6, max_iter: int = 10_000
) -> Fit:
    """Minimise ``‖y − Ax‖₂²`` subject to ``‖x‖₁ ≤ radius``. The rest is as in `basis_pursuit`.

    Examples
    --------
    >>> constrained_lasso([[1, 0], [0, 1]], [3, 2], 2).coef.round(9)
    array([1.5, 0.5])
    """
    names = tables.column_names(A)
    A, y = check_system(A, y)
    radius = checks.number(radius, "radius")
    tol = checks.number(tol, "tol")
    max_iter = checks.integer(max_iter, "max_iter")
    if _is_real_matrix(A, y):
        constraint = Constraint(L1_BOUND, radius, max(tol, _LEAST_TOL))
        fit = _solve_on_matrix(A, y, constraint, max_iter, names)
    else:
        fit = _fit_ball_by_products(A, y, radius, tol, max_iter, names)
    warn_unconverged("constrained_lasso", not fit.converged, 1)
    return fit
