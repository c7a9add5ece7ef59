"""Basis pursuit, and least squares in an L1 ball."""

import dataclasses
import math
from typing import Any

import numpy as np

from fastsolve.arrays import StopFlag
from fastsolve.inputs import checks, tables
from fastsolve.parallel import parallel_map
from fastsolve.results import warn_unconverged
from fastsolve.solvers.fits import Fit
from fastsolve.solvers.proximal.api import Schedule, check_values, minimise
from fastsolve.solvers.proximal.loop import RESTARTED
from fastsolve.solvers.proximal.operators import Operator, as_floats
from fastsolve.solvers.proximal.penalties import L1, L1Ball, Layout
from fastsolve.solvers.pursuit.certificate import L1_BOUND, RESIDUAL_BOUND, Constraint
from fastsolve.solvers.pursuit.solve import Answer, solve_constrained
from fastsolve.solvers.pursuit.splitting import Norm, minimise_norm, refuse_bound
from fastsolve.solvers.regression.data import is_brief, plain_problem
from fastsolve.solvers.regression.engine.problem import Problem


def check_system(A: Any, y: Any) -> tuple[Any, Any]:
    """A as a matrix or an operator, and y as a vector that is complex if either is."""
    tables.require_same_rows(y, "y", A, "A")
    A = checks.linear_map(A, "A")
    values = check_values(
        y, "y", np.complex128 if checks.is_complex(A) or checks.is_complex(y) else np.float64
    )
    checks.vector(values.real, "y", A.shape[0], "row of A")
    return A, values.flatten()


def _needs_products(A: Any, y: Any) -> bool:
    return checks.is_operator(A) or checks.is_complex(y)


def _on_engine(A: Any, y: Any, constraint: Constraint, max_iter: int, names: Any) -> Fit:
    def solve(problem: Problem, stop: StopFlag) -> Answer:
        return solve_constrained(problem, y, constraint, max_iter, stop)

    problem = plain_problem(A, y, False, names)
    [found] = parallel_map(solve, [problem], 1, is_brief(problem.design))
    if not math.isnan(found.smallest_residual):
        refuse_bound(constraint.level, found.smallest_residual)
    figures = found.objective, found.gap, found.n_iter, found.converged
    return Fit(found.coef, 0.0, *figures, names, residual=found.violation)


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

    Examples
    --------
    >>> basis_pursuit([[1, 0, 1], [0, 1, 1]], [2, 2]).coef.round(9)
    array([0., 0., 2.])
    """
    names, (A, y) = tables.column_names(A), check_system(A, y)
    sigma, tol, max_iter = (
        checks.number(sigma, "sigma"),
        checks.number(tol, "tol"),
        checks.integer(max_iter, "max_iter"),
    )
    if _needs_products(A, y):
        operator = Operator(A, checks.is_complex(y), names)
        layout = Layout(A.shape[1:], operator.dtype)
        l1 = Norm(L1(1.0).for_kernel(layout), lambda g: float(np.abs(layout.view(g)).max()))
        found = minimise_norm(operator, as_floats(y), sigma, l1, tol, max_iter)
        figures = found.objective, found.gap, found.n_iter, found.converged
        fit = Fit(layout.view(found.x), 0.0, *figures, names, residual=found.residual)
    else:
        fit = _on_engine(A, y, Constraint(RESIDUAL_BOUND, sigma, max(tol, 1e-12)), max_iter, names)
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
    names, (A, y) = tables.column_names(A), check_system(A, y)
    radius, tol, max_iter = (
        checks.number(radius, "radius"),
        checks.number(tol, "tol"),
        checks.integer(max_iter, "max_iter"),
    )
    if _needs_products(A, y):
        fit = minimise(
            A, y, L1Ball(radius), "squared", False, None, Schedule(RESTARTED, None, tol, max_iter)
        )
        fit = dataclasses.replace(
            fit, objective=2 * y.size * fit.objective, gap=2 * y.size * fit.gap, feature_names=names
        )
    else:
        fit = _on_engine(A, y, Constraint(L1_BOUND, radius, max(tol, 1e-12)), max_iter, names)
    warn_unconverged("constrained_lasso", not fit.converged, 1)
    return fit
