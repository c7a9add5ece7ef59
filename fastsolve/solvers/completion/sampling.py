"""The observations in the form that the solvers work on, with the kernels' products for NumPy."""

import math

import numpy as np
from scipy import sparse

from fastsolve.arrays import Bools, Floats, Ints
from fastsolve.jit.lanes import LANES
from fastsolve.solvers.completion import pattern as products
from fastsolve.solvers.completion.observed import Observed
from fastsolve.solvers.completion.pattern import Pattern

_WELL_FILLED = 0.4  # the share above which BLAS is faster; tuned on the benchmark workloads


def lane_block(*shape: int) -> Floats:
    """Zeros that start on a cache line, with the last side padded to whole lanes."""
    width = max(shape[-1] + -shape[-1] % LANES, LANES)
    size = math.prod(shape[:-1]) * width
    memory = np.zeros(size + LANES)
    address = memory.__array_interface__["data"][0]
    first = -(address // memory.itemsize) % LANES
    return memory[first : first + size].reshape(*shape[:-1], width)


def flat_block(factor: Floats) -> Floats:
    """A copy of a factor, as the kernels take it."""
    block = lane_block(*factor.shape)
    block[:, : factor.shape[1]] = factor
    return block.ravel()


def _renumbered(positions: Ints, is_present: Bools) -> Ints:
    """Positions counted among the rows, or the columns, that are present."""
    return positions if is_present.all() else (is_present.cumsum() - 1)[positions]


class Sampling:
    """The observations without their empty rows and columns, at unit scale, and never tall.

    The matrix is `m` by `n`, with a share `filled` of it observed. `values` are its entries, in the
    order of `pattern`. The user's matrix has the given `shape`, and is `scale` times as large.
    """

    def __init__(self, observed: Observed) -> None:
        self.shape = observed.shape
        self.column_names = observed.column_names
        self.scale = float(np.abs(observed.values).max(initial=0.0)) or 1.0
        self.has_row = np.bincount(observed.rows, minlength=self.shape[0]) > 0
        self.has_column = np.bincount(observed.columns, minlength=self.shape[1]) > 0
        n_rows = int(self.has_row.sum())
        n_columns = int(self.has_column.sum())
        self.transposed = n_rows > n_columns
        self.m = min(n_rows, n_columns)
        self.n = max(n_rows, n_columns)
        self.filled = observed.values.size / (self.m * self.n)

        compact = Observed(
            shape=(n_rows, n_columns),
            rows=_renumbered(observed.rows, self.has_row),
            columns=_renumbered(observed.columns, self.has_column),
            values=observed.values / self.scale,
        )
        store = self._as_dense if self.filled > _WELL_FILLED else self._as_sparse
        self.pattern, self.values = store(compact)

    def _as_dense(self, compact: Observed) -> tuple[Pattern, Floats]:
        if self.transposed:
            places = compact.columns * self.n + compact.rows
        else:
            places = compact.rows * self.n + compact.columns
        values = np.zeros(self.m * self.n)
        values[places] = compact.values
        ones = np.zeros(self.m * self.n)
        ones[places] = 1.0
        return Pattern(self.m, self.n, np.empty(0, np.int64), np.empty(0, np.uint32), ones), values

    def _as_sparse(self, compact: Observed) -> tuple[Pattern, Floats]:
        stored = sparse.csr_array(
            (compact.values, compact.columns, compact.starts()), compact.shape
        )
        if self.transposed:
            stored = stored.tocsc()
        starts = stored.indptr.astype(np.int64)
        columns = stored.indices.astype(np.uint32)
        return Pattern(self.m, self.n, starts, columns, np.ones(columns.size)), stored.data

    def positions(self) -> tuple[Ints, Ints, Ints]:
        """Where each observation stands among the entries, and its row and column."""
        places = np.flatnonzero(self.pattern.ones)
        if self.pattern.starts.size == 0:
            return places, places // self.n, places % self.n
        rows = np.repeat(np.arange(self.m), np.diff(self.pattern.starts))
        return places, rows, self.pattern.columns.astype(np.int64)

    def times(self, entries: Floats, right: Floats) -> Floats:
        """entries·right."""
        out = lane_block(self.m, right.shape[1])
        products.times(self.pattern, entries, flat_block(right), out.ravel())
        return out[:, : right.shape[1]]

    def transposed_times(self, entries: Floats, left: Floats) -> Floats:
        """entriesᵀ·left."""
        out = lane_block(self.n, left.shape[1])
        products.transposed_times(self.pattern, entries, flat_block(left), out.ravel())
        return out[:, : left.shape[1]]

    def sample(self, left: Floats, right: Floats) -> Floats:
        """The entries of left·rightᵀ."""
        out = np.empty(self.values.size)
        products.sample(self.pattern, flat_block(left), flat_block(right), 0.0, out)
        return out

    def restore(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """Singular vectors for the matrix as the user gave it."""
        if self.transposed:
            left, right = right, left
        U = np.zeros((self.shape[0], left.shape[1]))
        U[self.has_row] = left
        V = np.zeros((self.shape[1], right.shape[1]))
        V[self.has_column] = right
        return U, V
