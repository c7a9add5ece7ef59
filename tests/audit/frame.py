"""What every auditor shares: the registry, the timed call, and the spies on routes."""

import contextlib
import pkgutil
import time
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest import mock

import numpy as np

import fastsolve as fs

WELL_CONDITIONED = 1e6  # below this condition number, after scaling, a fit has to converge


class Auditor(NamedTuple):
    check: Callable  # draws one problem from a generator, and asserts that its answer is true
    share: int  # of a long run's problems
    quick: int  # seeds in the quick run
    routes: tuple[str, ...]  # that the quick run has to reach


class Route(NamedTuple):
    target: str  # the function to spy on, where its caller looks it up
    taken: Callable  # of the result and the arguments: whether this call took the route


class Sabotage(NamedTuple):
    """A fault to plant in the product, which some test has to notice."""

    file: str  # within the package
    old: str  # which stands there exactly once
    new: str
    tests: str  # pytest's arguments for the tests that should fail


SABOTAGES: dict[str, Sabotage] = {}
AUDITORS: dict[str, Auditor] = {}
ROUTES: dict[str, Route] = {}


def auditor(share, quick, routes=()):
    """Register a function of a random generator and a `Report`."""

    def register(check):
        AUDITORS[check.__name__] = Auditor(check, share, quick, tuple(routes))
        return check

    return register


def route(name, target, taken=lambda result, *arguments: True):
    """Name a route through a solver, and return the name."""
    ROUTES[name] = Route(target, taken)
    return name


@dataclass
class Report:
    """What the audit of one problem found, short of a false certificate, which it raises."""

    auditor: str
    seed: int
    kind: str = ""  # problems of one kind and a similar `size` should take a similar time
    size: float = 1.0
    notes: list[str] = field(default_factory=list)  # how the data was made hard
    condition: float = 1.0
    converged: bool = True
    seconds: float = 0.0  # of the slowest call
    routes: set[str] = field(default_factory=set)

    def solve(self, solver, *arguments, **options):
        """Call the solver, and hold it to one warning exactly when it falls short."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            start = time.process_time()
            result = solver(*arguments, **options)
            self.seconds = max(self.seconds, time.process_time() - start)
        fits = result if type(result) is tuple else [result]
        converged = all(np.all(fit.converged) for fit in fits)
        kinds = [warning.category for warning in caught]
        assert kinds == [fs.ConvergenceWarning] * (not converged), [str(w.message) for w in caught]
        # A solve that was cut short on purpose tests the gap, but need not converge.
        self.converged &= converged or "max_iter" in options
        return result

    @property
    def fell_short(self):
        return not self.converged and self.condition < WELL_CONDITIONED


def _spy(name, report):
    target, taken = ROUTES[name]
    original = pkgutil.resolve_name(target)

    def spy(*arguments, **options):
        result = original(*arguments, **options)
        if taken(result, *arguments):
            report.routes.add(name)
        return result

    return mock.patch(target, spy)


def audit(name, seed):
    """Draw, solve and check one problem."""
    report = Report(name, seed, kind=name)
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    with contextlib.ExitStack() as spies:
        for route_name in AUDITORS[name].routes:
            spies.enter_context(_spy(route_name, report))
        try:
            AUDITORS[name].check(rng, report)
        except Exception as error:
            error.add_note(f"in {name}, seed {seed}: {report.kind}; {', '.join(report.notes)}")
            raise
    return report
