"""A user's own study: a Python file that defines `trial`, `grid` and `trials`.

It may also define `options`, a dict of arguments for `sweep`; `report(table)`, which returns what
to print; and `draw(table, figure)`.
"""

import contextlib
import inspect
import numbers
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastsolve import plot
from fastsolve.montecarlo import export
from fastsolve.montecarlo.cells import Cell, axes_of, expand, key_of, plain, without_digest
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.studies.parameter import Parameter

_OPTIONS = {
    "timeout": (None, "seconds after which a trial is stopped, and counted as a failure"),
    "target_stderr": (None, "end each cell once it is this precise"),
    "common": (None, "axes along which cells share their random numbers"),
    "block_size": (None, "trials to a call, for a trial function that takes a count"),
    "keep_samples": (True, "keep each trial's values"),
    "version": (None, "identifies the trial to the store, in place of checking it"),
}
_METRICS_DRAWN = 6
_CONSTANTS = {"true": True, "false": False, "none": None}


class OwnChoice(NamedTuple):
    """A study file, and the arguments of `sweep` that were chosen for it."""

    study: "OwnStudy"
    arguments: dict[str, Any]


class OwnStudy:
    def __init__(self, path: Any) -> None:
        self.path = Path(path).expanduser()
        if not self.path.is_file():
            raise FileNotFoundError(f"there is no study file {self.path}")
        self.name = self.path.stem
        folder = str(self.path.resolve().parent)
        if folder not in sys.path:  # so that it finds its neighbours, as a script would
            sys.path.insert(0, folder)
        self._names = self._users_code(runpy.run_path, str(self.path), run_name="__study__")
        if missing := [name for name in ("trial", "grid", "trials") if name not in self._names]:
            raise ValueError(
                f"{self.path} must define trial(rng, **cell), grid and trials, as sweep takes "
                f"them; it lacks {' and '.join(missing)}"
            )
        self._options = dict(self._names.get("options", {}))
        self.seed = self._options.pop("seed", None)
        if unknown := self._options.keys() - _OPTIONS:
            raise ValueError(
                f"options in {self.path} may hold seed, {', '.join(_OPTIONS)}; not {min(unknown)}"
            )
        documented = (self._names.get("__doc__"), self._names["trial"].__doc__)
        self.description = "\n\n".join(inspect.cleandoc(text) for text in documented if text)
        self._cells = expand(self._names["grid"])
        self._axes = _axes(self._cells)
        self.parameters = [
            *(
                Parameter(name, values, "an axis of the grid")
                for name, values in self._axes.items()
            ),
            Parameter("trials", self._names["trials"], "trials in each cell"),
            *(
                Parameter(name, self._options.get(name, default), meaning)
                for name, (default, meaning) in _OPTIONS.items()
            ),
        ]

    def _users_code(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call it, and report an error with the lines of the user's own that led there."""
        try:
            return function(*arguments, **options)
        except Exception as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename != str(self.path):
                frames = frames.tb_next
            lines = "".join(traceback.format_exception(type(error), error, frames))
            raise RuntimeError(f"{self.path} raised an error:\n{lines.rstrip()}") from error

    def choose(self, changes: dict[str, Any]) -> OwnChoice:
        """A changed axis gets new values, or selects from a list."""
        axes = {
            name: _axis_values(name, value, self._axes[name])
            for name, value in changes.items()
            if name in self._axes
        }
        grid: Any = self._axes | axes
        if not isinstance(self._names["grid"], Mapping):
            wanted = {name: set(map(key_of, values)) for name, values in axes.items()}
            grid = [
                cell
                for cell in self._cells
                if all(key_of(cell.get(name)) in keys for name, keys in wanted.items())
            ]
        others = {name: value for name, value in changes.items() if name not in axes}
        chosen = {"grid": grid, "trials": self._names["trials"]} | self._options | others
        chosen["common"] = _axis_values("common", chosen.get("common") or (), [])
        return OwnChoice(self, chosen)

    def simulate(self, chosen: OwnChoice, **options: Any) -> Table:
        return sweep(self._names["trial"], **chosen.arguments, **options)

    def report(self, chosen: Any, table: Table) -> str:
        if "report" not in self._names:
            return export.as_text(table.results, None)
        text = self._users_code(self._names["report"], table)
        return "" if text is None else str(text)

    def draw(self, chosen: Any, table: Table, figure: Any) -> None:
        if "draw" in self._names:
            self._users_code(self._names["draw"], table, figure)
        else:
            _draw_metrics(table, figure)


def _axes(cells: list[Cell]) -> dict[str, list[Any]]:
    return {
        name: list({key_of(cell[name]): cell[name] for cell in cells if name in cell}.values())
        for name in axes_of(cells)
    }


def _axis_values(axis: str, setting: Any, known: list[Any]) -> list[Any]:
    """One value or several."""
    if isinstance(setting, str):
        setting = [setting] if setting in known else [word.strip() for word in setting.split(",")]
    values = setting if np.iterable(setting) else [setting]
    return [_meaning(axis, one, known) if isinstance(one, str) else one for one in values]


def _meaning(axis: str, word: str, known: list[Any]) -> Any:
    """The known value that a word names, or else the number or the text that it is."""
    for value in known:
        name = str(without_digest(plain(value)))
        if word == name or (not isinstance(value, str) and word.lower() == name.lower()):
            return value
    if all(isinstance(value, str) for value in known):
        return word
    if word.lower() in _CONSTANTS:
        return _CONSTANTS[word.lower()]
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(word)
    if any(isinstance(value, str) for value in known):
        return word
    raise ValueError(f"{word!r} is neither a number nor one of the values of {axis}")


def _draw_metrics(table: Table, figure: Any) -> None:
    """A row for each metric: an array against its index, and a number along the longest axis."""
    axes = _axes(table.cells)
    shared = [name for name in axes if all(name in cell for cell in table.cells)]

    def suitability(name: str) -> tuple[bool, bool, int]:
        is_numeric = all(isinstance(value, numbers.Real) for value in axes[name])
        return len(axes[name]) > 1, is_numeric, len(axes[name])

    x = max(shared, key=suitability, default=None)
    dimensions: dict[str, set[int]] = {}
    for result in table.results:
        for name, estimate in result.estimates.items():
            dimensions.setdefault(name, set()).add(np.ndim(estimate.mean))
    drawable = [name for name, found in dimensions.items() if found == {1} or (found == {0} and x)]
    drawable = drawable[:_METRICS_DRAWN]
    figure.set_size_inches(8, 1 + 3 * len(drawable))
    for row, name in enumerate(drawable, 1):
        ax = figure.add_subplot(len(drawable), 1, row)
        plot.curve(table, None if dimensions[name] == {1} else x, name, ax=ax)
