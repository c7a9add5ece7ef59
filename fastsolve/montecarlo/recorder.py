"""Write a running sweep's results to its store, every two seconds."""

import time
from typing import Any

from fastsolve.montecarlo.chunks import Chunk
from fastsolve.montecarlo.identity import Identity, refusal, require_same_sweep
from fastsolve.montecarlo.plan import PlannedCell
from fastsolve.montecarlo.replay import NOT_REPEATED, disagreement
from fastsolve.montecarlo.runs import Run
from fastsolve.montecarlo.store import Store, StoredCell
from fastsolve.montecarlo.tally import Tally

_COMMIT_SECONDS = 2.0
_COMMIT_VALUES = 1 << 22  # or sooner, once this many numbers have arrived


class Recorder:
    """Results stay here until a transaction has succeeded, so a commit can be tried again."""

    def __init__(
        self,
        store: Store,
        identity: Identity,
        provenance: dict[str, Any],
        cells: list[PlannedCell],
        tallies: list[Tally],
    ) -> None:
        self.store = store
        self._identity = identity
        self._provenance = provenance
        self._cells = cells
        self._tallies = tallies
        self._has_joined = False
        self._unsaved: dict[int, list[Chunk]] = {}
        self._retries: dict[int, list[Run]] = {}
        self._saved: set[int] = set()
        self._values = 0
        self._committed_at = time.monotonic()

    def note_run(self, cell: int, run: Run) -> None:
        self._unsaved.setdefault(cell, [])
        self._values += run.length * run.width

    def note_retry(self, cell: int, run: Run) -> None:
        self._retries.setdefault(cell, []).append(run)
        self._values += run.length * run.width

    def commit_if_due(self) -> None:
        if self._values > _COMMIT_VALUES or time.monotonic() > self._committed_at + _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        for cell, chunks in self._unsaved.items():
            chunks += self._tallies[cell].take_unsaved()
        if self._unsaved or self._retries:
            with self.store.writing():
                if not self._has_joined:
                    self._join()
                for cell, retries in self._retries.items():
                    self.store.repair(self._cells[cell].key, retries)
                for cell, chunks in self._unsaved.items():
                    self._save(cell, chunks)
            self._has_joined = True
        self._unsaved, self._retries = {}, {}
        self._values = 0
        self._committed_at = time.monotonic()

    def _join(self) -> None:
        """Claim the store for this sweep, or join the writer that has."""
        store, identity = self.store, self._identity
        require_same_sweep(store, identity, self._cells)
        stored = Identity.stored_in(store)
        if stored is None:
            store.set_identity(identity._asdict())
        elif stored.digest is None and identity.digest:  # its samples have replayed
            store.set_identity(identity._replace(version=stored.version)._asdict())
        store.add_provenance(self._provenance)
        for one, tally in zip(self._cells, self._tallies, strict=True):
            store.add_cell(one.key, StoredCell(one.label, one.block_size, tally.planned))

    def _save(self, cell: int, chunks: list[Chunk]) -> None:
        key, tally = self._cells[cell].key, self._tallies[cell]
        if chunks and cell not in self._saved and self._identity.digest:
            # Another writer may have begun this cell since the store was replayed.
            theirs = self.store.first_samples(key)
            ours = chunks[0]
            if theirs and ours.has_samples and (change := disagreement(theirs, ours.run)):
                difference = NOT_REPEATED.format(self._cells[cell].cell, change)
                raise refusal(self.store, self._identity, difference)
            self._saved.add(cell)
        self.store.save(key, chunks)
        if tally.planned < tally.trials:
            self.store.set_planned(key, tally.planned)
