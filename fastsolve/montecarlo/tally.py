"""One cell's progress: results are taken in trial order, whatever order they arrive in."""

import math
from collections.abc import Iterable, Mapping

from fastsolve.montecarlo.pages import PAGE, Page, estimates
from fastsolve.montecarlo.runs import Run, joined

_FIRST_LOOK = 32


def _next_look(done: int) -> int:
    """Where the standard error is next examined: a fixed sequence, so no schedule can change it."""
    ahead = max(_FIRST_LOOK, done + done // 4)
    return ahead if ahead < PAGE else max(done // PAGE + 1, ahead // PAGE) * PAGE


class Tally:
    """`target` is a standard error for every metric or for some by name, or None."""

    def __init__(
        self, trials: int, target: float | Mapping[str, float] | None, keep_samples: bool
    ) -> None:
        self.trials, self.target, self.keep_samples = trials, target, keep_samples
        self.done, self.wanted = 0, trials if target is None else min(trials, _FIRST_LOOK)
        self._full: list[Page] = []
        self._tail: list[Run] = []
        self._early: dict[int, Run] = {}
        self._unsaved: list[Page] = []

    @property
    def finished(self) -> bool:
        return self.done == self.wanted

    def pages(self) -> list[Page]:
        if not self._tail:
            return self._full
        self._tail = [joined(self._tail)]
        return [*self._full, Page.of(self._tail[0])]

    def _is_precise(self) -> bool:
        found = estimates(self.pages(), False)
        targets = (
            self.target if isinstance(self.target, Mapping) else dict.fromkeys(found, self.target)
        )
        # A rate with no events has no spread, but its interval still shows the doubt.
        doubts = {name: (one.interval[1] - one.interval[0]) / 3.92 for name, one in found.items()}
        return bool(found) and all(
            doubts.get(name, math.inf) <= (level or 0.0) for name, level in targets.items()
        )

    def _advance(self, done: int) -> None:
        self.done = done
        if done == self.wanted < self.trials and not self._is_precise():
            self.wanted = min(_next_look(done), self.trials)

    def _close(self, page: Page) -> None:
        self._full.append(page if self.keep_samples else page.without_samples())
        self._tail = []

    def add(self, run: Run) -> None:
        self._early[run.first] = run
        while self._early and (first := min(self._early)) <= self.done:
            run = self._early.pop(first)
            while self.done < min(run.end, self.wanted):
                self._tail.append(
                    piece := run.between(
                        self.done, min(self.wanted, (self.done // PAGE + 1) * PAGE)
                    )
                )
                if piece.end % PAGE == 0:
                    self._close(page := Page.of(joined(self._tail)))
                    # The first page is always stored whole: most looks fall inside it.
                    self._unsaved.append(page if piece.end == PAGE else self._full[-1])
                self._advance(piece.end)

    def restore(self, pages: Iterable[Page]) -> None:
        """Take up stored pages, as far as they hold what is needed."""
        for page in pages:
            if page.run.first != self.done or self.finished:
                break
            if page.has_samples:
                self.add(page.run)
            elif not self.keep_samples and page.run.length == PAGE and page.run.end <= self.wanted:
                self._close(page)
                self._advance(page.run.end)
            self._unsaved = []

    def take_unsaved(self) -> list[Page]:
        unsaved, self._unsaved = self._unsaved, []
        return unsaved + self.pages()[len(self._full) :]
