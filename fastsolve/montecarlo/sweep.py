"""Run a trial function many times in every cell of a grid."""

import contextlib
import datetime
import math
import platform
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import scipy

import fastsolve
from fastsolve.inputs import checks
from fastsolve.montecarlo import replay
from fastsolve.montecarlo.cell_result import CellResult
from fastsolve.montecarlo.cells import Seeding, axes_of, expand, key_of, plain
from fastsolve.montecarlo.coordinator import Coordinator, require_room_for_samples, retry_failures
from fastsolve.montecarlo.executors import open_runner
from fastsolve.montecarlo.identity import Identity, agreed_seed, require_same_sweep, trial_name
from fastsolve.montecarlo.job import Job
from fastsolve.montecarlo.plan import PlannedCell, empty_spans
from fastsolve.montecarlo.recorder import Recorder
from fastsolve.montecarlo.store import Store
from fastsolve.montecarlo.table import Table
from fastsolve.montecarlo.tally import Tally, Target

_MOST_TRIALS, _LARGEST_BLOCK = 10**12, 10**8


class TrialWarning(UserWarning):
    """Some trials of a sweep failed, or gave warnings."""


class _Request(NamedTuple):
    """The arguments of `sweep`, checked."""

    trial: Callable[..., Any]
    cells: list[PlannedCell]
    trials: int
    target: Target
    keep_samples: bool
    workers: int | None
    executor: Any
    timeout: float | None
    progress: bool

    @property
    def kept_trials(self) -> int:
        """How many trials are sure to have their samples kept."""
        return self.trials * len(self.cells) if self.keep_samples and self.target is None else 0


def sweep(
    trial: Callable[..., Any],
    grid: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    trials: int,
    *,
    seed: int | None = None,
    store: Any = None,
    version: str | int | None = None,
    workers: int | None = None,
    executor: Any = None,
    timeout: float | None = None,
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
        Returns a metric, which is named "value", or a dict of metrics. A metric is a number, or an
        array of a fixed shape; NaN and inf are missing values. It must draw only from `rng`.
    grid : dict of lists, or list of dicts
        The values along each axis, or the cells themselves.
    trials : int
    seed : int, optional
        By default the store's, or else a fresh one, which the table records.
    store : path, optional
        A SQLite file that keeps results as they come. The same call resumes from it.
    version : str or int, optional
        Identifies the trial function to the store. Without it, the store checks a digest of the
        function's code, and runs a few stored trials again.
    workers : int, optional
        Worker processes; one for each core by default. 1 runs the trials in the calling thread.
    executor : Dask Client or concurrent.futures.Executor, optional
    timeout : float, optional
        Seconds after which a trial, or a block of them, is stopped and counted as a failure.
    progress : bool, optional
        Show a bar; by default, only on a terminal.
    keep_samples : bool
        Keep each trial's values, which paired differences, quantiles and `performance` need.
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
    cells = expand(grid)
    trials = checks.integer(trials, "trials")
    checks.integer(trials * len(cells), "trials times the number of cells", high=_MOST_TRIALS)
    shared = sorted([common] if isinstance(common, str) else common)
    if unknown := set(shared) - set(axes_of(cells)):
        raise ValueError(f"common names {sorted(unknown)}, which grid does not have")
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    request = _Request(
        trial=trial,
        cells=[_planned(cell, block_size) for cell in cells],
        trials=trials,
        target=_check_target(target_stderr),
        keep_samples=checks.flag(keep_samples, "keep_samples"),
        workers=None if workers is None else checks.integer(workers, "workers"),
        executor=_check_executor(executor),
        timeout=_check_timeout(timeout, workers, executor),
        progress=on_terminal if progress is None else checks.flag(progress, "progress"),
    )
    require_room_for_samples(request.kept_trials)
    seeding = Seeding(checks.seed_entropy(seed), tuple(shared))
    if store is None:
        table = _run(request, seeding)
    else:
        with contextlib.closing(Store(store, create=True)) as opened:
            seeding = seeding._replace(seed=agreed_seed(opened, seeding.seed, seed is not None))
            table = _run_with_store(request, seeding, opened, Identity.of(trial, version, seeding))
    _report_trouble(table, request.target)
    return table


def _planned(cell: dict[str, Any], block_size: Any) -> PlannedCell:
    label = plain(cell)
    return PlannedCell(cell, label, key_of(label), _block_size(block_size, cell))


def _block_size(block_size: Any, cell: dict[str, Any]) -> int | None:
    if block_size is None:
        return None
    size = block_size(**cell) if callable(block_size) else block_size
    return checks.integer(size, "block_size", high=_LARGEST_BLOCK)


def _check_target(target: Any) -> Target:
    if isinstance(target, Mapping):
        return {name: checks.number(level, "target_stderr") for name, level in target.items()}
    return None if target is None else checks.number(target, "target_stderr")


def _check_executor(executor: Any) -> Any:
    if executor is None or isinstance(executor, Executor) or hasattr(executor, "get_executor"):
        return executor
    raise TypeError(
        f"executor must be a Dask Client or a concurrent.futures.Executor, not {executor!r}"
    )


def _check_timeout(timeout: Any, workers: Any, executor: Any) -> float | None:
    if timeout is None:
        return None
    if workers == 1 and executor is None:
        raise ValueError(
            "timeout cannot stop a trial in the calling thread, where workers=1 runs it; "
            "leave workers out, or make timeout None"
        )
    if not checks.number(timeout, "timeout", low=-math.inf) > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout}")
    return float(timeout)


