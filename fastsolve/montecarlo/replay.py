"""Before a store is resumed, run a few of its trials again and compare their values.

This sees what no digest of code can: a data file, an environment variable, an upgraded library.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.montecarlo.cells import without_digest
from fastsolve.montecarlo.executors import Runner
from fastsolve.montecarlo.identity import Identity, refusal
from fastsolve.montecarlo.plan import PlannedCell
from fastsolve.montecarlo.progress import progress_bar
from fastsolve.montecarlo.runs import Run, ranges_of
from fastsolve.montecarlo.schedule import Schedule
from fastsolve.montecarlo.store import Store
from fastsolve.montecarlo.tasks import Span

TOLERANCE = 1e-6  # of a value's size, so that a solver's last digits may change
_TRIALS_PER_CELL = 5
# A change may alter only a few values of a rate or a count, so more are replayed if time allows.
_DISCRETE_SHARE, _MOST_DISCRETE, _DISCRETE_SECONDS = 0.1, 500, 3.0
_SLOW_SECONDS = 1.0  # a slower trial is replayed only once in each cell
_MOST_IN_ALL = 50_000
_OTHER_CELLS = 5
NOT_REPEATED = (
    "holds results that this trial does not repeat: in {}, {}. Its data, a helper or a library "
    "may have changed, or it may measure something that never repeats, such as a time"
)


def _can_rebuild(value: Any) -> bool:
    """Whether the store holds a grid value itself, and not its digest or the items of a list."""
    if isinstance(value, str):
        return without_digest(value) == value
    return value is None or isinstance(value, int | float)


def other_cells(store: Store, cells: list[PlannedCell]) -> list[PlannedCell]:
    """If none of `cells` can be replayed, a few stored cells that can stand in for them."""
    with store.reading():
        stored = store.cells()
        if any(store.first_samples(one.key) for one in cells if one.key in stored):
            return []
        found = []
        for key, (cell, block_size, _) in stored.items():
            if all(map(_can_rebuild, cell.values())) and store.first_samples(key):
                found.append(PlannedCell(cell, cell, key, block_size))
            if len(found) == _OTHER_CELLS:
                break
        return found


class _Reference:
    """A cell's first successful trials, and the tolerance that their metrics' sizes give."""

    def __init__(self, stored: Run, most: int = _TRIALS_PER_CELL) -> None:
        count = _TRIALS_PER_CELL
        if any(map(_is_discrete, stored.samples.values())):
            count = max(count, min(int(_DISCRETE_SHARE * stored.successes), most))
        places = np.flatnonzero(~stored.failed_mask())[:count]
        self.trials: list[int] = (stored.first + places).tolist()
        self._values = {name: values[places] for name, values in stored.samples.items()}
        # A value near 0 is compared on the scale of the other trials, and of its array.
        self._scales = {name: _typical_size(values) for name, values in stored.samples.items()}

    def spans(self, empty: Span, trials: list[int]) -> Iterator[Span]:
        calls = np.array(trials, np.int64) // empty.trials_per_call
        if calls.size:
            wanted = np.isin(np.arange(calls[0], calls[-1] + 1), calls)
            for start, stop in ranges_of(wanted, int(calls[0])):
                yield empty._replace(start=start, stop=stop)

    def compare(self, run: Run) -> tuple[list[int], str | None]:
        """The trials that `run` repeats successfully, and the first way in which one differs."""
        failed, compared = run.failed_mask(), []
        for row, trial in enumerate(self.trials):
            if not run.first <= trial < run.end or failed[trial - run.first]:
                continue
            compared.append(trial)
            for name in self._values | run.samples:
                old = self._values[name][row] if name in self._values else np.nan
                new = run.samples[name][trial - run.first] if name in run.samples else np.nan
                if change := _change(name, old, new, self._scales.get(name, 0.0)):
                    return compared, f"trial {trial} {change}"
        return compared, None


def _is_discrete(values: Floats) -> bool:
    """Whether a scalar metric varies, but has the same value in most trials as in some other."""
    present = values[~np.isnan(values)]
    return values.ndim == 1 and 1 < np.unique(present).size < present.size / 2


def _typical_size(values: Floats) -> float:
    """The median, over trials, of the largest entry."""
    largest = np.fmax.reduce(np.abs(values).reshape(len(values), -1), axis=1)
    largest = largest[largest > 0]
    return float(np.median(largest)) if largest.size else 0.0


def _change(name: str, old: Any, new: Any, scale: float) -> str | None:
    if np.isnan(old).all() and np.isnan(new).all():
        return None
    if np.shape(old) != np.shape(new):
        return f"gave {name!r} the shape {np.shape(old)}, and now {np.shape(new)}"
    close = np.isclose(new, old, rtol=TOLERANCE, atol=TOLERANCE * scale, equal_nan=True)
    if close.all():
        return None
    entry = tuple(np.argwhere(~close)[0].tolist())
    label = f"{name}{list(entry) or ''}"
    return f"gave {label} = {np.asarray(old)[entry]:.9g}, and now {np.asarray(new)[entry]:.9g}"


def disagreement(stored: Run, run: Run) -> str | None:
    """How `run` differs from the first successes of a stored run, if it does."""
    return _Reference(stored).compare(run)[1]


def replay(
    store: Store,
    stored: Identity,
    cells: list[PlannedCell],
    empty: list[Span],
    runner: Runner,
    progress: bool,
) -> None:
    """Refuse the store unless the first successes of each of `cells` come out as they did."""
    with store.reading():
        keys = store.cells().keys()
        most = min(_MOST_DISCRETE, _MOST_IN_ALL // len(cells))
        references = {
            index: _Reference(run, most)
            for index, one in enumerate(cells)
            if one.key in keys and (run := store.first_samples(one.key))
        }
    if not references and stored.digest is None:
        raise refusal(store, stored, "has no samples of these cells to check this trial against")

    confirmed: dict[int, set[int]] = {index: set() for index in references}
    errors: dict[int, str] = {}

    def run_again(trials: dict[int, list[int]]) -> float:
        spans = [
            span
            for index in trials
            for span in references[index].spans(empty[index], trials[index])
        ]
        schedule = Schedule(spans)
        with (
            progress_bar("checking the store", sum(map(len, trials.values())), 0, progress) as bar,
            contextlib.closing(schedule.results(runner)) as arrivals,
        ):
            for results in arrivals:
                for span, run in results:
                    compared, change = references[span.cell].compare(run)
                    if change:
                        cell = cells[span.cell].cell
                        raise refusal(store, stored, NOT_REPEATED.format(cell, change))
                    confirmed[span.cell].update(compared)
                    if run.faults:
                        errors[span.cell] = run.faults[0].error
                    bar.update(min(len(compared), bar.total - bar.n))
        return schedule.seconds_per_call

    seconds = run_again({index: one.trials[:1] for index, one in references.items()})
    affordable = _DISCRETE_SECONDS / (seconds * len(cells) + 1e-9)
    count = max(_TRIALS_PER_CELL, int(affordable))
    run_again(
        {
            index: [trial for trial in one.trials[1:count] if trial not in confirmed[index]]
            for index, one in references.items()
            if seconds < _SLOW_SECONDS or not confirmed[index]
        }
    )
    # One failure may be passing, and proves nothing. But each cell has to be confirmed.
    for index, trials in confirmed.items():
        if not trials:
            change = f"trials that succeeded now fail with {errors[index]}"
            raise refusal(store, stored, NOT_REPEATED.format(cells[index].cell, change))
