"""The race's results, and their Markdown page."""

import math
import os
import platform
import statistics
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple

from bench.catalogue import SURVEY, WORKLOADS

_ALL = WORKLOADS | SURVEY
_PACKAGES = (
    "numba",
    "numpy",
    "scipy",
    "scikit-learn",
    "celer",
    "skglm",
    "pycasso",
    "gglasso",
    "modopt",
    "spgl1",
)


class Finish(NamedTuple):
    """How one entrant did on one workload."""

    status: str
    seconds: float = math.inf
    tol: float = math.nan
    solve_seconds: float = math.inf  # of the scored call, where another one is timed

    def __str__(self) -> str:
        if self.status == "ok":
            need = f" in {self.tol:.0f} iterations" if self.tol > 1 else f" at {self.tol:.0e}"
            return duration(self.seconds) + (need if self.tol else "")
        return f"over {duration(self.seconds)}" if self.status == "too slow" else self.status


class Row(NamedTuple):
    key: str
    ours: Finish
    default_seconds: float
    peers: dict[str, Finish]
    context: dict[str, Finish]

    @classmethod
    def read(cls, stored: list[Any]) -> "Row":
        key, ours, default, *groups = stored
        peers, context = ({name: Finish(*one) for name, one in group.items()} for group in groups)
        return cls(key, Finish(*ours), default, peers, context)

    def fastest(self) -> tuple[str, float]:
        done = [(one.seconds, name) for name, one in self.peers.items() if one.status == "ok"]
        seconds, name = min(done, default=(math.nan, "none"))
        return name, seconds

    def peers_within(self, factor: float) -> dict[str, float]:
        """The tolerance of each peer that took at most `factor` times the fastest one's time."""
        limit = factor * self.fastest()[1]
        return {
            name: one.tol
            for name, one in self.peers.items()
            if one.status == "ok" and one.seconds <= limit
        }

    def ratio(self) -> float:
        return self.fastest()[1] / self.ours.seconds


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return "–"


def _entrants(row: Row) -> str:
    everyone = {"fastsolve": row.ours, **row.peers, **row.context}
    if not _ALL[row.key].is_solver:
        everyone["fastsolve"] = row.ours._replace(tol=0.0)
    return "; ".join(f"{name} {one}" for name, one in everyone.items())


def one_line(row: Row) -> str:
    return (
        f"{row.key}: {row.ratio():.1f}x; default {duration(row.default_seconds)}; {_entrants(row)}"
    )


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def _summary(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        workload, (peer, seconds) = _ALL[row.key], row.fastest()
        times = [duration(t) for t in (seconds, row.ours.seconds)]
        target = f"{workload.target:g}x" if workload.target else "–"
        ratio, default = f"**{row.ratio():.1f}x**", duration(row.default_seconds)
        lines.append([workload.title, peer, *times, ratio, target, default])
    header = [
        "Workload",
        "Fastest peer",
        "Its time",
        "fastsolve",
        "Ratio",
        "Target",
        "At default tol",
    ]
    ratios = [row.ratio() for row in rows if _ALL[row.key].is_solver and row.ratio() > 0]
    aimed = [
        row.ratio()
        for row in rows
        if _ALL[row.key].is_solver and _ALL[row.key].target and row.ratio() > 0
    ]
    means = [
        f"**{statistics.geometric_mean(some):.1f}x** over {which}"
        for some, which in ((ratios, "the solver rows"), (aimed, "those with a target"))
        if some
    ]
    return f"{table(header, lines)}\n\nGeometric mean: {'; '.join(means)}."


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    installed = {one.name.lower(): one.version for one in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _PACKAGES if name in installed)
    processor = names[0] if names else platform.processor()
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"


def page(results: dict[int, list[Row]], arguments: str) -> str:
    parts = [
        "# Survey results" if "--survey" in arguments else "# Benchmark results",
        f"Written by `python -m bench.race {arguments}`. "
        f"[Benchmarks](benchmarks.md) gives the method.\n\n{machine()}.",
    ]
    for threads, rows in results.items():
        parts += [f"## {threads} thread{'s' * (threads > 1)} each", _summary(rows)]
    threads, rows = next(iter(results.items()))
    parts += [
        f"## Every entrant, with {threads} thread{'s' * (threads > 1)}",
        'Each time has the tolerance that was needed. "Over" marks a peer that was stopped while '
        "still inaccurate; in cross-validation, that is its time for one path.",
        table(["Workload", "Entrants"], [[f"`{row.key}`", _entrants(row)] for row in rows]),
    ]
    return "\n\n".join(parts) + "\n"
