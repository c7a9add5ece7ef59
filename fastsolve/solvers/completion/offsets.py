"""Row and column offsets, shrunk as a two-way model with random effects would shrink them.

The model is entry = mean + row effect + column effect + noise. Backfitting alternates between the
two sets of effects, and each sweep estimates their variances and the noise's anew (Schall, 1991).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints
from fastsolve.solvers.completion.observed import Observed

_SWEEPS = 40  # tuned on the benchmark workloads
_SHRINKAGE_RANGE = 1e-9, 1e9  # keeps the ratios finite when a variance is 0


class Offsets(NamedTuple):
    """Entry (i, j) is offset by ``mean + rows[i] + columns[j]``."""

    mean: float
    rows: Floats
    columns: Floats
    shrinkage: float  # a row's offset counts this many zeros among its observations

    def at(self, rows: Ints, columns: Ints) -> Floats:
        return np.asarray(self.mean + self.rows.take(rows) + self.columns.take(columns))

    def removed_from(self, observed: Observed) -> Observed:
        return observed._replace(values=observed.values - self.at(observed.rows, observed.columns))

    def for_rows(self, observed: Observed) -> "Offsets":
        """The offsets of these rows, with the columns' held as they are."""
        n_rows = observed.shape[0]
        residual = observed.values - self.mean - self.columns[observed.columns]
        weights = np.bincount(observed.rows, minlength=n_rows) + self.shrinkage
        return self._replace(rows=np.bincount(observed.rows, residual, n_rows) / weights)


class _Side:
    """The effects of the rows, or those of the columns."""

    def __init__(self, positions: Ints, values: Floats, size: int) -> None:
        self.counts = np.bincount(positions, minlength=size)
        self.sums = np.bincount(positions, values, size)
        self.effects = np.zeros(size)
        self.shrinkage = 1.0  # the noise's variance over that of the effects
        self.freedom = 0.0  # the effective number of effects

    def refit(self, other_sums: Floats) -> float:
        """Fit the effects, given the other side's summed over each line. Return the intercept."""
        reliability = self.counts / (self.counts + self.shrinkage)
        self.freedom = float(reliability.sum())
        means = (self.sums - other_sums) / np.maximum(self.counts, 1)
        intercept = float(reliability @ means / self.freedom)
        self.effects = reliability * (means - intercept)
        return intercept

    def added_square(self, intercept: float) -> float:
        """What these effects alone add to the residual sum of squares."""
        return float((self.counts * (self.effects + 2 * intercept) - 2 * self.sums) @ self.effects)

    def update_shrinkage(self, noise: float, total_square: float) -> None:
        ratio = float(noise * self.freedom / (self.effects @ self.effects + 1e-12 * total_square))
        lowest, highest = _SHRINKAGE_RANGE
        self.shrinkage = min(max(ratio, lowest), highest)


def fit_offsets(observed: Observed) -> Offsets:
    count = observed.values.size
    first = observed.values[0]  # Subtracting it first makes the mean of equal entries exact.
    mean = float(first + (observed.values - first).mean())
    values = observed.values - mean
    total_square = float(values @ values)
    rows = _Side(observed.rows, values, observed.shape[0])
    columns = _Side(observed.columns, values, observed.shape[1])
    if total_square == 0:
        return Offsets(mean, rows.effects, columns.effects, rows.shrinkage)

    by_row = sparse.csr_array((np.ones(count), observed.columns, observed.starts()), observed.shape)
    by_column = by_row.T
    for _ in range(_SWEEPS):
        columns.refit(by_column @ rows.effects)
        column_sums = by_row @ columns.effects
        intercept = rows.refit(column_sums)
        # The residual sum of squares, expanded so that it needs no pass over the entries.
        square = total_square + count * intercept**2 + 2 * rows.effects @ column_sums
        square += rows.added_square(intercept) + columns.added_square(intercept)
        noise = max(square, 0.0) / max(count - rows.freedom - columns.freedom, 1.0)
        rows.update_shrinkage(noise, total_square)
        columns.update_shrinkage(noise, total_square)
    return Offsets(mean + intercept, rows.effects, columns.effects, rows.shrinkage).for_rows(
        observed
    )
