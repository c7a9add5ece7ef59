"""What a coordinator asks of a worker, and what it gets back."""

from typing import NamedTuple

from fastsolve.montecarlo.runs import Run


class Span(NamedTuple):
    """Calls number `start` up to `stop` in one cell. A call is a trial, or a block of trials."""

    cell: int
    stream: bytes
    block_size: int | None
    start: int
    stop: int

    @property
    def calls(self) -> int:
        return self.stop - self.start

    @property
    def trials_per_call(self) -> int:
        return self.block_size or 1

    def covering(self, first: int, end: int) -> "Span":
        """The calls of this cell that hold the trials from `first` up to `end`."""
        size = self.trials_per_call
        return self._replace(start=first // size, stop=-(-end // size))


class Task(NamedTuple):
    """Spans to run in order, until `seconds` have passed."""

    spans: list[Span]
    seconds: float


class Report(NamedTuple):
    """What a task did: a run for some or all of each span that it reached, by the span's place."""

    runs: dict[int, Run]
    seconds: float
