"""Read the observed entries of a matrix, and hold them in the form that the kernels take."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.jit.lanes import LANES
from fastsolve.linalg.rounding import LARGEST_VALUE, SMALLEST_SPREAD
from fastsolve.solvers.completion import pattern as products
from fastsolve.solvers.completion.long_tables import refuse_long_table
from fastsolve.solvers.completion.pattern import Pattern

_WELL_FILLED = 0.4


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
        return np.searchsorted(self.rows, np.arange(self.shape[0] + 1))


def _stored_entries(M: Any) -> tuple[Any, Any, Any]:
    if M.format in ("bsr", "dia"):
        raise TypeError(
            f"M is in {M.format.upper()} format, which cannot tell a zero from a gap; "
            "build it as COO, CSR or CSC"
        )
    entries = checks.valid_sparse(M, "M").tocoo()
    rows, columns, values = (
        entries.row.astype(np.int64),
        entries.col.astype(np.int64),
        entries.data.astype(float),
    )
    places = rows * M.shape[1] + columns
    if (places[1:] <= places[:-1]).any():
        ordered = entries.tocsr()
        if ordered.nnz < entries.nnz:
            places.sort()
            twice = divmod(int(places[1:][places[1:] == places[:-1]][0]), M.shape[1])
            raise ValueError(f"M{list(twice)} is observed twice; keep one value, or their mean")
        return _stored_entries(ordered)
    return rows, columns, values


def check_observed(M: Any, new_rows: bool = False) -> Observed:
    """`new_rows` of a fitted matrix have its columns, and may hold no observation."""
    names = tables.column_names(M)
    if not new_rows:
        refuse_long_table(M)
    if isinstance(M, np.ma.MaskedArray):
        M = np.where(np.ma.getmaskarray(M), np.nan, checks.real_array(M.filled(0), "M"))
    M = tables.values(M, "M", implied=np.nan)
    M = M if sparse.issparse(M) else checks.real_array(M, "M")
    if M.ndim != 2 or 0 in M.shape:
        raise ValueError(f"M must be 2-D and not empty, but has shape {M.shape}")
    checks.integer(max(M.shape), "the longer side of M", high=2**31 - 1)
    checks.require_memory(8 * sum(M.shape), "M")
    if sparse.issparse(M):
        observed = Observed(M.shape, *_stored_entries(M), names)
    else:
        seen = M == M
        rows, columns = np.nonzero(seen)
        observed = Observed(M.shape, rows.copy(), columns.copy(), M[seen], names)
    if np.isnan(observed.values).any():
        observed = observed.subset(~np.isnan(observed.values))
    if not (observed.values.size or new_rows):
        raise ValueError("M has no observed entry")
    top = np.abs(observed.values).max(initial=0.0)
    if top > LARGEST_VALUE or 0 < top < SMALLEST_SPREAD:
        e = np.abs(observed.values).argmax()
        row, column = observed.rows[e], observed.columns[e]
        label = f", in column {names[column]!r}," if names else ""
        raise ValueError(
            f"M[{row}, {column}]{label} is {observed.values[e]}; the largest "
            f"entry must be finite and from {SMALLEST_SPREAD:g} to {LARGEST_VALUE:g} in size"
        )
    return observed


def lane_block(*shape: int) -> Floats:
    """Zeros that start on a cache line, with the last side padded to whole lanes."""
    shape = *shape[:-1], max(shape[-1] + -shape[-1] % LANES, LANES)
    memory = np.zeros(int(np.prod(shape)) + LANES)
    first = -(memory.__array_interface__["data"][0] >> 3) % LANES
    return memory[first : first + memory.size - LANES].reshape(shape)


def _flat_block(factor: Floats) -> Floats:
    block = lane_block(*factor.shape)
    block[:, : factor.shape[1]] = factor
    return block.ravel()


class Sampling:
    """The observations without their empty rows and columns, at unit scale, and never tall."""

    def __init__(self, observed: Observed) -> None:
        self.shape, self.scale = (
            observed.shape,
            float(np.abs(observed.values).max(initial=0.0)) or 1.0,
        )
        self.column_names = observed.column_names
        sides = observed.rows, observed.columns
        self.present = [
            np.bincount(side, minlength=size) > 0
            for side, size in zip(sides, self.shape, strict=True)
        ]
        rows, columns = (
            side if seen.all() else (seen.cumsum() - 1)[side]
            for side, seen in zip(sides, self.present, strict=True)
        )
        m, n = (int(seen.sum()) for seen in self.present)
        values, self.transposed, self.filled = (
            observed.values / self.scale,
            m > n,
            rows.size / (m * n),
        )
        self.m, self.n = min(m, n), max(m, n)
        if self.filled > _WELL_FILLED:
            places = columns * m + rows if self.transposed else rows * n + columns
            self.values, ones = np.zeros(m * n), np.zeros(m * n)
            self.values[places], ones[places] = values, 1.0
            self.pattern = Pattern(
                self.m, self.n, np.empty(0, np.int64), np.empty(0, np.uint32), ones
            )
            return
        stored = sparse.csr_array(
            (values, columns, np.searchsorted(rows, np.arange(m + 1))), shape=(m, n)
        )
        stored = stored.tocsc() if self.transposed else stored
        self.values, starts = stored.data, stored.indptr.astype(np.int64)
        self.pattern = Pattern(
            self.m, self.n, starts, stored.indices.astype(np.uint32), np.ones(rows.size)
        )

    def positions(self) -> tuple[Ints, Ints, Ints]:
        """Where each observation stands among the entries, and its row and column."""
        places = np.flatnonzero(self.pattern.ones)
        if self.pattern.starts.size == 0:
            return places, places // self.n, places % self.n
        rows = np.repeat(np.arange(self.m), np.diff(self.pattern.starts))
        return places, rows, self.pattern.columns.astype(np.int64)

    def times(self, entries: Floats, right: Floats) -> Floats:
        products.times(
            self.pattern,
            entries,
            _flat_block(right),
            (out := lane_block(self.m, right.shape[1])).ravel(),
        )
        return out[:, : right.shape[1]]

    def transposed_times(self, entries: Floats, left: Floats) -> Floats:
        out = lane_block(self.n, left.shape[1])
        products.transposed_times(self.pattern, entries, _flat_block(left), out.ravel())
        return out[:, : left.shape[1]]

    def sample(self, left: Floats, right: Floats) -> Floats:
        products.sample(
            self.pattern,
            _flat_block(left),
            _flat_block(right),
            0.0,
            out := np.empty(self.values.size),
        )
        return out

    def restore(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """Singular vectors for the matrix as the user gave it."""
        U, V = (np.zeros((size, left.shape[1])) for size in self.shape)
        U[self.present[0]], V[self.present[1]] = (right, left) if self.transposed else (left, right)
        return U, V
