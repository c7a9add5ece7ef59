"""The result of every completion solver."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.results import Result, warn_unconverged
from fastsolve.solvers.completion.new_rows import regress_rows
from fastsolve.solvers.completion.observed import Observed, check_observed
from fastsolve.solvers.completion.offsets import Offsets
from fastsolve.solvers.completion.rows import entries_at
from fastsolve.solvers.completion.sampling import Sampling
from fastsolve.solvers.completion.spectrum import NEGLIGIBLE, Factors


def _positions(index: Any, name: str, size: int) -> Ints:
    array = np.asarray(index)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must be whole-number positions, not {array.dtype}")
    if array.size and not 0 <= array.min() <= array.max() < size:
        raise ValueError(
            f"{name} must be from 0 to {size - 1}, but spans {array.min()} to {array.max()}"
        )
    return array.astype(np.int64)


@dataclass(frozen=True, eq=False, repr=False)
class LowRank(Result):
    """The matrix ``U @ np.diag(s) @ Vt``, plus any offsets, and its certificate.

    Attributes
    ----------
    U, s, Vt
        A thin singular value decomposition, with `s` positive and descending.
    objective, gap, n_iter, converged
        The optimum is at least ``objective - gap``. The gap is inf if `residual` exceeds `tol`.
    empty_rows, empty_columns
        Those with no observation. Nothing can be inferred for them, so their factors are zero.
    alpha
        The penalty of `soft_impute`; otherwise 0.
    offsets
        With ``center=True``: their `mean`, `rows` and `columns`. Otherwise None.
    residual
        How far the matrix is from meeting its constraints, relative to their norm; 0 with none.
    column_names
        The column labels, if the input was a table.
    """

    U: Floats
    s: Floats
    Vt: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool
    empty_rows: Ints
    empty_columns: Ints
    alpha: float = 0.0
    offsets: Offsets | None = None
    residual: float = 0.0
    column_names: Names = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.offsets:
            self.offsets.rows.setflags(write=False)
            self.offsets.columns.setflags(write=False)

    @property
    def rank(self) -> int:
        return self.s.size

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.U), self.Vt.shape[1]

    def predict(self, rows: Any, cols: Any) -> Any:
        """The entries at these positions, which broadcast against each other."""
        i = _positions(rows, "rows", self.shape[0])
        j = _positions(cols, "cols", self.shape[1])
        try:
            i, j = np.broadcast_arrays(i, j)
        except ValueError:
            raise ValueError(
                f"rows and cols must pair up, but have shapes {i.shape} and {j.shape}"
            ) from None
        checks.require_memory(4 * i.size, "this many predictions")
        if i.size < sum(self.shape):  # too few to repay a copy of the factors
            values = np.einsum("...k,k,k...->...", self.U[i], self.s, self.Vt[:, j])
        else:
            left = np.ascontiguousarray(self.U * self.s)
            right = self.Vt.T.copy()
            values = entries_at(left, right, i.flatten(), j.flatten()).reshape(i.shape)
        if self.offsets:
            values = values + self.offsets.at(i, j)
        return values[()]  # a scalar, for scalar positions

    def to_dense(self) -> Floats:
        checks.require_memory(self.shape[0] * self.shape[1], "the dense matrix (see predict)")
        dense = self.U * self.s @ self.Vt
        if self.offsets:
            dense += self.offsets.columns
            dense += self.offsets.mean + self.offsets.rows[:, None]
        return dense

    def _check_new_rows(self, M: Any) -> Observed:
        observed = check_observed(M, new_rows=True)
        order = tables.positions(observed.column_names, "M", self.column_names, "the fit")
        if order:
            observed = observed.with_columns(order)
        if observed.shape[1] != self.shape[1]:
            raise ValueError(f"M has {observed.shape[1]} columns, but the fit has {self.shape[1]}")
        return observed

    def fold_in(self, M: Any) -> "LowRank":
        """Complete new rows, given as for `soft_impute`, with the column factors held fixed.

        Each is a ridge regression on them, the one that the fitted rows solve too. The columns of
        a table are matched by name.
        """
        observed = self._check_new_rows(M)
        offsets = None
        if self.offsets:
            offsets = self.offsets.for_rows(observed)
            observed = offsets.removed_from(observed)
        roots = np.sqrt(self.s)
        fit = regress_rows(observed, np.ascontiguousarray(self.Vt.T * roots), self.alpha)
        warn_unconverged("fold_in", not fit.converged, 1)

        # The new rows are coef·diag(roots)·Vt. Decomposing the first two factors restores an SVD.
        seen = np.diff(observed.starts()) > 0
        left, s, rotation = np.linalg.svd(fit.coef[seen] * roots, full_matrices=False)
        kept = s > NEGLIGIBLE * s.max(initial=0.0)
        U = np.zeros((seen.size, s.size))
        U[seen] = left
        return LowRank(
            U[:, kept],
            s[kept],
            rotation[kept] @ self.Vt,
            objective=fit.objective,
            gap=fit.gap,
            n_iter=0,
            converged=fit.converged,
            empty_rows=np.flatnonzero(~seen),
            empty_columns=self.empty_columns,
            alpha=self.alpha,
            offsets=offsets,
            column_names=self.column_names,
        )

    def __repr__(self) -> str:
        note = ""
        if self.empty_rows.size or self.empty_columns.size:
            note = f", {self.empty_rows.size} rows and {self.empty_columns.size} columns unobserved"
        return (
            f"LowRank({self.shape[0]}×{self.shape[1]} of rank {self.rank}{note}, "
            f"objective={self.objective:.6g}, gap={self.gap:.1e}, converged={self.converged})"
        )


class Certificate(NamedTuple):
    """These fields of a `LowRank`, in the data's units."""

    objective: float
    gap: float
    n_iter: int
    converged: bool
    residual: float = 0.0


def as_low_rank(
    sampling: Sampling,
    X: Factors,
    certificate: Certificate,
    alpha: float = 0.0,
    offsets: Offsets | None = None,
) -> LowRank:
    """The result for the user's matrix, from the factors X of `sampling`."""
    U, V = sampling.restore(X.U, X.V)
    return LowRank(
        U,
        sampling.scale * X.s,
        V.T,
        objective=float(certificate.objective),
        gap=float(certificate.gap),
        n_iter=certificate.n_iter,
        converged=bool(certificate.converged),
        empty_rows=np.flatnonzero(~sampling.has_row),
        empty_columns=np.flatnonzero(~sampling.has_column),
        alpha=alpha,
        offsets=offsets,
        residual=float(certificate.residual),
        column_names=sampling.column_names,
    )
