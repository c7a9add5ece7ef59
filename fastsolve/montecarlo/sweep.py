"""Run a trial function many times in every cell of a grid."""

import contextlib
import datetime
import platform
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import numpy as np
import scipy

import fastsolve
from fastsolve import checks
from fastsolve.montecarlo.cells import Cell, Streams, expand, key_of
from fastsolve.montecarlo.crews import Crew, crews
from fastsolve.montecarlo.identity import Fingerprint
from fastsolve.montecarlo.pages import Page
from fastsolve.montecarlo.schedule import TASK_SECONDS, Schedule
from fastsolve.montecarlo.store import Store
from fastsolve.montecarlo.table import CellResult, Table
from fastsolve.montecarlo.tally import Tally
from fastsolve.montecarlo.trials import Job, Parcel, Span

_MOST_TRIALS, _LARGEST_BLOCK = 10**12, 10**8
_COMMIT_SECONDS = 2.0


class TrialWarning(UserWarning):
    """Some trials of a sweep failed, and are left out of its estimates."""


class _Sweep:
    """The coordinator. It alone touches the tallies and the store."""

    def __init__(
        self,
        cells: list[Cell],
        sizes: list[int | None],
        tallies: list[Tally],
        identity: dict[str, Any],
        store: Store | None,
    ) -> None:
        self.cells, self.sizes, self.tallies, self.identity, self.store = (
            cells,
            sizes,
            tallies,
            identity,
            store,
        )
        self.streams, self.keys = (
            Streams(identity["seed"], tuple(identity["common"])),
            [key_of(cell) for cell in cells],
        )
        if store:
            store.check(identity, dict(zip(self.keys, sizes, strict=True)))
            for key, tally in zip(self.keys, tallies, strict=True):
                tally.restore(store.pages(key))
        self.schedule = Schedule(tallies, [self.streams.words(cell) for cell in cells], sizes)
        self.provenance = {
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "trial": identity["trial"],
            "cells": len(cells),
            "trials": tallies[0].trials,
            "fastsolve": fastsolve.__version__,
            "numpy": np.__version__,
            "scipy": scipy.__version__,
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.machine()}",
        }
        self._changed, self._joined = set[int](), False
        self._pending: list[tuple[str, Page]] = []

    def commit(self) -> None:
        """Nothing is stored before a success, so a trial that never ran claims no store."""
        if not (self.store and self._changed and self.schedule.has_succeeded):
            return
        if not self._joined:
            by_key = [
                dict(zip(self.keys, values, strict=True)) for values in (self.cells, self.sizes)
            ]
            self.store.join(self.identity, self.provenance, *by_key)  # type: ignore[arg-type]
            self._joined = True
        for cell in self._changed:
            self._pending += [(self.keys[cell], page) for page in self.tallies[cell].take_unsaved()]
        self.store.save(self._pending)
        self._changed, self._pending = set(), []

    def _accept(self, task: list[Span], future: Future[Any], bar: Any) -> None:
        (runs, seconds), touched = (
            future.result(),
            [self.tallies[cell] for cell in {span.cell for span in task}],
        )
        before = sum(one.trials if one.finished else one.done for one in touched)
        self._changed.update(span.cell for span in task)
        self.schedule.accept(task, runs, seconds)
        bar.update(sum(one.trials if one.finished else one.done for one in touched) - before)

    def run(self, hands: list[Crew], progress: bool | None) -> None:
        from tqdm.std import TqdmDefaultWriteLock, tqdm

        running: dict[Future[Any], tuple[Crew, list[Span]]] = {}
        total, done = (
            sum(one.trials for one in self.tallies),
            sum(one.trials if one.finished else one.done for one in self.tallies),
        )
        shown, committed = (
            sys.stderr is not None and sys.stderr.isatty() if progress is None else progress,
            time.monotonic(),
        )

        class Bar(tqdm):
            monitor_interval = 0  # the monitor is a thread that would outlive us

        # tqdm's default adds a multiprocessing lock, and making one fixes the start method.
        Bar.set_lock(TqdmDefaultWriteLock.th_lock)
        try:
            with Bar(
                total=total,
                initial=done,
                unit=" trials",
                unit_scale=True,
                smoothing=0.05,
                disable=not shown,
            ) as bar:
                while not self.schedule.is_hopeless:
                    rooms = [crew.room() for crew in hands]
                    for crew, room in zip(hands, rooms, strict=True):
                        for _ in range(room - sum(owner is crew for owner, _ in running.values())):
                            if task := self.schedule.next_task(sum(rooms)):
                                running[crew.submit(task, TASK_SECONDS)] = crew, task
                    if not running:
                        break
                    for future in wait(running, 0.05, FIRST_COMPLETED).done:
                        self._accept(running.pop(future)[1], future, bar)
                    if time.monotonic() > committed + _COMMIT_SECONDS:
                        self.commit()
                        committed = time.monotonic()
        finally:
            for future in running:
                future.cancel()
            self.commit()

    def table(self) -> Table:
        parts = zip(self.cells, self.sizes, self.tallies, strict=True)
        results = tuple(
            CellResult.of(cell, size, tally.pages(), tally.keep_samples)
            for cell, size, tally in parts
        )
        return Table(
            results,
            self.streams,
            tuple(self.store.provenance() if self.store else [self.provenance]),
        )


