"""Named experiments on the sweep engine.

Each module has its `Parameters`; `simulate`, which returns a `Table`; `compare`, which sets that
beside theory as columns of text; and `draw`.
"""

import dataclasses
import os
from typing import Any, NamedTuple

from fastsolve.extras import require
from fastsolve.montecarlo.table import Table
from fastsolve.results import text_table
from fastsolve.studies import (
    classifiers,
    estimator_risk,
    graph_recovery,
    image,
    lda,
    low_rank,
    neyman_pearson,
    phase_transition,
    time_data,
)

STUDIES = {
    module.__name__.rpartition(".")[2].replace("_", "-"): module
    for module in (
        lda,
        neyman_pearson,
        phase_transition,
        image,
        graph_recovery,
        low_rank,
        estimator_risk,
        time_data,
        classifiers,
    )
}


class Outcome(NamedTuple):
    """A finished study. It prints as simulation beside theory."""

    name: str
    parameters: Any
    table: Table

    def figure(self) -> Any:
        """A Matplotlib figure."""
        figure = require("matplotlib.figure", "plot").Figure(figsize=(7, 5), layout="constrained")
        STUDIES[self.name].draw(self.parameters, self.table, figure)
        return figure

    def __repr__(self) -> str:
        parts = STUDIES[self.name].compare(self.parameters, self.table)
        return "\n\n".join(
            f"{title}\n{text_table([list(columns), *zip(*columns.values(), strict=True)])}"
            for title, columns in parts.items()
        )


def run(
    name: str,
    /,
    *,
    seed: int | None = None,
    store: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    **parameters: Any,
) -> Outcome:
    """Run a study with some `parameters` changed. The seed is the store's, or else 0."""
    if name not in STUDIES:
        raise ValueError(f"name must be one of {', '.join(STUDIES)}, not {name!r}")
    known = [field.name for field in dataclasses.fields(STUDIES[name].Parameters)]
    if unknown := [one for one in parameters if one not in known]:
        raise ValueError(f"{name} has no parameter {unknown[0]}; it has {', '.join(known)}")
    if seed is None and not (store and os.path.exists(store) and os.path.getsize(store)):
        seed = 0
    chosen = STUDIES[name].Parameters(**parameters)
    options = {
        "seed": seed,
        "store": store,
        "workers": workers,
        "executor": executor,
        "progress": progress,
    }
    return Outcome(
        name,
        chosen,
        STUDIES[name].simulate(chosen, version=f"{name} 1", keep_samples=False, **options),
    )
