"""Named experiments on the sweep engine, and the runner of a user's own study file."""

import os
from typing import Any, NamedTuple

from fastsolve.extras import require
from fastsolve.montecarlo.table import Table
from fastsolve.studies.built_in import BuiltInStudy
from fastsolve.studies.own_file import OwnChoice, OwnStudy

Study = BuiltInStudy | OwnStudy

STUDIES = {
    name: BuiltInStudy(name)
    for name in (
        "lda",
        "neyman-pearson",
        "phase-transition",
        "image",
        "graph-recovery",
        "low-rank",
        "estimator-risk",
        "time-data",
        "classifiers",
    )
}


class Outcome(NamedTuple):
    """A finished study. A built-in one prints as simulation beside theory."""

    name: str
    parameters: Any
    table: Table

    @property
    def study(self) -> Study:
        is_own = isinstance(self.parameters, OwnChoice)
        return self.parameters.study if is_own else STUDIES[self.name]

    def figure(self) -> Any:
        """A Matplotlib figure."""
        figure = require("matplotlib.figure", "plot").Figure(figsize=(7, 5), layout="constrained")
        self.study.draw(self.parameters, self.table, figure)
        return figure

    def __repr__(self) -> str:
        return self.study.report(self.parameters, self.table)


def find(name: Any) -> Study:
    """A built-in study by its name, or a user's own by the path of its file."""
    if name in STUDIES:
        return STUDIES[name]
    if str(name).endswith(".py"):
        return OwnStudy(name)
    raise ValueError(f"name must be one of {', '.join(STUDIES)}, or a .py file, not {name!r}")


def run(
    name: Any,
    /,
    *,
    seed: int | None = None,
    store: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    **parameters: Any,
) -> Outcome:
    """Run a study, by name or file, with some `parameters` changed.

    The seed is the one that a file sets, or else the store's, or else 0.
    """
    study = find(name)
    known = [parameter.name for parameter in study.parameters]
    if unknown := [one for one in parameters if one not in known]:
        raise ValueError(f"{study.name} has no parameter {unknown[0]}; it has {', '.join(known)}")
    seed = study.seed if seed is None else seed
    store = store and os.path.expanduser(store)
    if seed is None and not (store and os.path.exists(store) and os.path.getsize(store)):
        seed = 0
    chosen = study.choose(parameters)
    table = study.simulate(
        chosen, seed=seed, store=store, workers=workers, executor=executor, progress=progress
    )
    return Outcome(study.name, chosen, table)
