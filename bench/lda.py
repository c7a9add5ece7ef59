"""The LDA workloads. An answer is the trials' errors; it is scored in standard errors."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

import fastsolve as fs
from bench.references import lda as references
from bench.workload import Entrant, Method, Workload, local

TRIALS = 5000
Case = dict[str, Any]


def _ours(_: Case) -> Method:
    return Method(lambda case, _: fs.lda_error(trials=TRIALS, **case), lambda _, out: out.samples)


def _simulate(
    sampler: Callable[..., np.ndarray], case: Case, trials: int, skip: str = ""
) -> np.ndarray:
    options = {name: value for name, value in case.items() if name not in ("seed", skip)}
    return sampler(np.random.default_rng(case["seed"] + trials), trials, **options)


def _scorer(case: Case) -> Callable[[np.ndarray], float]:
    sampler = references.lda_from_means if "threshold" in case else references.lda_from_invariants
    reference = _simulate(sampler, case, 4 * TRIALS)

    def error(samples: np.ndarray) -> float:
        stderr = reference.std() * np.sqrt(1 / samples.size + 1 / reference.size)
        return float(abs(samples.mean() - reference.mean()) / stderr)

    return error


def _numpy(
    solve: Callable[[Case], np.ndarray], timed: Callable[[Case], Any] | None = None
) -> Entrant:
    method = Method(lambda case, _: solve(case), timed=lambda case, _: (timed or solve)(case))
    return local(lambda _: method, tolerances=(0.0,))


def _workload(key: str, target: float, **options: Any) -> Workload:
    invariant = _numpy(lambda case: _simulate(references.lda_from_invariants, case, TRIALS))
    context = {
        "literal NumPy, 20 trials": _numpy(lambda case: _simulate(references.lda_literal, case, 20))
    }
    if "threshold" not in options:
        context["the O(1) sampler in NumPy"] = invariant

    def from_means(case: Case) -> np.ndarray:
        return _simulate(references.lda_from_means, case, TRIALS, skip="covariance")

    # A pooled rule costs NumPy at least what the known one does, so that is the time to beat.
    exact = references.lda_from_invariants
    solve = (lambda case: _simulate(exact, case, TRIALS)) if key == "pooled" else from_means
    return Workload(
        f"lda-{key}",
        f"LDA, d = 400, 5000 trials, {key}",
        target,
        lambda seed: {"d": 400, "n0": 800, "n1": 800, "gamma": 1.5, "seed": seed, **options},
        _ours,
        _scorer,
        {"NumPy": _numpy(solve, from_means)},
        accuracy=4.5,
        context=context,
        is_solver=False,
    )


WORKLOADS = [
    _workload("known", 50),
    _workload("pooled", 50, covariance="pooled"),
    _workload("thresholded", 10, sparsity=5, threshold="auto"),
]


def _long(_: Case) -> Method:
    return _ours(_)._replace(timed=lambda case, _: fs.lda_error(trials=10**6, workers=1, **case))


def _swept(trials: int) -> Callable[[Case], Method]:
    def sweep(case: Case, _: float) -> fs.Table:
        return fs.sweep(lambda rng: _one_error(rng, case), {}, trials, seed=case["seed"], workers=1)

    return lambda _: Method(sweep, lambda _, table: table.estimate().samples)


def _one_error(rng: np.random.Generator, case: Case) -> float:
    return fs.compiled.lda_trial(rng, case["d"], case["n0"], case["n1"], case["gamma"])


WORKLOADS += [
    dataclasses.replace(WORKLOADS[0], key=key, title=title, target=None, ours=ours, peers={})
    for key, title, ours in [
        ("lda-long", "LDA, a million trials", _long),
        ("sweep-small", "A sweep of 100 trials", _swept(100)),
        ("sweep-large", "A sweep of 10,000 trials", _swept(10_000)),
    ]
]
