"""Sweep results in one SQLite file. docs/sweeps.md gives the format.

Every row is determined by the trial function, the seed and its own key, and a write only ever
lengthens a page. So two writers that agree on the first two cannot harm each other.
"""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastsolve.montecarlo.cells import Cell, plain
from fastsolve.montecarlo.estimate import Summary
from fastsolve.montecarlo.pages import Page
from fastsolve.montecarlo.runs import Fault, Run

_APPLICATION, FORMAT = int.from_bytes(b"fsol", "big"), 1
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE sweep (identity TEXT NOT NULL)",
    "CREATE TABLE runs (provenance TEXT NOT NULL)",
    "CREATE TABLE cells (key TEXT PRIMARY KEY, cell TEXT NOT NULL, block_size INTEGER)",
    """CREATE TABLE pages (key TEXT NOT NULL, first INTEGER NOT NULL, length INTEGER NOT NULL,
        summaries TEXT NOT NULL, failures TEXT NOT NULL, samples BLOB, UNIQUE (key, first))""",
)
_SAVE_PAGE = """
    INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key, first) DO UPDATE
    SET (length, summaries, failures, samples) =
        (excluded.length, excluded.summaries, excluded.failures, excluded.samples)
    WHERE excluded.length > length OR (excluded.length = length AND samples IS NULL)"""


def _as_row(key: str, page: Page) -> tuple[Any, ...]:
    run, summaries = (
        page.run,
        {name: [*one, name in page.rates] for name, one in page.summaries.items()},
    )
    samples = (
        np.array([run.samples[name] for name in summaries], "<f8").tobytes()
        if page.has_samples
        else None
    )
    texts: dict[tuple[str, str], list[list[int]]] = {}
    for fault in run.faults:
        texts.setdefault((fault.error, fault.traceback), []).append([fault.first, fault.length])
    failures = [[*text, spans] for text, spans in texts.items()]
    return key, run.first, run.length, json.dumps(summaries), json.dumps(failures), samples


def _as_page(first: int, length: int, summaries: str, failures: str, samples: bytes | None) -> Page:
    figures = json.loads(summaries)
    values = (
        {}
        if samples is None
        else dict(zip(figures, np.frombuffer(samples, "<f8").reshape(-1, length), strict=True))
    )
    faults = sorted(
        Fault(start, count, error, text)
        for error, text, spans in json.loads(failures)
        for start, count in spans
    )
    rates = [name for name, one in figures.items() if one[3]]
    return Page(
        Run(first, length, values, faults),
        {name: Summary(*one[:3]) for name, one in figures.items()},
        rates,
    )


class Store:
    def __init__(self, path: Any, create: bool) -> None:
        self.path = Path(os.fspath(path)).expanduser()
        if not (self.path.parent.is_dir() if create else self.path.is_file()):
            raise FileNotFoundError(f"there is no {'folder for the ' * create}store {self.path}")
        with self._errors():
            self._database = sqlite3.connect(self.path.absolute(), timeout=60, isolation_level=None)
        try:
            with self._transaction("IMMEDIATE" if create else "DEFERRED"):
                self._check_format(create)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(f"store {self.path}: {error}. What it held before is intact") from error
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self.path} is not a sweep store, or is damaged: {error}") from error

    @contextlib.contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        with self._errors(), self._database:
            self._database.execute(f"BEGIN {kind}")
            yield

    def _one(self, query: str) -> Any:
        return next(iter(self._database.execute(query).fetchall()), [None])[0]

    def _check_format(self, create: bool) -> None:
        if (
            create
            and not self._one("PRAGMA schema_version")
            and not self._one("PRAGMA application_id")
        ):
            for statement in _SCHEMA:
                self._database.execute(statement)
        if self._one("PRAGMA application_id") != _APPLICATION:
            raise ValueError(f"{self.path} is not a sweep store")
        if (version := self._one("PRAGMA user_version")) > FORMAT:
            raise ValueError(
                f"store {self.path} has format {version}, which needs a newer fastsolve"
            )

    def identity(self) -> dict[str, Any] | None:
        """Whose results these are; None until there are any."""
        with self._errors():
            return json.loads(self._one("SELECT identity FROM sweep") or "null")

    def check(self, identity: dict[str, Any], block_sizes: dict[str, int | None]) -> None:
        """Refuse results that could not have come from the same sweep."""
        stored = self.identity() or identity
        if stored["version"] != identity["version"]:
            raise ValueError(
                f"store {self.path} was made by another trial function: {stored['trial']}, version "
                f"{stored['version']!r}, not {identity['trial']}, version {identity['version']!r}. "
                f"Use a new store, or pass version={stored['version']!r} if both compute the same"
            )
        clashes = [(name, stored[name], identity[name]) for name in ("seed", "common")]
        clashes += [
            ("block_size", size, block_sizes.get(key, size)) for key, _, size in self.cells()
        ]
        for name, old, new in clashes:
            if old != new:
                raise ValueError(
                    f"store {self.path} was made with {name}={old}, not {name}={new}; use a new "
                    "store"
                )

    def cells(self) -> list[tuple[str, Cell, int | None]]:
        with self._errors():
            rows = self._database.execute("SELECT * FROM cells ORDER BY rowid").fetchall()
        return [(key, plain(json.loads(cell)), size) for key, cell, size in rows]

    def provenance(self) -> list[dict[str, Any]]:
        with self._errors():
            return [
                json.loads(text)
                for (text,) in self._database.execute("SELECT * FROM runs ORDER BY rowid")
            ]

    def pages(self, key: str) -> Iterator[Page]:
        with (
            self._errors(),
            contextlib.closing(
                self._database.execute("SELECT * FROM pages WHERE key = ? ORDER BY first", (key,))
            ) as rows,
        ):
            for row in rows:
                yield _as_page(*row[1:])

    def join(
        self,
        identity: dict[str, Any],
        provenance: dict[str, Any],
        cells: dict[str, Cell],
        block_sizes: dict[str, int | None],
    ) -> None:
        """Claim the store for a sweep, or join the one that has, before saving any page."""
        with self._transaction("IMMEDIATE"):
            self.check(identity, block_sizes)
            if self.identity() is None:
                self._database.execute("INSERT INTO sweep VALUES (?)", (json.dumps(identity),))
            self._database.execute("INSERT INTO runs VALUES (?)", (json.dumps(provenance),))
            rows = ((key, json.dumps(plain(cell)), block_sizes[key]) for key, cell in cells.items())
            self._database.executemany("INSERT OR IGNORE INTO cells VALUES (?, ?, ?)", rows)

    def save(self, pages: Iterable[tuple[str, Page]]) -> None:
        with self._transaction("IMMEDIATE"):
            self._database.executemany(_SAVE_PAGE, (_as_row(key, page) for key, page in pages))
