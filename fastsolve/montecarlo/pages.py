"""Results of consecutive trials.

A cell's trials are summarised in pages of a fixed length, so its mean is the same to the last digit
however the work was divided.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.montecarlo.estimate import Estimate, Summary, mean_estimate

PAGE = 1 << 14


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


class Page(NamedTuple):
    """A run, whose samples may have been dropped, and its summaries."""

    run: Run
    summaries: dict[str, Summary]
    rates: list[str]  # the metrics that were all 0 or 1

    @classmethod
    def of(cls, run: Run) -> "Page":
        summaries, rates = {}, []
        for name, values in run.samples.items():
            if (values := values[values == values]).size:
                summaries[name] = Summary.of(values)
                rates += [name] * bool(
                    values[0] in (0, 1) and ((values == 0) | (values == 1)).all()
                )
        return cls(run, summaries, rates)

    @property
    def has_samples(self) -> bool:
        return bool(self.run.samples or not self.summaries)

    def without_samples(self) -> "Page":
        return self._replace(run=self.run._replace(samples={}))


def estimates(pages: Sequence[Page], keep_samples: bool) -> dict[str, Estimate]:
    found = {}
    for name in dict.fromkeys(name for page in pages for name in page.summaries):
        holding, samples = [page for page in pages if name in page.summaries], None
        if keep_samples and all(page.has_samples for page in holding):
            samples = np.concatenate([page.run.samples[name] for page in holding])
            samples = samples[samples == samples]
        summary = functools.reduce(Summary.merged, (page.summaries[name] for page in holding))
        found[name] = mean_estimate(summary, all(name in page.rates for page in holding), samples)
    return found
