"""All that a sweep found in one cell."""

from typing import NamedTuple

from fastsolve.montecarlo.cells import Cell, plain
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.runs import Fault, Warned
from fastsolve.montecarlo.tally import Totals


class CellResult(NamedTuple):
    cell: Cell
    stream: bytes
    block_size: int | None
    trials: int  # that were run, the failed ones included
    metrics: list[str]  # that the trials named, even if no trial gave a value
    estimates: dict[str, Estimate]
    faults: list[Fault]
    warnings: dict[str, Warned]

    @classmethod
    def of(cls, cell: Cell, block_size: int | None, totals: Totals, stream: bytes) -> "CellResult":
        return cls(
            cell=plain(cell),
            stream=stream,
            block_size=block_size,
            trials=totals.trials,
            metrics=list(totals.summaries),
            estimates=totals.estimates(frozenset([stream])),
            faults=totals.faults,
            warnings=totals.warnings,
        )

    @property
    def failed(self) -> int:
        return sum(fault.length for fault in self.faults)
