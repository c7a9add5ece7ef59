"""The SQLite file behind a store: its transactions, its schema, and the migration from format 1."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FORMAT = 2
_APPLICATION = int.from_bytes(b"fsol", "big")
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    "CREATE TABLE sweep (identity TEXT NOT NULL)",
    "CREATE TABLE runs (provenance TEXT NOT NULL)",
    """CREATE TABLE cells (key TEXT PRIMARY KEY, cell TEXT NOT NULL, block_size INTEGER,
        planned INTEGER)""",
    """CREATE TABLE chunks (key TEXT NOT NULL, first INTEGER NOT NULL, length INTEGER NOT NULL,
        summaries TEXT NOT NULL, failures TEXT NOT NULL, samples BLOB,
        warnings TEXT NOT NULL DEFAULT '{}', UNIQUE (key, first))""",
    f"PRAGMA user_version = {FORMAT}",
)
_FROM_FORMAT_1 = (
    "ALTER TABLE pages RENAME TO chunks",
    "ALTER TABLE chunks ADD COLUMN warnings TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE cells ADD COLUMN planned INTEGER",
    f"PRAGMA user_version = {FORMAT}",
)
# In front of a query, this lets it read format 1 as if it had been migrated.
_AS_IF_MIGRATED = """WITH chunks AS (SELECT *, '{}' AS warnings FROM pages),
    cells AS (SELECT *, NULL AS planned, rowid FROM main.cells) """
_LOCK_SECONDS = 60.0  # for which another process's lock is awaited
_LOCK_STEP_SECONDS = 0.1  # SQLite does not see Ctrl-C while it waits


class Database:
    """Every statement runs inside `reading` or `writing`. Only `writing` changes the file."""

    def __init__(self, path: Any, create: bool) -> None:
        self.path = Path(os.fspath(path)).expanduser()
        if not (self.path.parent.is_dir() if create else self.path.is_file()):
            raise FileNotFoundError(f"there is no {'folder for the ' * create}store {self.path}")
        address = self.path.absolute().as_uri()
        if not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists():
            address += "?immutable=1"  # or SQLite would need to create its log there
        with self._errors():
            self._connection = sqlite3.connect(
                address, uri=True, timeout=_LOCK_STEP_SECONDS, isolation_level=None
            )
        self._format = 0

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """A transaction that sees one state of the store, and does not hold up a writer."""
        if self._connection.in_transaction:
            yield
            return
        with self._errors(), self._connection:
            self._connection.execute("BEGIN")
            self._read_format()
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that happens whole or not at all, a migration included."""
        with self.reading():
            pass  # so that a file that is not a store is refused untouched
        with self._errors(), self._connection:
            self._patiently("PRAGMA journal_mode = WAL")  # in which readers take no lock
            self._patiently("BEGIN IMMEDIATE")
            self._read_format()
            for statement in {0: _SCHEMA, 1: _FROM_FORMAT_1}.get(self._format, ()):
                self._connection.execute(statement)
            self._format = FORMAT
            yield

    def rows(self, query: str, *values: Any) -> Iterator[Any]:
        if self._format == 0:  # an empty file
            return iter(())
        prefix = _AS_IF_MIGRATED if self._format == 1 else ""
        return self._connection.execute(prefix + query, values)

    def change(self, statement: str, *values: Any) -> None:
        self._connection.execute(statement, values)

    def _read_format(self) -> None:
        [application], [self._format], [schema] = (
            self._patiently(f"PRAGMA {name}")
            for name in ("application_id", "user_version", "schema_version")
        )
        if application != _APPLICATION and (application or schema or self._format):
            raise ValueError(f"{self.path} is not a sweep store")
        if self._format > FORMAT:
            raise ValueError(
                f"store {self.path} has format {self._format}, which needs a newer fastsolve"
            )

    def _patiently(self, statement: str) -> Any:
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                return self._connection.execute(statement).fetchone()
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not is_busy or time.monotonic() > deadline:
                    raise
            time.sleep(_LOCK_STEP_SECONDS / 10)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(f"store {self.path}: {error}. What it held before is intact") from error
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self.path} is not a sweep store, or is damaged: {error}") from error
