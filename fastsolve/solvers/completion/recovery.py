"""Minimise ‖X‖∗ subject to A·vec(X) = y (Recht, Fazel and Parrilo, 2010).

The iteration is the one that basis pursuit uses on operators, with the nuclear norm for its norm.
The equations are scaled to rows of unit norm, so that their units do not matter, and made
orthonormal if A is dense or small. The answer is then checked on the equations as they were given.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import norm
from scipy import linalg, sparse

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion.limits import check_limits
from fastsolve.solvers.completion.low_rank import LowRank
from fastsolve.solvers.proximal.layout import Layout
from fastsolve.solvers.proximal.operators import Operator
from fastsolve.solvers.proximal.penalties import Nuclear
from fastsolve.solvers.pursuit.api import check_system
from fastsolve.solvers.pursuit.splitting import Norm, Outcome, minimise_norm, refuse_bound

_SMALL = 2**18  # entries, up to which a sparse A or an operator is worth writing out
_PROBES = 16  # random products that estimate an operator's row norms
_DEPENDENT = 1e-12  # the distance from the other rows at which a unit row adds nothing
_FINEST_TOL = 1e-11
_ROUNDING = 4 * 2.0**-52  # the relative error that is charged to a decomposition of unit rows


class _Equations(NamedTuple):
    """The user's equations, and the norm of each row of A."""

    A: Any
    y: Floats
    norms: Floats

    def misfit(self, x: Floats) -> tuple[float, float]:
        """‖Ax − y‖/‖y‖, and the worse of that, less rounding, and the same for rows of norm 1."""
        if not self.y.any():
            return 0.0, 0.0
        fitted = self.A.matvec(x) if checks.is_operator(self.A) else self.A @ x
        errors = np.abs(fitted - self.y)
        # A huge row whose y is 0 can be met only as closely as its product can be computed.
        beyond_rounding = np.maximum(errors - 16 * _ROUNDING * norm(x) * self.norms, 0.0)
        size = linalg.norm(self.y)
        scaled = linalg.norm(errors / self.norms) / linalg.norm(self.y / self.norms)
        return linalg.norm(errors) / size, max(linalg.norm(beyond_rounding) / size, scaled)


class _System(NamedTuple):
    """Equivalent equations, in the form that the iteration is quickest on."""

    operator: Operator
    y: Floats
    drift: float = 0.0  # how far rounding may have moved their solutions, relative to ‖x‖


def _written_out(A: Any) -> Floats:
    if sparse.issparse(A):
        return np.asarray(A.toarray())
    operator = Operator(A, False)
    return np.array(
        [operator.adjoint_times(np.eye(1, A.shape[0], i)[0]) for i in range(A.shape[0])]
    )


def _row_norms(A: Any) -> Floats:
    """Exact for a matrix, and estimated for an operator. A row of zeros counts as the largest."""
    if checks.is_operator(A):
        operator = Operator(A, False)
        if operator.frame_bound:
            return np.full(A.shape[0], math.sqrt(operator.frame_bound))
        rng = np.random.default_rng(0)
        norms = np.zeros(A.shape[0])
        for _ in range(_PROBES):
            norms = np.hypot(norms, operator.times(rng.standard_normal(A.shape[1])))
        norms /= math.sqrt(_PROBES)
    else:
        checks.require_finite_matrix(A, "A")
        # Dividing by each row's largest entry first keeps the squares in range.
        largest = abs(A).max(axis=1)
        largest = np.ravel(largest.toarray()) if sparse.issparse(A) else largest
        scaled = sparse.diags_array(1 / np.maximum(largest, 1e-300)) @ A
        norms = largest * np.sqrt((scaled * scaled).sum(axis=1))
    return np.where(norms > 0, norms, norms.max() or 1.0)


def _with_unit_rows(equations: _Equations) -> _System:
    from scipy.sparse.linalg import aslinearoperator  # slow to import, and seldom needed

    A, y, norms = equations
    scaling = sparse.diags_array(1 / norms)
    if checks.is_operator(A):
        scaled = aslinearoperator(scaling) @ A
        scaled.dtype = A.dtype  # which tells how closely its adjoint can be expected to match
    else:
        scaled = scaling @ A
    return _System(Operator(scaled, False), y / norms)


