"""The result of a sweep."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastsolve.extras import require
from fastsolve.inputs import checks
from fastsolve.montecarlo import export
from fastsolve.montecarlo.cell_result import CellResult
from fastsolve.montecarlo.cells import Cell, Seeding, axes_of, key_of, without_digest
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.generators import generator
from fastsolve.montecarlo.performance import Performance, measure
from fastsolve.montecarlo.store import Store
from fastsolve.montecarlo.tally import Totals
from fastsolve.results import Result

_ROWS_SHOWN = 12


class Failure(NamedTuple):
    """A trial that raised, crashed or ran out of time."""

    cell: Cell
    trial: int
    error: str
    traceback: str


class WarningCount(NamedTuple):
    """How many warnings of one category the trials of a cell gave, and the text of the first."""

    cell: Cell
    kind: str
    count: int  # type: ignore[assignment]  # it hides tuple.count
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Table(Result):
    """An `Estimate` of each metric in each cell of a sweep.

    Attributes
    ----------
    cells, metrics
        Each cell's values by name, and the names that the trials returned.
    failures
        A `Failure` for each trial that was left out.
    warnings
        A `WarningCount` for each cell and category of warning.
    seed
        The one given, or the one drawn.
    provenance
        For each run that added results: its time, trial function, size and software.
    """

    results: tuple[CellResult, ...]
    seeding: Seeding
    provenance: tuple[dict[str, Any], ...]

    @classmethod
    def open(cls, store: Any, *, keep_samples: bool = True) -> "Table":
        """Read all that a store holds so far, without its trial function."""
        with contextlib.closing(Store(store, create=False)) as opened:
            return cls.read(opened, checks.flag(keep_samples, "keep_samples"))

    @classmethod
    def read(cls, store: Store, keep_samples: bool) -> "Table":
        with store.reading():
            identity = store.identity()
            seeding = Seeding(identity.get("seed", 0), tuple(identity.get("common", ())))
            results = []
            for key, stored in store.cells().items():
                totals = Totals(keep_samples)
                for chunk in store.chunks(key):
                    totals.add(chunk)
                if totals.trials:
                    stream = seeding.stream(stored.cell)
                    results.append(CellResult.of(stored.cell, stored.block_size, totals, stream))
            return cls(tuple(results), seeding, tuple(store.provenance()))

    @property
    def seed(self) -> int:
        return self.seeding.seed

    @property
    def cells(self) -> list[Cell]:
        return [dict(result.cell) for result in self.results]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for result in self.results for name in result.metrics))

    @property
    def failures(self) -> list[Failure]:
        return [
            Failure(dict(result.cell), trial, fault.error, fault.traceback)
            for result in self.results
            for fault in result.faults
            for trial in range(fault.first, fault.first + fault.length)
        ]

    @property
    def warnings(self) -> list[WarningCount]:
        return [
            WarningCount(dict(result.cell), kind, int(counts.sum()), message)
            for result in self.results
            for kind, (message, counts) in result.warnings.items()
        ]

    @functools.cached_property
    def _by_key(self) -> dict[str, CellResult]:
        return {key_of(result.cell): result for result in self.results}

    def matching(self, values: Mapping[str, Any]) -> list[CellResult]:
        """The results of the cells that have these values. A list selects several of an axis."""
        if exact := self._by_key.get(key_of(values)):
            return [exact]
        found = list(self.results)
        for name, value in values.items():
            found = _narrowed(found, name, value)
        return found

    def _result(self, cell: Mapping[str, Any]) -> CellResult:
        if len(found := self.matching(cell)) != 1:
            raise ValueError(
                f"{len(found)} cells match {dict(cell)}; give a value for each axis that varies"
            )
        return found[0]

    def metric_named(self, metric: str | None) -> str:
        """`metric`, if it is known; or the only one there is."""
        if metric in (metrics := self.metrics) or (metric is None and len(metrics) == 1):
            return metric or metrics[0]
        raise ValueError(f"metric must be one of {metrics}, not {metric!r}")

    def estimate(self, metric: str | None = None, /, **cell: Any) -> Estimate:
        """One metric in one cell. Axes with a single value, and a lone metric, may be left out."""
        result = self._result(cell)
        name = metric if metric in result.estimates else self.metric_named(metric)
        if name not in result.estimates:
            cause = f"; the first failure was {result.faults[0].error}" if result.faults else ""
            raise ValueError(f"no trial in {result.cell} gave a value of {name!r}{cause}")
        return result.estimates[name]

    def performance(
        self, metric: str, truth: Any, stderr: str | None = None, **cell: Any
    ) -> Performance:
        """How well `metric` estimates `truth` in one cell.

        Parameters
        ----------
        metric : str
            The metric that holds each trial's estimate.
        truth : float or array
            If the grid has an axis named "truth", this selects along it too.
        stderr : str, optional
            The metric that holds each trial's standard error.

        Returns
        -------
        Performance
            An `Estimate` of `bias`, `empirical_se` and `rmse`; given `stderr`, also of `coverage`
            and `rejection`.
        """
        if "truth" in axes_of(result.cell for result in self.results):
            cell["truth"] = truth
        errors = None if stderr is None else self.estimate(stderr, **cell)
        return measure(self.estimate(metric, **cell), truth, errors)

    def replay(self, trial: Callable[..., Any], number: int, /, **cell: Any) -> Any:
        """Call `trial` here as the sweep did for this number; return or raise what it does."""
        result = self._result(cell)
        call, place = divmod(checks.integer(number, "number", 0), result.block_size or 1)
        rng = generator(result.stream, call)
        # The caller's own objects stand in for their digests.
        cell = result.cell | {name: one for name, one in cell.items() if not isinstance(one, float)}
        if result.block_size is None:
            return trial(rng, **cell)
        values = trial(rng, result.block_size, **cell)
        if isinstance(values, Mapping):
            return {name: one[place] for name, one in values.items()}
        return values[place]

    def to_frame(self, *, trials: bool = False) -> Any:
        """A pandas DataFrame with a row for each cell and metric, or for each of the `trials`."""
        return require("pandas", "frames").DataFrame(self._columns(trials))

    def to_csv(self, path: Any, *, trials: bool = False) -> None:
        """Write the rows of `to_frame`. Text that looks like a formula gets an apostrophe."""
        export.write_csv(path, self._columns(trials))

    def _columns(self, trials: bool) -> export.Columns:
        if checks.flag(trials, "trials"):
            return export.trial_columns(self.results)
        return export.summary_columns(self.results)

    def __repr__(self) -> str:
        failed = sum(result.failed for result in self.results)
        warned = sum(one.count for one in self.warnings)
        title = (
            f"Table({len(self.results)} cells, {failed} failed trials, "
            f"{f'{warned} warnings, ' if warned else ''}seed={self.seed})"
        )
        return f"{title}\n{export.as_text(self.results, _ROWS_SHOWN)}"


def _as_known(value: Any, known: dict[str, Any]) -> Any:
    """The one known value that `value` names, or equals but for rounding; otherwise itself."""
    if key_of(value) in known:
        return value
    if isinstance(value, str):
        found = [one for one in known.values() if without_digest(one) == value]
    elif isinstance(value, float):
        floats = [one for one in known.values() if isinstance(one, float)]
        found = [one for one in floats if math.isclose(one, value, rel_tol=1e-12)]
    else:
        found = []
    return found[0] if len(found) == 1 else value


def _narrowed(results: list[CellResult], axis: str, value: Any) -> list[CellResult]:
    results = [result for result in results if axis in result.cell]
    keys = [key_of(result.cell[axis]) for result in results]
    known = dict(zip(keys, (result.cell[axis] for result in results), strict=True))
    is_subset = isinstance(value, list | tuple | range | np.ndarray) and key_of(value) not in known
    wanted = list(value) if is_subset and len(value) else [value]
    wanted = [_as_known(one, known) for one in wanted]
    for one in wanted:
        if key_of(one) not in known:
            values = ", ".join(map(repr, known.values()))
            others = f"its values are {values:.300}" if known else "there is no such axis"
            raise ValueError(f"no cell has {axis}={one!r}; {others}")
    wanted_keys = set(map(key_of, wanted))
    return [result for result, key in zip(results, keys, strict=True) if key in wanted_keys]
