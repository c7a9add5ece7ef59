"""Row and column offsets, shrunk as a two-way model with random effects would shrink them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats
from fastsolve.solvers.completion.observed import Observed

_SWEEPS = 40


class Offsets(NamedTuple):
    """Entry (i, j) is offset by ``mean + rows[i] + columns[j]``."""

    mean: float
    rows: Floats
    columns: Floats
    shrinkage: float  # a row's offset counts this many zeros among its observations

    def at(self, rows: object, columns: object) -> Floats:
        return np.asarray(self.mean + self.rows.take(rows) + self.columns.take(columns))  # type: ignore[call-overload]

    def removed_from(self, observed: Observed) -> Observed:
        return observed._replace(values=observed.values - self.at(observed.rows, observed.columns))

    def for_rows(self, observed: Observed) -> "Offsets":
        """The offsets of these rows, with the columns' held as they are."""
        rest, count = (
            observed.values - self.mean - self.columns[observed.columns],
            observed.shape[0],
        )
        weights = np.bincount(observed.rows, minlength=count) + self.shrinkage
        return self._replace(rows=np.bincount(observed.rows, rest, count) / weights)


def fit_offsets(observed: Observed) -> Offsets:
    """Alternate between the sides, estimating each one's variance and the noise's on the way."""
    sides, size = (observed.rows, observed.columns), observed.values.size
    mean = float(observed.values[0] + (observed.values - observed.values[0]).mean())
    values = observed.values - mean
    seen = sparse.csr_array(
        (np.ones(size), observed.columns, observed.starts()), shape=observed.shape
    )
    counts = [np.bincount(side, minlength=n) for side, n in zip(sides, observed.shape, strict=True)]
    sums = [np.bincount(side, values, n) for side, n in zip(sides, observed.shape, strict=True)]
    effects, shrinkage, square = [np.zeros(n) for n in observed.shape], [1.0, 1.0], values @ values
    level, across = 0.0, (seen, seen.T)
    for _ in range(_SWEEPS if square else 0):
        for k in (1, 0):
            others = across[k] @ effects[1 - k]
            trust = counts[k] / (counts[k] + shrinkage[k])
            means = (sums[k] - others) / np.maximum(counts[k], 1)
            level = float(trust @ means / trust.sum())
            effects[k] = trust * (means - level)
        freedom = [float((counts[k] / (counts[k] + shrinkage[k])).sum()) for k in (0, 1)]
        left = square + size * level**2 + 2 * effects[0] @ others
        left += sum(
            (counts[k] * (effects[k] + 2 * level) - 2 * sums[k]) @ effects[k] for k in (0, 1)
        )
        noise = max(left, 0.0) / max(size - sum(freedom), 1.0)
        shrinkage = [
            min(
                max(float(noise * freedom[k] / (effects[k] @ effects[k] + 1e-12 * square)), 1e-9),
                1e9,
            )
            for k in (0, 1)
        ]
    return Offsets(mean + level, effects[0], effects[1], shrinkage[0]).for_rows(observed)