def _with_orthonormal_rows(equations: _Equations, tol: float) -> _System:
    A, y, norms = equations
    basis, upper, order = linalg.qr(
        A.T / norms, overwrite_a=True, mode="economic", pivoting=True, check_finite=False
    )
    rank = int((np.abs(upper.diagonal()) > _DEPENDENT).sum())
    if rank == 0:
        refuse_bound(0.0, float(linalg.norm(y)))
    rows = upper[:rank].T  # in the coordinates of the basis
    target = (y / norms)[order]
    if rank == y.size:
        coordinates = linalg.solve_triangular(rows, target, lower=True)
    else:
        coordinates = linalg.lstsq(rows, target, lapack_driver="gelsy")[0]
        if norm(rows @ coordinates - target) > tol * norm(target):
            # The equations contradict each other. Report by how much, in the user's units.
            given = rows * norms[order, None]
            closest = linalg.lstsq(given, y[order], lapack_driver="gelsy")[0]
            refuse_bound(0.0, float(linalg.norm(given @ closest - y[order])))
    inverse = linalg.lapack.dtrtri(upper[:rank, :rank])[0]
    operator = Operator(np.ascontiguousarray(basis[:, :rank].T), False)
    return _System(operator, coordinates, drift=_ROUNDING * float(norm(inverse)))


def _minimise(system: _System, layout: Layout, tol: float, max_iter: int) -> Outcome:
    def spectral_norm(x: Floats) -> float:
        return float(norm(layout.view(x), 2))

    nuclear = Norm(Nuclear(1.0).for_kernel(layout), spectral_norm)
    try:
        return minimise_norm(system.operator, system.y, 0.0, nuclear, tol, max_iter)
    except ValueError as error:
        raise ValueError(f"{error}, with the rows of A scaled to unit norm") from error


def _certified(
    found: Outcome, equations: _Equations, drift: float, layout: Layout, tol: float, n_iter: int
) -> LowRank:
    """The point found, measured against the user's equations."""
    U, s, Vt = np.linalg.svd(layout.view(found.x), full_matrices=False)
    # The projection onto the equations leaves a tail of tiny singular values: cut what can go.
    least = int((np.cumsum(s[::-1]) > tol / 2 * s.sum()).sum())
    for rank in range(least, np.count_nonzero(s) + 1):
        residual, misfit = equations.misfit((U[:, :rank] * s[:rank] @ Vt[:rank]).ravel())
        if misfit <= tol:
            break
    objective = float(s[:rank].sum())
    # The dual point has spectral norm 1, which limits what a drift can do to its bound.
    lower = found.objective - found.gap - drift * math.sqrt(s.size) * float(norm(s))
    gap = max(objective - max(lower, 0.0), 0.0) if misfit <= tol else math.inf
    return LowRank(
        U[:, :rank],
        s[:rank],
        Vt[:rank],
        objective=objective,
        gap=gap,
        n_iter=n_iter,
        converged=bool(found.converged and gap <= tol * objective),
        empty_rows=np.empty(0, np.int64),
        empty_columns=np.empty(0, np.int64),
        residual=float(residual),
    )


def low_rank_recovery(
    A: Any, y: Any, shape: tuple[int, int], *, tol: float = 1e-6, max_iter: int = 10_000
) -> LowRank:
    """Minimise ``‖X‖∗`` subject to ``A @ X.ravel() = y``, to `tol` of the norm of y.

    `A` is a real matrix or operator with a column for each entry of an X of this `shape`. The
    equations also hold to `tol` once each row of A is scaled to unit norm.

    Examples
    --------
    >>> low_rank_recovery([[1, 0, 0, 0], [0, 1, 0, 0]], [3, 4], (2, 2)).s.round(4)
    array([5.])
    """
    A, y = check_system(A, y)
    limits = check_limits(None, tol, max_iter)
    tol = max(limits.tol, _FINEST_TOL)
    if checks.is_complex(y):
        raise TypeError("A and y must hold real numbers")
    layout = Layout(checks.matrix_shape(shape, A.shape[1]), np.float64)
    if not isinstance(A, np.ndarray) and math.prod(A.shape) <= _SMALL:
        A = _written_out(A)
    equations = _Equations(A, y, _row_norms(A))
    if isinstance(A, np.ndarray) and y.any():
        system = _with_orthonormal_rows(equations, tol)
    else:
        system = _with_unit_rows(equations)

    inner_tol = tol / 2
    n_iter = 0
    while True:
        found = _minimise(system, layout, inner_tol, limits.max_iter - n_iter)
        n_iter += found.n_iter
        fit = _certified(found, equations, system.drift, layout, tol, n_iter)
        # In the user's units a few rows may outweigh the rest, and need to be met more closely.
        may_improve = found.converged and n_iter < limits.max_iter and inner_tol > _FINEST_TOL / 10
        if fit.converged or not may_improve or system.drift > tol:
            break
        inner_tol *= min(0.1 * tol / max(fit.residual, tol), 0.1)
    warn_unconverged("low_rank_recovery", not fit.converged, 1)
    return fit
