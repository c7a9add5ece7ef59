"""What a worker does: call the user's function, and turn what comes back into runs."""

import math
import time
import traceback
from collections.abc import Callable

import numpy as np

from fastsolve.montecarlo import metrics
from fastsolve.montecarlo.generators import generator, generators
from fastsolve.montecarlo.job import Job
from fastsolve.montecarlo.runs import Fault, Run, Warned, joined
from fastsolve.montecarlo.tasks import Report, Span, Task
from fastsolve.montecarlo.trial_warnings import Caught, catching_warnings, restoring_filters
from fastsolve.parallel import as_one_worker

Announce = Callable[[int], None]  # is told each call's place in its task, as the call begins

_MOST_VALUES = 1 << 20  # that one task returns, to bound its memory


class _TaskRunner:
    """Makes a task's calls in order, until its time or its memory is used up."""

    def __init__(self, job: Job, seconds: float, announce: Announce | None, caught: Caught) -> None:
        self._trial, self._cells = job.contents
        self._announce = announce
        self._caught = caught
        self._began = time.monotonic()
        self._deadline = self._began + seconds
        self._calls = 0
        self._values = 0
        self._tracebacks: dict[str, tuple[str, str]] = {}

    def run(self, spans: list[Span]) -> Report:
        runs = {}
        for place, span in enumerate(spans):
            run_span = self._run_blocks if span.block_size else self._run_trials
            with np.errstate(), restoring_filters():  # so that one cell's settings reach no other
                runs[place] = run_span(span)
            metrics.require_usable_size(runs[place].samples)
            if self._is_spent():
                break
        return Report(runs, time.monotonic() - self._began)

    def _is_spent(self) -> bool:
        return self._values > _MOST_VALUES or time.monotonic() > self._deadline

    def _begin_call(self) -> None:
        if self._announce:
            self._announce(self._calls)
        self._calls += 1

    def _fault(self, error: BaseException, first: int, length: int) -> Fault:
        if isinstance(error.__cause__, KeyboardInterrupt):  # as it comes out of a Numba function
            raise error.__cause__
        self._caught.clear()  # a failed trial is left out whole
        text = f"{type(error).__name__}: {error}"
        if text not in self._tracebacks:  # equal errors share their strings, to save memory
            frames = error.__traceback__ and error.__traceback__.tb_next
            lines = traceback.format_exception(type(error), error, frames)
            self._tracebacks[text] = text, "".join(lines)
        return Fault(first, length, *self._tracebacks[text])

    def _count_warnings(self, warnings: dict[str, Warned], place: int, length: int) -> None:
        for kind, message in self._caught:
            if kind not in warnings:
                warnings[kind] = Warned(message, np.zeros(length, np.int64))
            warnings[kind].counts[place] += 1
        self._caught.clear()

    def _run_trials(self, span: Span) -> Run:
        cell = self._cells[span.cell]
        rows: list[metrics.Row] = []
        faults = []
        warnings: dict[str, Warned] = {}
        for number, rng in enumerate(generators(span.stream, span.start, span.stop), span.start):
            self._begin_call()
            try:
                row, width = metrics.trial_row(self._trial(rng, **cell))
            except (Exception, SystemExit) as error:
                faults.append(self._fault(error, number, 1))
                row, width = {}, 0
            if self._caught:
                self._count_warnings(warnings, len(rows), span.calls)
            rows.append(row)
            self._values += width
            if self._is_spent():
                break
        warnings = {
            kind: Warned(message, counts[: len(rows)])
            for kind, (message, counts) in warnings.items()
        }
        return Run(span.start, len(rows), metrics.samples_of(rows), faults, warnings)

    def _run_blocks(self, span: Span) -> Run:
        cell, size = self._cells[span.cell], span.trials_per_call
        runs = []
        for number in range(span.start, span.stop):
            self._begin_call()
            try:
                result = self._trial(generator(span.stream, number), size, **cell)
                run = Run(number * size, size, metrics.block_samples(result, size), [], {})
            except (Exception, SystemExit) as error:
                run = Run.failed(self._fault(error, number * size, size))
            self._count_warnings(run.warnings, 0, size)
            runs.append(run)
            self._values += size * run.width
            if self._is_spent():
                break
        return joined(runs)


def run_task(job: Job, task: Task, announce: Announce | None = None) -> Report:
    guard = job.guard
    with as_one_worker(), catching_warnings() as caught:
        before = guard.states()
        report = _TaskRunner(job, task.seconds, announce, caught).run(task.spans)

        def repeat() -> Report:
            made = [
                task.spans[place].covering(run.first, run.end) for place, run in report.runs.items()
            ]
            return _TaskRunner(job, math.inf, announce, caught).run(made)

        guard.check(before, report, repeat)
    return report
