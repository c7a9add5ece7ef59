"""Divide calls into tasks, and keep the workers supplied. Nothing here can change a result."""

import collections
import queue
from collections.abc import Generator, Iterable
from concurrent.futures import Future

from fastsolve.montecarlo.executors import Runner
from fastsolve.montecarlo.runs import Run
from fastsolve.montecarlo.tasks import Report, Span, Task

TASK_SECONDS = 0.25
_POLL_SECONDS = 0.05
_FASTEST_GROWTH = 8.0  # of a task's size over the last one's


class Schedule:
    """A queue of spans. Tasks are cut from its front, to last about `TASK_SECONDS` each."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.cells_take_turns = False  # one call each, rather than one cell after another
        self.seconds_per_call = 0.0
        self._waiting = collections.deque(spans)
        self._calls_waiting = sum(span.calls for span in self._waiting)
        self._calls_per_task = 1

    def add(self, span: Span) -> None:
        self._waiting.append(span)
        self._calls_waiting += span.calls

    def results(self, runner: Runner) -> Generator[list[tuple[Span, Run]], None, None]:
        """Run the queue dry. Yield the runs that arrive, or none, several times a second."""
        running: dict[Future[Report], Task] = {}
        finished: queue.SimpleQueue[Future[Report]] = queue.SimpleQueue()
        try:
            while self._waiting or running:
                while self._waiting and len(running) < runner.most_in_flight():
                    task = self._next_task(runner.workers())
                    future = runner.submit(task)
                    running[future] = task
                    future.add_done_callback(finished.put)
                try:
                    future = finished.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    yield []
                else:
                    yield self._settle(running.pop(future), runner.report(future))
        finally:
            for future in running:
                future.cancel()

    def _next_task(self, workers: int) -> Task:
        # Tasks shrink near the end, so that all workers finish together.
        share = self._calls_waiting if workers == 1 else -(-self._calls_waiting // (2 * workers))
        calls = min(self._calls_per_task, share)
        spans = []
        while self._waiting and calls > 0:
            span = self._waiting.popleft()
            cut = span.start + (1 if self.cells_take_turns else min(span.calls, calls))
            spans.append(span._replace(stop=cut))
            if cut < span.stop and self.cells_take_turns:
                self._waiting.append(span._replace(start=cut))
            elif cut < span.stop:
                self._waiting.appendleft(span._replace(start=cut))
            calls -= cut - span.start
            self._calls_waiting -= cut - span.start
        return Task(spans, TASK_SECONDS)

    def _settle(self, task: Task, report: Report) -> list[tuple[Span, Run]]:
        """Put back what a task did not get to, and size the next by its speed."""
        undone, calls_made = [], 0
        for place, span in enumerate(task.spans):
            if run := report.runs.get(place):
                made = span.covering(run.first, run.end)
                undone += [span._replace(stop=made.start), span._replace(start=made.stop)]
                calls_made += made.calls
            else:
                undone.append(span)
        self._waiting.extendleft(span for span in reversed(undone) if span.calls)
        self._calls_waiting += sum(span.calls for span in undone)
        if calls_made:
            self.seconds_per_call = report.seconds / calls_made
            growth = min(_FASTEST_GROWTH, 0.8 * TASK_SECONDS / (report.seconds + 1e-9))
            self._calls_per_task = max(1, int(calls_made * growth))
        return [(task.spans[place], run) for place, run in report.runs.items()]