def _run(request: _Request, seeding: Seeding) -> Table:
    tallies = _tallies(request, is_stored=False)
    with _runner(request, request.cells) as runner:
        coordinator = Coordinator(
            empty_spans(request.cells, seeding), tallies, None, request.kept_trials
        )
        coordinator.run(runner, request.progress)
    return _table(request, tallies, seeding, [_provenance(request)])


def _run_with_store(request: _Request, seeding: Seeding, store: Store, identity: Identity) -> Table:
    """Check that the store is this sweep's, retry its failures, and go on from its results."""
    cells = request.cells
    require_same_sweep(store, identity, cells)
    stored = Identity.stored_in(store)
    is_replayed = bool(identity.digest)  # with a version, the user vouches for the trial
    replayed = cells + replay.other_cells(store, cells) if is_replayed else cells
    empty = empty_spans(replayed, seeding)
    tallies = _tallies(request, is_stored=True)
    recorder = Recorder(store, identity, _provenance(request), cells, tallies)
    with _runner(request, replayed) as runner:
        if stored:
            if is_replayed:
                replay.replay(store, stored, replayed, empty, runner, request.progress)
            retry_failures(cells, empty, request.trials, runner, recorder, request.progress)
            with store.reading():
                for one, tally in zip(cells, tallies, strict=True):
                    tally.restore(store.chunks(one.key), store.boundaries(one.key))
        Coordinator(empty, tallies, recorder, request.kept_trials).run(runner, request.progress)
    return _table(request, tallies, seeding, store.provenance())


def _tallies(request: _Request, is_stored: bool) -> list[Tally]:
    return [
        Tally(request.trials, request.target, request.keep_samples, is_stored)
        for _ in request.cells
    ]


def _runner(request: _Request, cells: list[PlannedCell]) -> Any:
    job = Job(request.trial, [one.cell for one in cells])
    return open_runner(job, request.workers, request.executor, request.timeout)


def _provenance(request: _Request) -> dict[str, Any]:
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "trial": trial_name(request.trial),
        "cells": len(request.cells),
        "trials": request.trials,
        "fastsolve": fastsolve.__version__,
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }


def _table(
    request: _Request, tallies: list[Tally], seeding: Seeding, provenance: list[dict[str, Any]]
) -> Table:
    results = [
        CellResult.of(one.cell, one.block_size, tally.final_totals(), seeding.stream(one.label))
        for one, tally in zip(request.cells, tallies, strict=True)
    ]
    return Table(tuple(results), seeding, tuple(provenance))


def _report_trouble(table: Table, target: Target) -> None:
    """Raise if no trial succeeded, and otherwise give one warning for all that went wrong."""
    sentences = []
    if failed := [result for result in table.results if result.faults]:
        cell, fault = failed[0].cell, failed[0].faults[0]
        if not table.metrics:
            raise RuntimeError(
                f"every trial has failed, so the sweep stopped. Trial {fault.first} of "
                f"{cell}:\n{fault.traceback}"
            )
        sentences.append(
            f"{sum(result.failed for result in failed)} trials failed and are left out; see the "
            f"table's failures. Trial {fault.first} of {cell}: {fault.error}"
        )
    if warned := table.warnings:
        sentences.append(
            f"The trials gave {sum(one.count for one in warned)} warnings; see the table's "
            f"warnings. In {warned[0].cell}: {warned[0].kind}: {warned[0].message}"
        )
    if isinstance(target, Mapping) and (unknown := sorted(target.keys() - set(table.metrics))):
        sentences.append(
            f"target_stderr names {unknown}, which no trial returned, so every trial ran."
        )
    if sentences:
        warnings.warn("\n".join(sentences), TrialWarning, stacklevel=3)
