"""A study that comes with fastsolve.

Its module has `Parameters`, each annotated with its meaning; `simulate`, which returns a `Table`;
`compare`, which sets that beside theory as columns of text; and `draw`.
"""

import dataclasses
import importlib
from types import ModuleType
from typing import Any

from fastsolve.montecarlo.table import Table
from fastsolve.results import text_table
from fastsolve.studies.parameter import Parameter


class BuiltInStudy:
    seed = None

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def _module(self) -> ModuleType:
        """Loaded on first use, so that one study does not wait for the solvers of another."""
        return importlib.import_module(f"fastsolve.studies.{self.name.replace('-', '_')}")

    @property
    def description(self) -> str:
        return str(self._module.__doc__)

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(field.name, field.default, *field.type.__metadata__)  # type: ignore[union-attr]
            for field in dataclasses.fields(self._module.Parameters)
        ]

    def choose(self, changes: dict[str, Any]) -> Any:
        return self._module.Parameters(**changes)

    def simulate(self, chosen: Any, **options: Any) -> Table:
        return self._module.simulate(
            chosen, version=f"{self.name} 1", keep_samples=False, **options
        )

    def report(self, chosen: Any, table: Table) -> str:
        return "\n\n".join(
            f"{title}\n{text_table([list(columns), *zip(*columns.values(), strict=True)])}"
            for title, columns in self._module.compare(chosen, table).items()
        )

    def draw(self, chosen: Any, table: Table, figure: Any) -> None:
        self._module.draw(chosen, table, figure)
