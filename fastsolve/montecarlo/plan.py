"""The cells of one sweep, with all that addresses their trials."""

from typing import NamedTuple

from fastsolve.montecarlo.cells import Cell, Seeding
from fastsolve.montecarlo.tasks import Span


class PlannedCell(NamedTuple):
    cell: Cell
    label: Cell  # as `plain` gave it before any trial could change an object in it
    key: str
    block_size: int | None


def empty_spans(cells: list[PlannedCell], seeding: Seeding) -> list[Span]:
    """A span of no calls for each cell, from which `Span.covering` makes any other."""
    return [
        Span(index, seeding.stream(one.label), one.block_size, 0, 0)
        for index, one in enumerate(cells)
    ]