def _check_target(target: Any) -> float | dict[str, float] | None:
    if isinstance(target, Mapping):
        return {name: checks.number(level, "target_stderr") for name, level in target.items()}
    return None if target is None else checks.number(target, "target_stderr")


def _report_failures(table: Table) -> None:
    if not (failed := [result for result in table.results if result.faults]):
        return
    cell, fault = failed[0].cell, failed[0].faults[0]
    if not table.metrics:
        raise RuntimeError(
            f"every trial has failed, so the sweep stopped. Trial {fault.first} of "
            f"{cell}:\n{fault.traceback}"
        )
    warnings.warn(
        f"{sum(result.failed for result in failed)} trials failed and are left out; see the "
        "table's "
        f"failures. Trial {fault.first} of {cell}: {fault.error}",
        TrialWarning,
        stacklevel=3,
    )


def sweep(
    trial: Callable[..., Any],
    grid: Mapping[str, Any],
    trials: int,
    *,
    seed: int | None = None,
    store: Any = None,
    version: str | int | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    keep_samples: bool = True,
    common: Any = (),
    target_stderr: float | Mapping[str, float] | None = None,
    block_size: int | Callable[..., int] | None = None,
) -> Table:
    """Call ``trial(rng, **cell)`` `trials` times for every cell of `grid`.

    Parameters
    ----------
    trial : callable
        Returns a number, whose metric is "value", or a dict of numbers. It must draw from `rng`.
    grid : dict of lists
    trials : int
    seed : int, optional
        By default the store's, or else a fresh one, which the table records.
    store : path, optional
        A SQLite file that keeps results as they come. The same call resumes from it.
    version : str or int, optional
        Identifies the trial function to the store, in place of a digest of its code.
    workers : int, optional
        Every core by default.
    executor : Dask Client or concurrent.futures.Executor, optional
    progress : bool, optional
        Show a bar; by default, only on a terminal.
    keep_samples : bool
    common : list of str
        Axes along which cells share their random numbers.
    target_stderr : float or dict by metric, optional
        End each cell once it is this precise; `trials` is then the most it may take.
    block_size : int, or function of a cell's values, optional
        Call ``trial(rng, block_size, **cell)``, which returns that many values of each metric.

    Returns
    -------
    Table

    Examples
    --------
    >>> table = sweep(lambda rng, n: rng.random(n).max(), {"n": [1, 9]}, 2000, seed=0)
    >>> round(table.estimate("value", n=9).mean, 1)
    0.9
    """
    if not callable(trial):
        raise TypeError(
            f"trial must be a function of a generator and a cell's values, not {trial!r}"
        )
    trials, cells, target = (
        checks.integer(trials, "trials"),
        expand(grid),
        _check_target(target_stderr),
    )
    checks.integer(trials * len(cells), "trials times the number of cells", high=_MOST_TRIALS)
    if checks.flag(keep_samples, "keep_samples") and target is None:
        checks.require_memory(
            2 * trials * len(cells), "keeping every one of these trials (see keep_samples)"
        )
    shared = sorted([common] if isinstance(common, str) else common)
    if unknown := set(shared) - set(grid):
        raise ValueError(f"common names {sorted(unknown)}, which grid does not have")
    sizes = [
        None
        if block_size is None
        else checks.integer(
            block_size(**cell) if callable(block_size) else block_size,
            "block_size",
            high=_LARGEST_BLOCK,
        )
        for cell in cells
    ]
    entropy, progress = (
        checks.seed_entropy(seed),
        None if progress is None else checks.flag(progress, "progress"),
    )
    with contextlib.ExitStack() as stack:
        hands = stack.enter_context(crews(Parcel(Job(trial, cells)), workers, executor))
        opened = (
            None
            if store is None
            else stack.enter_context(contextlib.closing(Store(store, create=True)))
        )
        stored = opened.identity() if opened else None
        identity = {
            "trial": getattr(getattr(trial, "func", trial), "__name__", type(trial).__name__),
            "version": str(version)
            if version is not None
            else opened and Fingerprint(trial).digest,
            "seed": stored["seed"] if stored and seed is None else entropy,
            "common": shared,
        }
        state = _Sweep(
            cells, sizes, [Tally(trials, target, keep_samples) for _ in cells], identity, opened
        )
        state.run(hands, progress)
        table = state.table()
    _report_failures(table)
    return table
