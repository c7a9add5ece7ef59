"""The raw results of consecutive trials of one cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Bools, Floats, Ints


class Fault(NamedTuple):
    """Consecutive trials that failed in one way."""

    first: int
    length: int
    error: str
    traceback: str


class Warned(NamedTuple):
    """The warnings of one category: the first one's text, and how many each trial gave."""

    message: str
    counts: Ints


class Run(NamedTuple):
    """Each metric has a row for every trial, which is NaN where the trial gave no value."""

    first: int
    length: int
    samples: dict[str, Floats]
    faults: list[Fault]
    warnings: dict[str, Warned]

    @classmethod
    def failed(cls, fault: Fault) -> "Run":
        return cls(fault.first, fault.length, {}, [fault], {})

    @property
    def end(self) -> int:
        return self.first + self.length

    @property
    def successes(self) -> int:
        return self.length - sum(fault.length for fault in self.faults)

    @property
    def width(self) -> int:
        """How many numbers a trial's metrics hold."""
        return sum(values[0].size for values in self.samples.values())

    def failed_mask(self) -> Bools:
        mask = np.zeros(self.length, bool)
        for fault in self.faults:
            start = fault.first - self.first
            mask[start : start + fault.length] = True
        return mask

    def between(self, start: int, stop: int) -> "Run":
        """The part from trial `start` up to trial `stop`."""
        start, stop = max(start, self.first), min(stop, self.end)
        if stop - start == self.length:
            return self
        rows = slice(start - self.first, stop - self.first)
        samples = {name: values[rows] for name, values in self.samples.items()}
        warnings = {
            kind: Warned(message, counts[rows])
            for kind, (message, counts) in self.warnings.items()
            if counts[rows].any()
        }
        return Run(start, stop - start, samples, faults_between(self.faults, start, stop), warnings)


def faults_between(faults: list[Fault], start: int, stop: int) -> list[Fault]:
    clipped = []
    for fault in faults:
        low, high = max(fault.first, start), min(fault.first + fault.length, stop)
        if low < high:
            clipped.append(fault._replace(first=low, length=high - low))
    return clipped


def ranges_of(mask: Bools, first: int) -> list[tuple[int, int]]:
    """The (start, stop) of each stretch of true entries, where entry 0 is trial `first`."""
    edges = (first + np.flatnonzero(np.diff(mask, prepend=False, append=False))).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def require_one_shape(name: str, shapes: set[tuple[int, ...]]) -> None:
    """Leaving out the trials of another shape would bias the rest, so the sweep stops instead."""
    if len(shapes) > 1:
        one, other, *_ = sorted(shapes)
        raise ValueError(
            f"the metric {name!r} has shape {one} in one trial and {other} in another of the same "
            "cell; give it a fixed shape, padding with NaN"
        )


def has_shape(values: Floats) -> bool:
    """A plain NaN may stand for a missing array, so it says nothing of the metric's shape."""
    return values.ndim > 1 or not np.isnan(values).all()


def stacked(name: str, parts: Sequence[Floats]) -> Floats:
    """One metric's values over consecutive stretches of trials."""
    shapes = {part.shape[1:] for part in parts if has_shape(part)}
    require_one_shape(name, shapes)
    shape = shapes.pop() if shapes else ()
    return np.concatenate(
        [
            part if part.shape[1:] == shape else np.full((len(part), *shape), np.nan)
            for part in parts
        ]
    )


def joined(runs: Sequence[Run]) -> Run:
    """Consecutive runs as one."""
    if len(runs) == 1:
        return runs[0]
    samples = {}
    for name in dict.fromkeys(name for run in runs for name in run.samples):
        parts = [
            run.samples[name] if name in run.samples else np.full(run.length, np.nan)
            for run in runs
        ]
        samples[name] = stacked(name, parts)
    first, length = runs[0].first, runs[-1].end - runs[0].first
    warnings: dict[str, Warned] = {}
    for run in runs:
        for kind, (message, counts) in run.warnings.items():
            if kind not in warnings:
                warnings[kind] = Warned(message, np.zeros(length, np.int64))
            warnings[kind].counts[run.first - first : run.end - first] = counts
    return Run(first, length, samples, [fault for run in runs for fault in run.faults], warnings)
