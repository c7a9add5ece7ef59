"""Results of consecutive trials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats


class Fault(NamedTuple):
    """Consecutive trials that failed in one way."""

    first: int
    length: int
    error: str
    traceback: str


class Run(NamedTuple):
    """Each metric has a value for every trial, NaN where it has none."""

    first: int
    length: int
    samples: dict[str, Floats]
    faults: list[Fault]

    @property
    def end(self) -> int:
        return self.first + self.length

    def between(self, start: int, stop: int) -> "Run":
        start, stop = max(start, self.first), min(stop, self.end)
        if stop - start == self.length:
            return self
        samples = {
            name: values[start - self.first : stop - self.first]
            for name, values in self.samples.items()
        }
        faults = [
            fault._replace(first=low, length=high - low)
            for fault in self.faults
            if (low := max(fault.first, start)) < (high := min(fault.first + fault.length, stop))
        ]
        return Run(start, stop - start, samples, faults)


def joined(runs: Sequence[Run]) -> Run:
    if len(runs) == 1:
        return runs[0]
    names = dict.fromkeys(name for run in runs for name in run.samples)
    samples = {
        name: np.concatenate(
            [
                run.samples[name] if name in run.samples else np.full(run.length, np.nan)
                for run in runs
            ]
        )
        for name in names
    }
    return Run(
        runs[0].first,
        runs[-1].end - runs[0].first,
        samples,
        [f for run in runs for f in run.faults],
    )
