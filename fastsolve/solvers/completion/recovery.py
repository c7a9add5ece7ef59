"""The matrix of least nuclear norm that fits general linear measurements."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from fastsolve import checks
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion.low_rank import LowRank
from fastsolve.solvers.completion.soft_impute import check_limits
from fastsolve.solvers.constrained import check_system
from fastsolve.solvers.operators import Operator
from fastsolve.solvers.penalties import Layout, Nuclear
from fastsolve.solvers.splitting import Norm, minimise_norm, refuse_bound


def _with_orthonormal_rows(A: Any, y: Any, tol: float) -> tuple[Any, Any]:
    """The same equations, in the form that the iteration is quickest on."""
    checks.require_finite_matrix(A, "A")
    basis, upper, order = linalg.qr(A.T, mode="economic", pivoting=True, check_finite=False)
    rank = int((np.abs(upper.diagonal()) > 1e-12 * abs(upper[0, 0])).sum())
    level = (
        linalg.lstsq(upper[:rank].T, y[order], lapack_driver="gelsy")[0] if rank else np.empty(0)
    )
    if (
        smallest := float(np.linalg.norm(upper[:rank].T @ level - y[order]))
    ) > tol * np.linalg.norm(y):
        refuse_bound(0.0, smallest)
    return (np.ascontiguousarray(basis[:, :rank].T), level) if rank else (A, y)


def low_rank_recovery(
    A: Any, y: Any, shape: tuple[int, int], *, tol: float = 1e-6, max_iter: int = 10_000
) -> LowRank:
    """Minimise ``‖X‖∗`` subject to ``A @ X.ravel() = y``, to `tol` of the norm of y.

    `A` is a real matrix or operator with a column for each entry of an X of this `shape`.

    Examples
    --------
    >>> low_rank_recovery([[1, 0, 0, 0], [0, 1, 0, 0]], [3, 4], (2, 2)).s.round(4)
    array([5.])
    """
    (A, y), limits = check_system(A, y), check_limits(None, tol, max_iter)
    if checks.is_complex(y):
        raise TypeError("A and y must hold real numbers")
    layout, system = Layout(checks.matrix_shape(shape, A.shape[1]), np.float64), (A, y)
    if not (checks.is_operator(A) or sparse.issparse(A)):
        system = _with_orthonormal_rows(A, y, max(limits.tol, 1e-12))
    nuclear = Norm(
        Nuclear(1.0).for_kernel(layout), lambda g: float(np.linalg.norm(layout.view(g), 2))
    )
    found = minimise_norm(
        Operator(system[0], False), system[1], 0.0, nuclear, limits.tol / 2, limits.max_iter
    )

    # The projection onto the equations leaves a tail of tiny singular values: cut what can go.
    U, s, Vt = np.linalg.svd(layout.view(found.x), full_matrices=False)
    rank = int((np.cumsum(s[::-1]) > limits.tol / 2 * s.sum()).sum())
    while rank < s.size and np.linalg.norm(
        A @ (U[:, :rank] * s[:rank] @ Vt[:rank]).ravel() - y
    ) > limits.tol * np.linalg.norm(y):
        rank += 1
    objective, none = float(s[:rank].sum()), np.empty(0, np.int64)
    gap = max(found.gap - (found.objective - objective), 0.0)
    warn_unconverged("low_rank_recovery", not found.converged, 1)
    return LowRank(
        U[:, :rank], s[:rank], Vt[:rank], objective, gap, found.n_iter, found.converged, none, none
    )
