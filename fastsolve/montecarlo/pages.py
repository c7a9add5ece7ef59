"""Summaries of runs.

A cell's trials are summarised in pages of a fixed length, so its mean is the same to the last digit
however the work was divided.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsolve.montecarlo.estimate import Estimate, Summary, mean_estimate
from fastsolve.montecarlo.runs import Run

PAGE = 1 << 14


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
