"""What the studies have in common."""

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fastsolve.extras import require
from fastsolve.inputs import checks
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.table import Table
from fastsolve.plot.legend import axes_legend

Report = dict[str, dict[str, list[str]]]  # titles, to columns by their headings


def numbers(values: Any, name: str, low: float = 0.0, high: float = np.inf) -> list[float]:
    """One number or several, in ascending order."""
    found = sorted({checks.number(one, name, low, high) for one in np.ravel(values).tolist()})
    checks.integer(len(found), f"the number of {name} values")
    return found


def counts(values: Any, name: str, low: int = 1, high: float = 10**9) -> list[int]:
    return [checks.integer(one, name, low, high) for one in numbers(values, name)]


@contextlib.contextmanager
def on_threads(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Sweep options for trials that release the GIL, and so need no other process."""
    with ThreadPoolExecutor(checks.worker_count(options["workers"])) as pool:
        yield options | {"executor": options["executor"] or pool}


def estimates(table: Table, metric: str, **fixed: Any) -> list[Estimate | None]:
    return [result.estimates.get(metric) for result in table.matching(fixed)]


def simulated(found: Iterable[Estimate | None], form: str = ".4g") -> list[str]:
    """Means, with their standard errors in brackets."""
    return [f"{one.mean:{form}} ({one.stderr:.0e})" if one else "-" for one in found]


def exact(values: Any, form: str = ".4g") -> list[str]:
    return [f"{one:{form}}" if one == one else "-" for one in np.ravel(values)]


def finish(ax: Any, title: str, xlabel: str, ylabel: str) -> None:
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    if ax.get_xscale() == "log":
        ticker = require("matplotlib.ticker", "plot")
        low, high = ax.get_xlim()
        ax.xaxis.set(
            major_locator=ticker.LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1, 3)),
            major_formatter="{x:g}",
            minor_formatter="",
        )
    ax.grid(alpha=0.3)
    axes_legend(ax, *ax.get_legend_handles_labels())
