"""Refuse a trial that draws from any generator but the one it is given.

Each worker has its own copy of such a generator, so the workers would repeat each other's draws.
"""

import contextlib
import importlib
import pickle
import random
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastsolve.montecarlo.fingerprint import Fingerprint
from fastsolve.montecarlo.tasks import Report

# Libraries draw from these for their own ends, so only an effect on the results is refused.
_GLOBAL: dict[str, Any] = {
    "numpy.random": np.random.random.__self__,  # type: ignore[attr-defined]
    "random": random.random.__self__,  # type: ignore[attr-defined]
}
# Showing that effect takes the same trials again, so it is tried on the first few quick ones.
# Python's generator gets less time, since other threads, such as Dask's, move it constantly.
_PROBED_CALLS = 64
_PROBED_SECONDS = {"numpy.random": 5.0, "random": 0.2}
_SEARCHES = 3  # a trial may create its generator on first use, so the first tasks are searched too
_CONFIRMATIONS = 8  # so that a metric that varies by itself does not agree by luck

States = dict[str, Any]


def _state(generator: Any) -> Any:
    """A value that changes when the generator is drawn from."""
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(generator)


def _set_global_states(states: States) -> None:
    _GLOBAL["numpy.random"].set_state(pickle.loads(states["numpy.random"]))
    _GLOBAL["random"].setstate(states["random"])


def _agreeing_metrics(first: Report, second: Report) -> set[tuple[int, str]]:
    return {
        (place, name)
        for place, run in first.runs.items()
        if place in second.runs
        for name, values in run.samples.items()
        if np.array_equal(values, second.runs[place].samples.get(name, ()), equal_nan=True)
    }


def _refusal(names: Iterable[str]) -> ValueError:
    return ValueError(
        f"the trial draws from the random generator {' and '.join(names)}, so its trials would "
        "repeat each other's numbers or differ from run to run. Draw only from its first "
        "argument, rng: pass SciPy random_state=rng, and scikit-learn "
        "random_state=int(rng.integers(2**32))"
    )


class StrayDrawGuard:
    """Watches the generators that a trial can reach, and the global ones of NumPy and Python."""

    def __init__(self, reachable: Any, fingerprint: Fingerprint) -> None:
        self._reachable = reachable
        self._imported = sorted(fingerprint.imported)
        self._own: dict[str, Any] = {}
        self._cleared: list[Any] = list(_GLOBAL.values())  # these are not the user's own strays
        self._searches = 0
        self._probed_calls = 0
        self._probed_seconds = 0.0
        for module in self._imported:
            with contextlib.suppress(Exception):  # the trial's own import will report this
                importlib.import_module(module)
        self._search()

    def _search(self) -> None:
        self._searches += 1
        loaded = {
            module: {
                name: one for name, one in vars(sys.modules[module]).items() if name[:2] != "__"
            }
            for module in self._imported
            if module in sys.modules
        }
        with contextlib.suppress(RuntimeError):  # a trial in another thread changed a dict
            found = Fingerprint(self._reachable | loaded, "", survey_only=True).generators
            self._own = {name: one for name, one in found.items() if one not in self._cleared}

    def states(self) -> States:
        watched = self._own | _GLOBAL if self._probed_calls < _PROBED_CALLS else self._own
        return {name: _state(generator) for name, generator in watched.items()}

    def check(self, before: States, report: Report, repeat: Callable[[], Report]) -> None:
        """Raise if the calls in `report` used a generator that had the state `before` them."""
        after = self.states()
        moved = [name for name in after if after[name] != before.get(name, after[name])]
        own = [name for name in moved if name not in _GLOBAL]
        seconds = self._probed_seconds + report.seconds
        shared = [name for name in moved if name in _GLOBAL and seconds < _PROBED_SECONDS[name]]
        if own or shared:
            self._probe(before, after, own, shared, report, repeat)
            self._probed_calls += sum(run.length for run in report.runs.values())
            self._probed_seconds = seconds
        if self._searches < _SEARCHES:
            self._search()

    def _probe(
        self,
        before: States,
        after: States,
        own: list[str],
        shared: list[str],
        report: Report,
        repeat: Callable[[], Report],
    ) -> None:
        """Make the calls again, to see what the `own` and `shared` generators did for them."""
        second = repeat()
        final = self.states()
        # A generator that ends in the same state again is one that the trial seeds itself.
        if unseeded := [name for name in own if final.get(name, after[name]) != after[name]]:
            raise _refusal(unseeded)
        self._cleared += [one for name, one in self._own.items() if name in own]
        self._own = {name: one for name, one in self._own.items() if name not in own}

        differing = _agreeing_metrics(report, report) - _agreeing_metrics(report, second)
        if shared and _repeat_with_global_states(before, report, differing, repeat):
            raise _refusal(shared)


def _repeat_with_global_states(
    states: States, report: Report, metrics: set[tuple[int, str]], repeat: Callable[[], Report]
) -> bool:
    """Whether these `states` make any of the `metrics` repeat. A timing, say, never does."""
    present = {name: _state(generator) for name, generator in _GLOBAL.items()}
    for _ in range(_CONFIRMATIONS):
        if not metrics:
            return False
        _set_global_states(states)
        try:
            metrics = metrics & _agreeing_metrics(report, repeat())
        finally:
            _set_global_states(present)
    return bool(metrics)
