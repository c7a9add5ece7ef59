"""One cell's progress. Results are taken in trial order, whatever order they arrive in."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fastsolve.montecarlo.chunks import LONGEST, Chunk, OpenChunk, added_warnings, merged_summaries
from fastsolve.montecarlo.estimate import Estimate, Streams, mean_estimate
from fastsolve.montecarlo.intervals import NORMAL_POINT
from fastsolve.montecarlo.runs import Fault, Run, Warned, has_shape, joined, require_one_shape
from fastsolve.montecarlo.summary import Summary

Target = float | Mapping[str, float] | None  # a standard error for every metric, or some by name

_FIRST_LOOK = 32


class Totals:
    """The sum of a cell's consecutive chunks."""

    def __init__(self, keep_samples: bool) -> None:
        self.trials = 0
        self.summaries: dict[str, Summary] = {}
        self.faults: list[Fault] = []
        self.warnings: dict[str, Warned] = {}
        self._runs: list[Run] | None = [] if keep_samples else None

    def add(self, chunk: Chunk) -> None:
        self.summaries = merged_summaries(self.summaries, chunk.summaries)
        self.trials = chunk.run.end
        self.faults += chunk.run.faults
        self.warnings = added_warnings(self.warnings, chunk.run.warnings)
        if not chunk.has_samples:
            self._runs = None
        if self._runs is not None:
            self._runs.append(chunk.run._replace(faults=[], warnings={}))

    def estimates(self, streams: Streams) -> dict[str, Estimate]:
        """An estimate of each metric that has a value."""
        if self._runs:
            self._runs = [joined(self._runs)]
        samples = self._runs[0].samples if self._runs else {}
        return {
            name: mean_estimate(summary, samples.get(name), streams)
            for name, summary in self.summaries.items()
            if np.count_nonzero(summary.trials)
        }


def _next_look(done: int) -> int:
    """Where the standard error is next examined: a fixed sequence, so no schedule can change it."""
    ahead = max(_FIRST_LOOK, done + done // 4)
    return ahead if ahead < LONGEST else max(done // LONGEST + 1, ahead // LONGEST) * LONGEST


def _doubt(summary: Summary) -> float:
    """A standard error, read from the interval: a rate with no events has no spread, but doubt."""
    low, high = mean_estimate(summary, None, frozenset()).interval
    return float(np.max(high - low, where=summary.trials > 0, initial=0.0)) / (2 * NORMAL_POINT)


class Tally:
    """Takes a cell's runs until `wanted` trials are done. A target raises `wanted` by steps."""

    def __init__(self, trials: int, target: Target, keep_samples: bool, is_stored: bool) -> None:
        self.trials = trials
        self.done = 0
        self.wanted = trials if target is None else min(trials, _FIRST_LOOK)
        self.totals = Totals(keep_samples)
        self._target = target
        self._keep_samples = keep_samples
        self._is_stored = is_stored
        self._filling = OpenChunk()
        self._was_examined = False  # whether a look fell inside the chunk that is filling
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._early: dict[int, Run] = {}
        self._unsaved: list[Chunk] = []

    @property
    def finished(self) -> bool:
        return self.done == self.wanted

    @property
    def planned(self) -> int:
        return self.done if self.finished else self.trials

    @property
    def remaining(self) -> int:
        return self.planned - self.done

    @property
    def has_succeeded(self) -> bool:
        return bool(self._shapes or self.totals.summaries)

    def add(self, run: Run) -> None:
        for name, values in run.samples.items():
            if has_shape(values):
                shape = values.shape[1:]
                require_one_shape(name, {self._shapes.setdefault(name, shape), shape})
        self._early[run.first] = run
        while self._early and min(self._early) <= self.done:
            run = self._early.pop(min(self._early))
            while self.done < min(run.end, self.wanted):
                self._advance(self._filling.fill(run.between(self.done, self.wanted)).end)

    def restore(self, chunks: Iterable[Chunk], boundaries: Sequence[int]) -> None:
        """Take up stored chunks, as far as they hold what is needed."""
        self._filling = OpenChunk(boundaries)
        for chunk in chunks:
            if self.finished:
                break
            if chunk.has_samples:
                self.add(chunk.run)
            elif not self._keep_samples and chunk.run.end <= self.wanted:
                self.totals.add(chunk)
                self._advance(chunk.run.end)
            else:
                break
            self._unsaved = []

    def take_unsaved(self) -> list[Chunk]:
        unsaved, self._unsaved = self._unsaved, []
        return [*unsaved, self._filling.so_far()] if self._filling else unsaved

    def final_totals(self) -> Totals:
        """The totals, even of a sweep that stopped early."""
        if self._filling:
            self._close_chunk()
        return self.totals

    def _advance(self, done: int) -> None:
        self.done = done
        is_look = done == self.wanted < self.trials
        if is_look and not self._is_precise():
            self.wanted = min(_next_look(done), self.trials)
        if self._filling and (self._filling.is_full or self.finished):
            self._close_chunk()
        else:
            self._was_examined |= is_look and bool(self._filling)

    def _close_chunk(self) -> None:
        # Even if samples are not kept, the store needs them to replay the first successes, to
        # repeat a look, and to extend a chunk that is not full.
        needs_samples = not self.totals.summaries or self._was_examined or not self._filling.is_full
        chunk = self._filling.close()
        self._was_examined = False
        self.totals.add(chunk)
        if self._is_stored:
            whole = self._keep_samples or needs_samples
            self._unsaved.append(chunk if whole else chunk.without_samples())

    def _is_precise(self) -> bool:
        summaries = self.totals.summaries
        if self._filling:
            summaries = merged_summaries(summaries, self._filling.so_far().summaries)
        doubts = {name: _doubt(one) for name, one in summaries.items() if np.any(one.trials)}
        target = self._target
        levels = target if isinstance(target, Mapping) else dict.fromkeys(doubts, target or 0.0)
        return bool(doubts) and all(doubts.get(name, math.inf) <= levels[name] for name in levels)
