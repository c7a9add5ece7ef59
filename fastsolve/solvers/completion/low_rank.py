"""The result of every completion solver."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.results import Result, warn_unconverged
from fastsolve.solvers.completion.new_rows import regress_rows
from fastsolve.solvers.completion.observed import Sampling, check_observed
from fastsolve.solvers.completion.offsets import Offsets
from fastsolve.solvers.completion.rows import entries_at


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
        i, j = _positions(rows, "rows", self.shape[0]), _positions(cols, "cols", self.shape[1])
        try:
            i, j = np.broadcast_arrays(i, j)
        except ValueError:
            raise ValueError(
                f"rows and cols must pair up, but have shapes {i.shape} and {j.shape}"
            ) from None
        checks.require_memory(4 * i.size, "this many predictions")
        if i.size < sum(self.shape):
            values = np.einsum("...k,k,k...->...", self.U[i], self.s, self.Vt[:, j])
        else:
            factors = np.ascontiguousarray(self.U * self.s), self.Vt.T.copy()
            values = entries_at(*factors, i.flatten(), j.flatten()).reshape(i.shape)
        return (values + self.offsets.at(i, j) if self.offsets else values)[()]

    def to_dense(self) -> Floats:
        checks.require_memory(self.shape[0] * self.shape[1], "the dense matrix (see predict)")
        dense = self.U * self.s @ self.Vt
        if self.offsets:
            dense += self.offsets.columns
            dense += self.offsets.mean + self.offsets.rows[:, None]
        return dense

    def fold_in(self, M: Any) -> "LowRank":
        """Complete new rows, given as for `soft_impute`, with the column factors held fixed.

        Each is a ridge regression on them, the one that the fitted rows solve too. The columns of
        a table are matched by name.
        """
        observed = check_observed(M, new_rows=True)
        if order := tables.positions(observed.column_names, "M", self.column_names, "the fit"):
            observed = observed.with_columns(order)
        if observed.shape[1] != self.shape[1]:
            raise ValueError(f"M has {observed.shape[1]} columns, but the fit has {self.shape[1]}")
        offsets = self.offsets and self.offsets.for_rows(observed)
        if offsets:
            observed = offsets.removed_from(observed)
        roots = np.sqrt(self.s)
        fit = regress_rows(observed, np.ascontiguousarray(self.Vt.T * roots), self.alpha)
        warn_unconverged("fold_in", not fit.converged, 1)
        seen = np.diff(observed.starts()) > 0
        left, s, turn = np.linalg.svd(fit.coef[seen] * roots, full_matrices=False)
        kept = s > 1e-15 * s.max(initial=0.0)
        U = np.zeros((seen.size, s.size))
        U[seen] = left
        return LowRank(
            U[:, kept],
            s[kept],
            turn[kept] @ self.Vt,
            fit.objective,
            fit.gap,
            n_iter=0,
            converged=fit.converged,
            empty_rows=np.flatnonzero(~seen),
            empty_columns=self.empty_columns,
            alpha=self.alpha,
            offsets=offsets,
            column_names=self.column_names,
        )

    def __repr__(self) -> str:
        empty = self.empty_rows.size, self.empty_columns.size
        note = f", {empty[0]} rows and {empty[1]} columns unobserved" if any(empty) else ""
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
    factors: tuple[Floats, Floats, Floats],
    certificate: Certificate,
    alpha: float = 0.0,
    offsets: Offsets | None = None,
) -> LowRank:
    """`factors` are U, s and V for `sampling`."""
    U, V = sampling.restore(factors[0], factors[2])
    return LowRank(
        U,
        sampling.scale * factors[1],
        V.T,
        float(certificate.objective),
        float(certificate.gap),
        certificate.n_iter,
        bool(certificate.converged),
        empty_rows=np.flatnonzero(~sampling.present[0]),
        empty_columns=np.flatnonzero(~sampling.present[1]),
        alpha=alpha,
        offsets=offsets,
        residual=float(certificate.residual),
        column_names=sampling.column_names,
    )
