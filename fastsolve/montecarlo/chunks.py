"""Chunks: the units in which a cell's trials are summarised and stored.

Where a chunk ends depends only on the trials' values. So a mean is the same to the last digit
however the work was divided, and whether or not the sweep was resumed.
"""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastsolve.montecarlo.runs import (
    Run,
    Warned,
    faults_between,
    joined,
    ranges_of,
    require_one_shape,
)
from fastsolve.montecarlo.summary import Summary

LONGEST = 1 << 14  # trials in a chunk
_SHORTEST = 1 << 6
_MOST_VALUES = 1 << 15  # of one metric in a chunk, unless that leaves it too short


class Chunk(NamedTuple):
    """A run and its summaries. Once the samples are dropped, the warnings hold only a total."""

    run: Run
    summaries: dict[str, Summary]

    @classmethod
    def of(cls, run: Run) -> "Chunk":
        return cls(run, {name: Summary.of_metric(values) for name, values in run.samples.items()})

    @property
    def has_samples(self) -> bool:
        return bool(self.run.samples or not self.summaries)

    def without_samples(self) -> "Chunk":
        warnings = added_warnings(self.run.warnings, {})
        return self._replace(run=self.run._replace(samples={}, warnings=warnings))


def merged_summaries(first: dict[str, Summary], second: dict[str, Summary]) -> dict[str, Summary]:
    merged = first | second
    for name in first.keys() & second.keys():
        both = first[name], second[name]
        require_one_shape(name, {np.shape(one.mean) for one in both if np.any(one.trials)})
        merged[name] = Summary.merged(*both)
    return merged


def added_warnings(first: dict[str, Warned], second: dict[str, Warned]) -> dict[str, Warned]:
    """The total of each category."""
    totals: dict[str, Warned] = {}
    for kind, (message, counts) in [*first.items(), *second.items()]:
        earlier = totals.get(kind, Warned(message, np.zeros(1, np.int64)))
        totals[kind] = Warned(earlier.message, earlier.counts + counts.sum())
    return totals


def _next_multiple(number: int, step: int) -> int:
    return (number // step + 1) * step


def _natural_end(run: Run) -> int:
    """Where the chunk that holds the start of `run` must end. An array metric shortens it."""
    end = _next_multiple(run.first, LONGEST)
    for values in run.samples.values():
        if values.ndim == 1:
            continue
        fitting = max(_MOST_VALUES // values[0].size, _SHORTEST)
        length = 1 << (fitting.bit_length() - 1)
        for trial, row in zip(range(run.first, end), values, strict=False):
            if not np.isnan(row).all():
                end = min(end, _next_multiple(trial, length))
                break
    return end


class OpenChunk:
    """The chunk that is being filled. `boundaries` are those that a store has already fixed."""

    def __init__(self, boundaries: Sequence[int] = ()) -> None:
        self._boundaries = boundaries
        self._parts: list[Run] = []
        self._end = 0

    def __bool__(self) -> bool:
        return bool(self._parts)

    @property
    def is_full(self) -> bool:
        return self._parts[-1].end == self._end

    def fill(self, run: Run) -> Run:
        """Take as much of `run` as belongs here, and return that part."""
        following = bisect.bisect(self._boundaries, run.first)
        if following < len(self._boundaries):
            self._end = self._boundaries[following]
        else:
            self._end = min(self._end, _natural_end(run)) if self else _natural_end(run)
        self._parts.append(run.between(run.first, self._end))
        return self._parts[-1]

    def so_far(self) -> Chunk:
        self._parts = [joined(self._parts)]
        return Chunk.of(self._parts[0])

    def close(self) -> Chunk:
        chunk = self.so_far()
        self._parts = []
        return chunk


def _as_chunks(runs: Iterable[Run]) -> Iterator[Chunk]:
    filling = OpenChunk()
    for run in runs:
        done = run.first
        while done < run.end:
            done = filling.fill(run.between(done, run.end)).end
            if filling.is_full:
                yield filling.close()
    if filling:
        yield filling.close()


def repaired(chunk: Chunk, retries: Sequence[Run]) -> list[Chunk]:
    """`chunk` with new attempts in place of its failed trials. An array metric may split it."""
    old = chunk.run
    failed = old.failed_mask()
    attempts = []
    for retry in retries:
        start, stop = max(retry.first, old.first), min(retry.end, old.end)
        if start < stop:
            overlap = failed[start - old.first : stop - old.first]
            attempts += [retry.between(*bounds) for bounds in ranges_of(overlap, start)]
            overlap[:] = False  # so that no trial is counted twice
    attempts.sort(key=lambda attempt: attempt.first)
    if not chunk.has_samples:
        return [_repaired_summary(chunk, attempts)]

    parts, done = [], old.first
    for attempt in attempts:
        parts += [old.between(done, attempt.first), attempt]
        done = attempt.end
    parts.append(old.between(done, old.end))
    return list(_as_chunks(part for part in parts if part.length))


def _repaired_summary(chunk: Chunk, attempts: list[Run]) -> Chunk:
    run, summaries = chunk
    for attempt in attempts:
        before = faults_between(run.faults, run.first, attempt.first)
        after = faults_between(run.faults, attempt.end, run.end)
        run = run._replace(
            faults=before + attempt.faults + after,
            warnings=added_warnings(run.warnings, attempt.warnings),
        )
        summaries = merged_summaries(summaries, Chunk.of(attempt).summaries)
    return Chunk(run, summaries)
