"""A sweep's results as columns, for a frame, a CSV file or a terminal."""

import csv
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from fastsolve.inputs import checks
from fastsolve.montecarlo.cell_result import CellResult
from fastsolve.montecarlo.cells import axes_of, without_digest
from fastsolve.results import text_table

Columns = dict[str, Any]  # a list or a vector under each heading

_FIGURES = "mean", "stderr", "low", "high", "trials", "failed"
_ENTRIES_SHOWN = 4  # of an array metric, in text


def _heading(name: str, prefix: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def _summary_rows(result: CellResult, is_brief: bool) -> Iterator[list[Any]]:
    """The metric, its entry if it is an array, and the figures."""
    for name in result.metrics or [None]:  # type: ignore[list-item]
        if (estimate := result.estimates.get(name)) is None:
            yield [name, None, None, None, None, None, 0, result.failed]
            continue
        shape = np.shape(estimate.mean)
        figures = estimate.mean, estimate.stderr, *estimate.interval, estimate.trials
        by_entry = zip(*(np.ravel(figure).tolist() for figure in figures), strict=True)
        size = math.prod(shape)
        for place, (index, row) in enumerate(zip(np.ndindex(shape), by_entry, strict=True)):
            if is_brief and place == _ENTRIES_SHOWN < size - 1:
                yield [name, f"{size - place} more", *[""] * len(_FIGURES)]
                break
            yield [name, index[0] if len(index) == 1 else index or None, *row, result.failed]


def summary_columns(
    results: Sequence[CellResult], most_rows: int | None = None, is_brief: bool = False
) -> Columns:
    """A row for each cell, metric and entry. Without an array metric there is no `entry`."""
    pairs = ((result, row) for result in results for row in _summary_rows(result, is_brief))
    rows = list(itertools.islice(pairs, most_rows))
    figures: Columns = {
        name: [row[place] for _, row in rows]
        for place, name in enumerate(("metric", "entry", *_FIGURES))
    }
    if all(entry is None for entry in figures["entry"]):
        del figures["entry"]
    columns: Columns = {}
    for axis in axes_of(result.cell for result, _ in rows):
        heading = _heading(axis, "cell", figures | columns)
        columns[heading] = [result.cell.get(axis) for result, _ in rows]
    return columns | figures


def trial_columns(results: Sequence[CellResult]) -> Columns:
    """A row for each trial, and a column for each metric or entry of one."""
    lengths = [result.trials for result in results]
    total = sum(lengths)
    failures = np.full(total, None)
    values: Columns = {}
    for result, start in zip(results, itertools.accumulate(lengths, initial=0), strict=False):
        for fault in result.faults:
            failures[start + fault.first : start + fault.first + fault.length] = fault.error
        for name in result.metrics:
            estimate = result.estimates.get(name)
            samples = (
                estimate.kept_samples("a row for each trial") if estimate else np.full(1, np.nan)
            )
            for index in np.ndindex(samples.shape[1:]):
                heading = _heading(f"{name}{list(index) or ''}", "metric", ("trial", "failure"))
                if heading not in values:
                    checks.require_memory(2 * total * (len(values) + 1), "a row for each trial")
                    values[heading] = np.full(total, np.nan)
                values[heading][start : start + result.trials] = samples[(slice(None), *index)]
    numbers = np.concatenate([np.arange(length) for length in lengths or [0]])
    values = {"trial": numbers, **values, "failure": failures}
    columns: Columns = {}
    for axis in axes_of(result.cell for result in results):
        columns[_heading(axis, "cell", values | columns)] = [
            value for result in results for value in [result.cell.get(axis)] * result.trials
        ]
    return columns | values


def _as_csv_field(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
    return f"'{value}" if is_formula else value


def write_csv(path: Any, columns: Columns) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        rows = itertools.chain([columns], zip(*columns.values(), strict=True))
        csv.writer(file).writerows(map(_as_csv_field, row) for row in rows)


def _as_text_field(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def as_text(results: Sequence[CellResult], most_rows: int | None) -> str:
    columns = summary_columns(results, most_rows and most_rows + 1, is_brief=True)
    for heading, values in columns.items():
        distinct = {value for value in values if isinstance(value, str)}
        if len(set(map(without_digest, distinct))) == len(distinct):
            columns[heading] = list(map(without_digest, values))
    rows = [list(map(_as_text_field, row)) for row in zip(*columns.values(), strict=True)]
    is_cut = most_rows is not None and len(rows) > most_rows
    return text_table([list(columns), *rows[:most_rows]]) + "\n..." * is_cut
