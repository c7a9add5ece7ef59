"""What a benchmark is made of. The race, asv and pytest-benchmark all read these."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

DEFAULT_TOL = 1e-6
TOLERANCES = tuple(10.0**-k for k in range(1, 17))


class NotInstalledError(Exception):
    """A peer cannot run on this machine."""


class Session(Protocol):
    """An entrant that holds one case."""

    def answer(self, tol: float) -> tuple[Any, float]:
        """Solve once; return what the harness scores, and the seconds it took."""

    def seconds(self, tol: float) -> float:
        """The median time of the workload's call, warm."""


class Entrant(NamedTuple):
    start: Callable[[Any], AbstractContextManager[Session]]
    tolerances: tuple[float, ...] = TOLERANCES


def median_seconds(call: Callable[[], Any], budget: float = 1.0) -> float:
    """Repeat `call` for about `budget` seconds, and three times unless it is slow."""
    times: list[float] = []
    while sum(times) < budget * (3 if len(times) < 3 else 1) and len(times) < 2000:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


class Method(NamedTuple):
    """A solver in this process. Each part takes the case and the tolerance."""

    solve: Callable[[Any, float], Any]
    read: Callable[[Any, Any], Any] = lambda case, result: result  # untimed, for scoring
    timed: Callable[[Any, float], Any] | None = None  # if what is timed is not what is scored

    @property
    def call(self) -> Callable[[Any, float], Any]:
        return self.timed or self.solve


class _LocalSession(NamedTuple):
    method: Method
    case: Any

    def answer(self, tol: float) -> tuple[Any, float]:
        start = time.perf_counter()
        result = self.method.solve(self.case, tol)
        elapsed = time.perf_counter() - start
        return self.method.read(self.case, result), elapsed

    def seconds(self, tol: float) -> float:
        return median_seconds(lambda: self.method.call(self.case, tol))


def local(choose: Callable[[Any], Method], tolerances: tuple[float, ...] = TOLERANCES) -> Entrant:
    """An entrant in this process; `choose` imports it and picks its call for a case."""

    @contextmanager
    def start(case: Any) -> Iterator[Session]:
        try:
            method = choose(case)
        except ImportError as error:
            raise NotInstalledError(str(error)) from None
        yield _LocalSession(method, case)

    return Entrant(start, tolerances)


@dataclass(frozen=True)
class Workload:
    """One row of the table."""

    key: str
    title: str
    target: float | None  # the least ratio to the fastest peer
    make: Callable[[int], Any]  # seed → case
    ours: Callable[[Any], Method]
    scorer: Callable[[Any], Callable[[Any], float]]  # case → (answer → error)
    peers: Mapping[str, Entrant]  # the likely fastest first: they set the time limit for the rest
    accuracy: float = 1e-6
    context: Mapping[str, Entrant] = field(default_factory=dict)  # reported, but not peers
    is_solver: bool = True
    patience: float = 2.0  # a peer this many times slower than the best, and still wrong, is out

    tol: float = DEFAULT_TOL  # that it is tracked at

    def error(self, case: Any) -> float:
        """The error of fastsolve's answer at the tracked tolerance."""
        method = self.ours(case)
        return self.scorer(case)(method.read(case, method.solve(case, self.tol)))

    def floored_error(self, case: Any) -> float:
        """As a multiple of the accuracy asked for. Anything within it counts as 1, not as noise."""
        return max(self.error(case) / self.accuracy, 1.0)


def iterations(result: Any) -> int:
    """Of any result: summed along a path, the refit's for a selection, or a simulation's trials."""
    if isinstance(result, list | tuple):
        return sum(map(iterations, result))
    result = result.estimate() if hasattr(result, "cells") else getattr(result, "best", result)
    counts = next(
        getattr(result, name) for name in ("n_iter", "n_iters", "trials") if hasattr(result, name)
    )
    return int(np.sum(counts))
