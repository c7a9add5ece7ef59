"""The result of a sweep."""

import contextlib
import csv
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastsolve import checks
from fastsolve.extras import require
from fastsolve.montecarlo.cells import Cell, Streams, generators, key_of, plain
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.pages import Page, estimates
from fastsolve.montecarlo.runs import Fault
from fastsolve.montecarlo.store import Store
from fastsolve.results import Result, text_table

_FIGURES = "metric", "mean", "stderr", "low", "high", "trials", "failed"
_ROWS_SHOWN = 12


class Failure(NamedTuple):
    """A trial that raised, or returned a value that is not finite."""

    cell: Cell
    trial: int
    error: str
    traceback: str


class CellResult(NamedTuple):
    cell: Cell
    block_size: int | None
    estimates: dict[str, Estimate]
    faults: list[Fault]

    @classmethod
    def of(
        cls, cell: Cell, block_size: int | None, pages: Sequence[Page], keep_samples: bool
    ) -> "CellResult":
        return cls(
            plain(cell),
            block_size,
            estimates(pages, keep_samples),
            [f for page in pages for f in page.run.faults],
        )

    @property
    def failed(self) -> int:
        return sum(fault.length for fault in self.faults)


@dataclass(frozen=True, eq=False, repr=False)
class Table(Result):
    """An `Estimate` of each metric in each cell of a sweep.

    Attributes
    ----------
    cells, metrics
        Each cell's values by name, and the names that the trials returned.
    failures
        A `Failure` for each trial that was left out.
    seed
        The one given, or the one drawn.
    provenance
        For each run that added results: its time, trial function, size and software.
    """

    results: tuple[CellResult, ...]
    streams: Streams
    provenance: tuple[dict[str, Any], ...]

    @classmethod
    def open(cls, store: Any) -> "Table":
        """Read all that a store holds so far, without its trial function."""
        with contextlib.closing(Store(store, create=False)) as opened:
            identity = opened.identity() or {"seed": 0, "common": []}
            results = [
                CellResult.of(cell, size, pages, True)
                for key, cell, size in opened.cells()
                if (pages := list(opened.pages(key)))
            ]
            return cls(
                tuple(results),
                Streams(identity["seed"], tuple(identity["common"])),
                tuple(opened.provenance()),
            )

    @property
    def seed(self) -> int:
        return self.streams.seed

    @property
    def cells(self) -> list[Cell]:
        return [dict(result.cell) for result in self.results]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for result in self.results for name in result.estimates))

    @property
    def failures(self) -> list[Failure]:
        return [
            Failure(dict(result.cell), trial, fault.error, fault.traceback)
            for result in self.results
            for fault in result.faults
            for trial in range(fault.first, fault.first + fault.length)
        ]

    @functools.cached_property
    def _by_key(self) -> dict[str, CellResult]:
        return {key_of(result.cell): result for result in self.results}

    def matching(self, values: Mapping[str, Any]) -> list[CellResult]:
        """The results of the cells that have these values."""
        if exact := self._by_key.get(key_of(values)):
            return [exact]
        found = list(self.results)
        for name, value in values.items():
            known, key = [plain(one.cell[name]) for one in found if name in one.cell], key_of(value)
            if not (
                found := [
                    one for one in found if name in one.cell and key_of(one.cell[name]) == key
                ]
            ):
                others = (
                    f"its values are {', '.join(dict.fromkeys(map(repr, known))):.300}"
                    if known
                    else "there is no such axis"
                )
                raise ValueError(f"no cell has {name}={value!r}; {others}")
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
            raise ValueError(f"no trial in {result.cell} gave {name!r}{cause}")
        return result.estimates[name]

    def replay(self, trial: Callable[..., Any], number: int, /, **cell: Any) -> Any:
        """Call `trial` here as the sweep did for this number; return or raise what it does."""
        result, number = self._result(cell), checks.integer(number, "number", 0)
        block, place = divmod(number, result.block_size or 1)
        [rng], cell = generators(self.streams.words(result.cell), [block]), result.cell | cell
        if result.block_size is None:
            return trial(rng, **cell)
        values = trial(rng, result.block_size, **cell)
        return (
            {name: one[place] for name, one in values.items()}
            if isinstance(values, Mapping)
            else values[place]
        )

    def _rows(self) -> tuple[list[str], list[list[Any]]]:
        axes, rows = list(dict.fromkeys(name for one in self.results for name in one.cell)), []
        for result in self.results:
            values = [result.cell.get(name) for name in axes]
            figures: list[list[Any]] = [
                [name, one.mean, one.stderr, *one.interval, one.trials]
                for name, one in result.estimates.items()
            ]
            rows += [[*values, *row, result.failed] for row in figures or [[None] * 5 + [0]]]
        return [*(f"cell_{name}" if name in _FIGURES else name for name in axes), *_FIGURES], rows

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each cell and metric."""
        header, rows = self._rows()
        return require("pandas", "frames").DataFrame(rows, columns=header)

    def to_csv(self, path: Any) -> None:
        """Write the rows of `to_frame`. Text that looks like a formula gets an apostrophe."""
        header, rows = self._rows()
        with open(path, "w", newline="", encoding="utf-8") as file:
            for row in [header, *rows]:
                risky = [
                    isinstance(one, str) and one.lstrip().startswith(tuple("=+-@")) for one in row
                ]
                csv.writer(file).writerow(
                    f"'{one}" if mark else one for one, mark in zip(row, risky, strict=True)
                )

    def __repr__(self) -> str:
        failed = sum(result.failed for result in self.results)
        title = f"Table({len(self.results)} cells, {failed} failed trials, seed={self.seed})"
        header, rows = Table(self.results[: _ROWS_SHOWN + 1], self.streams, ())._rows()
        shown = [
            [f"{one:.4g}" if isinstance(one, float | np.floating) else str(one) for one in row]
            for row in rows[:_ROWS_SHOWN]
        ]
        return "\n".join(
            [title, text_table([header, *shown]), *["..."] * (len(rows) > _ROWS_SHOWN)]
        )
