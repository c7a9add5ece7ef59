"""A study that comes with fastsolve.

Its module has `Parameters`, each annotated with its meaning; `simulate`, which returns a `Table`;
`compare`, which sets that beside theory as columns of text; and `draw`.
"""

import dataclasses
from types import ModuleType
from typing import Any

from fastsolve.montecarlo.table import Table
from fastsolve.results import text_table
from fastsolve.studies.parameter import Parameter


class BuiltInStudy:
    seed = None

    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__.rpartition(".")[2].replace("_", "-")
        self.description = module.__doc__
        self.parameters = [
            Parameter(field.name, field.default, *field.type.__metadata__)  # type: ignore[union-attr]
            for field in dataclasses.fields(module.Parameters)
        ]
        self._module = module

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
