"""A store's progress, estimates and failures as text, for `fastsolve show`."""

import collections
import contextlib
from typing import Any

from fastsolve.montecarlo import export
from fastsolve.montecarlo.cells import key_of
from fastsolve.montecarlo.store import Store, StoredCell
from fastsolve.montecarlo.table import Table

_LINES_SHOWN = 20  # in each list but that of the estimates


def read_status(path: Any) -> tuple[Table, str]:
    with contextlib.closing(Store(path, create=False)) as store, store.reading():
        table, cells = Table.read(store, keep_samples=False), store.cells()
    if not table.results:
        return table, f"{path} holds no results yet"
    last = table.provenance[-1]
    sections = [
        f"{path}: {last['trial']}, seed {table.seed}; the last run began at {last['time']}",
        _progress(table, cells),
        export.as_text(table.results, None),
        _listed("Failures", _failures(table)),
        _listed(
            "Warnings",
            [f"{one.count} in {one.cell}: {one.kind}: {one.message}" for one in table.warnings],
        ),
    ]
    return table, "\n\n".join(filter(None, sections))


def _listed(title: str, lines: list[str]) -> str:
    if len(lines) > _LINES_SHOWN:
        lines = [*lines[:_LINES_SHOWN], f"and {len(lines) - _LINES_SHOWN} more"]
    return "\n  ".join([title, *lines]) if lines else ""


def _progress(table: Table, cells: dict[str, StoredCell]) -> str:
    stored = {key_of(result.cell): result.trials for result in table.results}
    unfinished, done, total = [], 0, 0
    for one in cells.values():
        trials = stored.get(key_of(one.cell), 0)
        planned = max(trials, one.planned or table.provenance[-1]["trials"])
        done += trials
        total += planned
        if trials < planned:
            unfinished.append(f"{trials:,} of {planned:,} in {one.cell}")
    title = (
        f"{done:,} of {total:,} trials ({100 * done // total}%); "
        f"{len(cells) - len(unfinished)} of {len(cells)} cells are finished"
    )
    return _listed(title, unfinished) or title


def _failures(table: Table) -> list[str]:
    lines = []
    for result in table.results:
        counts = collections.Counter[str]()
        first: dict[str, int] = {}
        for fault in result.faults:
            counts[fault.error] += fault.length
            first.setdefault(fault.error, fault.first)
        lines += [
            f"{count} in {result.cell}, first at trial {first[error]}: {error}"
            for error, count in counts.items()
        ]
    return lines
