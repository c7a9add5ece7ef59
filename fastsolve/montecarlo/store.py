"""A sweep's results on disk. docs/sweep-store.md gives the format.

A cell's chunks always hold its first so many trials, each once. A write only ever extends them, or
replaces a failure with a new attempt. So two writers of the same sweep cannot harm each other.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fastsolve.montecarlo.cells import Cell, plain
from fastsolve.montecarlo.chunks import Chunk, repaired
from fastsolve.montecarlo.database import Database
from fastsolve.montecarlo.encoding import decode_chunk, decode_faults, encode_chunk
from fastsolve.montecarlo.runs import Fault, Run

_CHUNKS = "SELECT first, length, summaries, failures, samples, warnings FROM chunks WHERE key = ?"


class StoredCell(NamedTuple):
    cell: Cell
    block_size: int | None
    planned: int | None  # the trials that it is meant to reach; format 1 did not record them


class Store(Database):
    def identity(self) -> dict[str, Any]:
        """Whose results these are. Until there are any, it holds a seed at most."""
        with self.reading():
            rows = list(self.rows("SELECT identity FROM sweep"))
        return json.loads(rows[0][0]) if rows else {}

    def set_identity(self, identity: dict[str, Any]) -> None:
        self.change("DELETE FROM sweep")
        self.change("INSERT INTO sweep VALUES (?)", json.dumps(identity))

    def cells(self) -> dict[str, StoredCell]:
        with self.reading():
            rows = self.rows("SELECT key, cell, block_size, planned FROM cells ORDER BY rowid")
            return {key: StoredCell(plain(json.loads(cell)), *rest) for key, cell, *rest in rows}

    def add_cell(self, key: str, stored: StoredCell) -> None:
        self.change(
            "INSERT INTO cells VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET planned = ?",
            key,
            json.dumps(plain(stored.cell)),
            stored.block_size,
            stored.planned,
            stored.planned,
        )

    def set_planned(self, key: str, trials: int) -> None:
        self.change("UPDATE cells SET planned = ? WHERE key = ?", trials, key)

    def provenance(self) -> list[dict[str, Any]]:
        with self.reading():
            rows = self.rows("SELECT provenance FROM runs ORDER BY rowid")
            return [json.loads(text) for (text,) in rows]

    def add_provenance(self, provenance: dict[str, Any]) -> None:
        self.change("INSERT INTO runs VALUES (?)", json.dumps(provenance))

    def chunks(self, key: str) -> Iterator[Chunk]:
        return (decode_chunk(*row) for row in self.rows(f"{_CHUNKS} ORDER BY first", key))

    def boundaries(self, key: str) -> list[int]:
        """The first trial of each chunk."""
        rows = self.rows("SELECT first FROM chunks WHERE key = ? ORDER BY first", key)
        return [first for (first,) in rows]

    def first_samples(self, key: str) -> Run | None:
        """The earliest chunk that has both successes and their samples."""
        rows = list(self.rows(f"{_CHUNKS} AND length(samples) > 0 ORDER BY first LIMIT 1", key))
        return decode_chunk(*rows[0]).run if rows else None

    def faults(self, key: str) -> list[Fault]:
        rows = self.rows("SELECT failures FROM chunks WHERE key = ? ORDER BY first", key)
        return [fault for (failures,) in rows for fault in decode_faults(failures)]

    def save(self, key: str, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            if self._improves(key, chunk):
                self._put(key, chunk)

    def repair(self, key: str, retries: Sequence[Run]) -> None:
        """Put new attempts in place of those of their trials that are stored as failures."""
        start, stop = min(run.first for run in retries), max(run.end for run in retries)
        overlapping = "first < ? AND first + length > ? AND failures != '[]'"
        query = f"SELECT first FROM chunks WHERE key = ? AND {overlapping}"
        for (first,) in list(self.rows(query, key, stop, start)):
            [row] = self.rows(f"{_CHUNKS} AND first = ?", key, first)
            for chunk in repaired(decode_chunk(*row), retries):
                self._put(key, chunk)

    def _put(self, key: str, chunk: Chunk) -> None:
        self.change("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)", key, *encode_chunk(chunk))

    def _improves(self, key: str, chunk: Chunk) -> bool:
        """Whether a chunk follows the stored ones, extends the last, or gives one its samples."""
        run = chunk.run
        query = """SELECT first, length, samples IS NULL, failures FROM chunks
            WHERE key = ? AND first <= ? ORDER BY first DESC LIMIT 1"""
        rows = list(self.rows(query, key, run.end - 1))
        if not rows:
            return run.first == 0
        first, length, lacks_samples, failures = rows[0]
        if first != run.first:
            return first + length == run.first
        if length != run.length:
            return length < run.length
        successes = length - sum(fault.length for fault in decode_faults(failures))
        return lacks_samples and chunk.has_samples and run.successes >= successes
