"""The result of every completion solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsolve import checks
from fastsolve.arrays import Floats, Ints
from fastsolve.kernels.completion.rows import entries_at, ridge_rows
from fastsolve.results import Result
from fastsolve.solvers.completion.observed import Sampling, check_observed
from fastsolve.solvers.completion.offsets import Offsets


def _positions(index: Any, name: str, size: int) -> Ints:
    array = np.asarray(index)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must be whole-number positions, not {array.dtype}")
    if array.size and not -size <= array.min() <= array.max() < size:
        raise ValueError(
            f"{name} must be from 0 to {size - 1}, but spans {array.min()} to {array.max()}"
        )
    return array.astype(np.int64) % size


@dataclass(frozen=True, eq=False, repr=False)
class LowRank(Result):
    """The matrix ``U @ np.diag(s) @ Vt``, plus any offsets, and its certificate.

    Attributes
    ----------
    U, s, Vt
        A thin singular value decomposition, with `s` positive and descending.
    objective, gap, n_iter, converged
        The optimum is at least ``objective - gap``.
    empty_rows, empty_columns
        Those with no observation. Nothing can be inferred for them, so their factors are zero.
    alpha
        The penalty of `soft_impute`; otherwise 0.
    offsets
        With ``center=True``: their `mean`, `rows` and `columns`. Otherwise None.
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

        Each is a ridge regression on them, the one that the fitted rows solve too.
        """
        observed = check_observed(M, may_be_empty=True)
        if observed.shape[1] != self.shape[1]:
            raise ValueError(f"M has {observed.shape[1]} columns, but the fit has {self.shape[1]}")
        offsets = self.offsets and self.offsets.for_rows(observed)
        observed, starts = (
            offsets.removed_from(observed) if offsets else observed,
            observed.starts(),
        )
        right = np.ascontiguousarray(self.Vt.T * np.sqrt(self.s))
        left = ridge_rows(starts, observed.columns, observed.values, right, self.alpha)
        residual = observed.values - entries_at(left, right, observed.rows, observed.columns)
        objective = float(residual @ residual + self.alpha * np.vdot(left, left)) / 2
        U, s, turn = np.linalg.svd(left * np.sqrt(self.s), full_matrices=False)
        kept, empty = s > 1e-14 * s.max(initial=0.0), np.flatnonzero(np.diff(starts) == 0)
        U[empty] = 0.0
        return LowRank(
            U[:, kept],
            s[kept],
            turn[kept] @ self.Vt,
            objective,
            0.0,
            0,
            True,
            empty,
            self.empty_columns,
            self.alpha,
            offsets,
        )

    def __repr__(self) -> str:
        empty = self.empty_rows.size, self.empty_columns.size
        note = f", {empty[0]} rows and {empty[1]} columns unobserved" if any(empty) else ""
        return (
            f"LowRank({self.shape[0]}×{self.shape[1]} of rank {self.rank}{note}, "
            f"objective={self.objective:.6g}, gap={self.gap:.1e}, converged={self.converged})"
        )


def as_low_rank(
    sampling: Sampling,
    factors: tuple[Floats, Floats, Floats],
    certificate: tuple[float, float, int, bool],
    alpha: float = 0.0,
    offsets: Offsets | None = None,
) -> LowRank:
    """`factors` are U, s and V for `sampling`; `certificate` is in the data's units."""
    (U, V), (objective, gap, n_iter, converged) = (
        sampling.restore(factors[0], factors[2]),
        certificate,
    )
    rows, columns = (np.flatnonzero(~seen) for seen in sampling.present)
    return LowRank(
        U,
        sampling.scale * factors[1],
        V.T,
        float(objective),
        float(gap),
        n_iter,
        bool(converged),
        rows,
        columns,
        alpha,
        offsets,
    )
