"""Read and check the observed entries of a matrix."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.linalg.rounding import LARGEST_VALUE, SMALLEST_SPREAD
from fastsolve.solvers.completion.long_tables import refuse_long_table


class Observed(NamedTuple):
    """Entries in row-major order."""

    shape: tuple[int, int]
    rows: Ints
    columns: Ints
    values: Floats
    column_names: Names = None

    def subset(self, chosen: Any) -> "Observed":
        return self._replace(
            rows=self.rows[chosen], columns=self.columns[chosen], values=self.values[chosen]
        )

    def with_columns(self, order: list[int]) -> "Observed":
        """The matrix whose column j is this one's column ``order[j]``."""
        columns = np.argsort(order)[self.columns]
        moved = Observed(self.shape, self.rows, columns, self.values)
        return moved.subset(np.lexsort((columns, self.rows)))

    def starts(self) -> Ints:
        """Where each row's entries start, and where the last row's end."""
        return np.searchsorted(self.rows, np.arange(self.shape[0] + 1))


def _from_sparse(M: Any, names: Names) -> Observed:
    """Every stored entry is an observation, zeros included, unless it is NaN."""
    if M.format in ("bsr", "dia"):
        raise TypeError(
            f"M is in {M.format.upper()} format, which cannot tell a zero from a gap; "
            "build it as COO, CSR or CSC"
        )
    entries = checks.valid_sparse(M, "M").tocoo()
    rows = entries.row.astype(np.int64)
    columns = entries.col.astype(np.int64)
    places = rows * M.shape[1] + columns
    if (places[1:] <= places[:-1]).any():
        ordered = entries.tocsr()  # which adds up any duplicates
        if ordered.nnz == entries.nnz:
            return _from_sparse(ordered, names)
        places.sort()
        repeated = places[1:][places[1:] == places[:-1]]
        row, column = divmod(int(repeated[0]), M.shape[1])
        raise ValueError(f"M[{row}, {column}] is observed twice; keep one value, or their mean")
    observed = Observed(M.shape, rows, columns, entries.data.astype(float), names)
    is_gap = np.isnan(observed.values)
    return observed.subset(~is_gap) if is_gap.any() else observed


def _from_dense(M: Floats, names: Names) -> Observed:
    is_seen = ~np.isnan(M)
    rows, columns = np.nonzero(is_seen)
    # The kernels need contiguous positions, and NumPy returns strided ones.
    return Observed((M.shape[0], M.shape[1]), rows.copy(), columns.copy(), M[is_seen], names)


def _as_matrix(M: Any) -> Any:
    """A sparse matrix, or an array of floats with NaN in its gaps."""
    if isinstance(M, np.ma.MaskedArray):
        M = np.where(np.ma.getmaskarray(M), np.nan, checks.real_array(M.filled(0), "M"))
    M = tables.values(M, "M", implied=np.nan)
    if not sparse.issparse(M):
        M = checks.real_array(M, "M")
    if M.ndim != 2 or 0 in M.shape:
        raise ValueError(f"M must be 2-D and not empty, but has shape {M.shape}")
    checks.integer(max(M.shape), "the longer side of M", high=2**31 - 1)
    checks.require_memory(8 * sum(M.shape), "M")
    return M


def _require_squarable(observed: Observed) -> None:
    sizes = np.abs(observed.values)
    largest = sizes.max(initial=0.0)
    if largest > LARGEST_VALUE or 0 < largest < SMALLEST_SPREAD:
        e = sizes.argmax()
        column = observed.columns[e]
        names = observed.column_names
        label = f", in column {names[column]!r}," if names else ""
        raise ValueError(
            f"M[{observed.rows[e]}, {column}]{label} is {observed.values[e]}; the largest "
            f"entry must be finite and from {SMALLEST_SPREAD:g} to {LARGEST_VALUE:g} in size"
        )


def check_observed(M: Any, new_rows: bool = False) -> Observed:
    """`new_rows` of a fitted matrix have its columns, and may hold no observation."""
    names = tables.column_names(M)
    if not new_rows:
        refuse_long_table(M)
    M = _as_matrix(M)
    observed = _from_sparse(M, names) if sparse.issparse(M) else _from_dense(M, names)
    if observed.values.size == 0 and not new_rows:
        raise ValueError("M has no observed entry")
    _require_squarable(observed)
    return observed
