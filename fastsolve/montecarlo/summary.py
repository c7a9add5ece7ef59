"""The mean and spread of some trials, in a form that merges without their samples.

The merge is that of Chan, Golub and LeVeque. For an array metric, each field is an array.
"""

from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats


class Summary(NamedTuple):
    trials: Any = 0  # that gave a value
    mean: Any = 0.0
    spread: Any = 0.0  # the root of the summed squared deviations, which cannot overflow
    is_rate: Any = False  # whether every value is known to be 0 or 1

    @classmethod
    def of(cls, samples: Floats) -> "Summary":
        """Summarise along the first axis. No value may be missing."""
        mean = samples.sum(axis=0) / len(samples)
        return cls(len(samples), mean, _norm(samples - mean))

    @classmethod
    def of_metric(cls, samples: Floats) -> "Summary":
        """Summarise along the first axis, leaving out NaN, and note which entries are rates."""
        missing = np.isnan(samples)
        trials = len(samples) - missing.sum(axis=0)
        values = np.where(missing, 0.0, samples)
        mean = values.sum(axis=0) / np.maximum(trials, 1)
        is_rate = ((values == 0) | (values == 1)).all(axis=0)
        return cls(trials, mean, _norm(np.where(missing, 0.0, values - mean)), is_rate)

    def merged(self, other: "Summary") -> "Summary":
        trials = self.trials + other.trials
        share = other.trials / np.maximum(trials, 1)
        step = other.mean - self.mean
        between = step * np.sqrt(self.trials * share)
        spread = np.hypot(np.hypot(self.spread, other.spread), between)
        return Summary(trials, self.mean + step * share, spread, self.is_rate & other.is_rate)

    @property
    def stderr(self) -> Any:
        """The standard error of the mean; inf for fewer than two trials."""
        pairs = self.trials * (self.trials - 1.0)
        return np.where(pairs > 0, self.spread / np.sqrt(np.maximum(pairs, 1.0)), np.inf)


def _norm(deviations: Floats) -> Any:
    """The 2-norm along the first axis. It overwrites its argument."""
    largest = np.abs(deviations).max(axis=0)
    unit = largest + (largest == 0)  # very small or large squares do not fit
    deviations /= unit
    return unit * np.sqrt(np.square(deviations, out=deviations).sum(axis=0))
