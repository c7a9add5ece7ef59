"""Decide which calls go into the next task. Nothing decided here can change a result."""

import collections

import numpy as np

from fastsolve.montecarlo.runs import Run
from fastsolve.montecarlo.tally import Tally
from fastsolve.montecarlo.trials import Span

TASK_SECONDS = 0.25
_MOST_TRIALS = 1 << 20  # in one task, to bound its memory
_HOPELESS_CALLS, _HOPELESS_CELLS = 50, 200


class Schedule:
    def __init__(
        self, tallies: list[Tally], words: list[bytes], block_sizes: list[int | None]
    ) -> None:
        self._tallies, self._words, self._sizes = tallies, words, block_sizes
        self._issued = [
            tally.done // (size or 1) for tally, size in zip(tallies, block_sizes, strict=True)
        ]
        self._waiting: collections.deque[Span] = collections.deque()
        self._calls, self._left, self._failed = 1, 0, 0
        self.has_succeeded = any(page.summaries for tally in tallies for page in tally.pages())
        # A mixed order makes both the time left and early failures typical of the whole grid.
        for cell in np.random.default_rng(0).permutation(len(tallies)).tolist():
            self._issue(cell)

    def _issue(self, cell: int) -> None:
        tally, size, start = self._tallies[cell], self._sizes[cell], self._issued[cell]
        if not tally.finished and (stop := -(-tally.wanted // (size or 1))) > start:
            self._waiting.append(Span(cell, self._words[cell], size, start, stop))
            self._issued[cell], self._left = stop, self._left + stop - start

    @property
    def is_hopeless(self) -> bool:
        return not self.has_succeeded and self._failed >= max(
            _HOPELESS_CALLS, min(len(self._tallies), _HOPELESS_CELLS)
        )

    def next_task(self, room: int) -> list[Span]:
        """Spans for about `TASK_SECONDS`, and fewer near the end, so that all workers stay busy."""
        calls, trials, task = min(self._calls, -(-self._left // room)), 0, []
        while self._waiting and calls > 0 and trials < _MOST_TRIALS:
            span = self._waiting.popleft()
            size = span.block_size or 1
            count = (
                min(span.stop - span.start, calls, -(-_MOST_TRIALS // size))
                if self.has_succeeded
                else 1
            )
            task.append(span._replace(stop=span.start + count))
            if span.start + count < span.stop:  # until something succeeds, the cells take turns
                put = self._waiting.appendleft if self.has_succeeded else self._waiting.append
                put(span._replace(start=span.start + count))
            calls, trials, self._left = calls - count, trials + count * size, self._left - count
        return task

    def accept(self, task: list[Span], runs: list[Run], seconds: float) -> None:
        """Tally what a task did, and put back what it did not get to."""
        made = [run.length // (span.block_size or 1) for span, run in zip(task, runs, strict=False)]
        for span, count in reversed(list(zip(task, made + [0] * len(task), strict=False))):
            if span.start + count < span.stop:
                self._waiting.appendleft(span._replace(start=span.start + count))
                self._left += span.stop - span.start - count
        for span, run in zip(task, runs, strict=False):
            self.has_succeeded |= sum(fault.length for fault in run.faults) < run.length
            self._tallies[span.cell].add(run)
            self._issue(span.cell)
        self._failed += sum(made)
        self._calls = max(1, int(sum(made) * min(8.0, 0.8 * TASK_SECONDS / (seconds + 1e-9))))
