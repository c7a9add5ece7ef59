"""Run a sweep's trials: first those that a store holds as failures, then those that are new."""

import contextlib

import numpy as np

from fastsolve.inputs import checks
from fastsolve.montecarlo.executors import Runner
from fastsolve.montecarlo.plan import PlannedCell
from fastsolve.montecarlo.progress import progress_bar
from fastsolve.montecarlo.recorder import Recorder
from fastsolve.montecarlo.runs import Run, faults_between
from fastsolve.montecarlo.schedule import Schedule
from fastsolve.montecarlo.tally import Tally
from fastsolve.montecarlo.tasks import Span

# A sweep with no success stops after this many failed calls, or one for each of this many cells.
_HOPELESS_CALLS, _HOPELESS_CELLS = 50, 200
_SURVEYED_CELLS = 16  # whose first results tell how much memory the samples will take


def require_room_for_samples(values: float) -> None:
    # They are held twice over while a cell's chunks are joined.
    checks.require_memory(2 * values, "keeping every one of these trials (see keep_samples)")


def retry_failures(
    cells: list[PlannedCell],
    empty: list[Span],
    trials: int,
    runner: Runner,
    recorder: Recorder,
    progress: bool,
) -> None:
    """Run each stored failure again, and put the outcome in its place."""
    store = recorder.store
    spans: list[Span] = []
    with store.reading():
        keys = store.cells().keys()
        for index, one in enumerate(cells):
            faults = store.faults(one.key) if one.key in keys else []
            for fault in faults_between(faults, 0, trials):
                span = empty[index].covering(fault.first, fault.first + fault.length)
                if spans and spans[-1].cell == index and span.start <= spans[-1].stop:
                    span = span._replace(start=spans.pop().start)
                spans.append(span)
    total = sum(span.calls * span.trials_per_call for span in spans)
    with contextlib.ExitStack() as stack:
        stack.callback(recorder.commit)
        bar = stack.enter_context(progress_bar("retrying failures", total, 0, progress))
        for results in stack.enter_context(contextlib.closing(Schedule(spans).results(runner))):
            for span, run in results:
                recorder.note_retry(span.cell, run)
                bar.update(run.length)
            recorder.commit_if_due()


class Coordinator:
    """Schedules the trials that the tallies want, and hands them the results."""

    def __init__(
        self, empty: list[Span], tallies: list[Tally], recorder: Recorder | None, kept_trials: int
    ) -> None:
        """`kept_trials` is how many trials, in all, are sure to have their samples kept."""
        self._empty = empty
        self._tallies = tallies
        self._recorder = recorder
        self._kept_trials = kept_trials
        self._widths: dict[int, int] = {}
        self._has_succeeded = any(tally.has_succeeded for tally in tallies)
        self._failed_calls = 0
        self._issued = [
            tally.done // span.trials_per_call for span, tally in zip(empty, tallies, strict=False)
        ]
        self._schedule = Schedule()
        self._schedule.cells_take_turns = not self._has_succeeded
        # A mixed order makes both the time left and early failures typical of the whole grid.
        order = np.random.default_rng(0).permutation(len(tallies)).tolist()
        for cell in order[:_SURVEYED_CELLS]:
            self._issue(cell, tallies[cell].done + 1)
        for cell in order:
            self._issue(cell, tallies[cell].wanted)

    def run(self, runner: Runner, progress: bool) -> None:
        total = sum(tally.trials for tally in self._tallies)
        done = total - sum(tally.remaining for tally in self._tallies)
        try:
            with (
                progress_bar(None, total, done, progress) as bar,
                contextlib.closing(self._schedule.results(runner)) as arrivals,
            ):
                for results in arrivals:
                    bar.update(sum(self._accept(span, run) for span, run in results))
                    if self._is_hopeless():
                        break
                    if self._recorder and self._has_succeeded:
                        self._recorder.commit_if_due()
        finally:
            # Nothing is stored before a success, so a trial that never ran claims no store.
            if self._recorder and self._has_succeeded:
                self._recorder.commit()

    def _issue(self, cell: int, trials: int) -> None:
        """Schedule the calls that bring a cell up to `trials`, unless they are under way."""
        span = self._empty[cell].covering(0, trials)._replace(start=self._issued[cell])
        if span.calls > 0 and not self._tallies[cell].finished:
            self._schedule.add(span)
            self._issued[cell] = span.stop

    def _accept(self, span: Span, run: Run) -> int:
        """Tally a run, and return by how many trials that has shortened the sweep."""
        tally = self._tallies[span.cell]
        remaining = tally.remaining
        if self._recorder:
            self._recorder.note_run(span.cell, run)
        if run.successes:
            self._has_succeeded = True
            self._schedule.cells_take_turns = False
            self._survey(span.cell, run.width)
        else:
            self._failed_calls += run.length // span.trials_per_call
        tally.add(run)
        self._issue(span.cell, tally.wanted)
        return remaining - tally.remaining

    def _survey(self, cell: int, width: int) -> None:
        surveyed = min(len(self._tallies), _SURVEYED_CELLS)
        if cell not in self._widths and len(self._widths) < surveyed:
            self._widths[cell] = width
            require_room_for_samples(self._kept_trials * sum(self._widths.values()) / surveyed)

    def _is_hopeless(self) -> bool:
        enough = max(_HOPELESS_CALLS, min(len(self._tallies), _HOPELESS_CELLS))
        return not self._has_succeeded and self._failed_calls >= enough
