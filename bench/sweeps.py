"""Time the sweep engine: python -m bench.sweeps"""

import functools
import time
import warnings

import joblib
import numpy as np
from sklearn.linear_model import lars_path

import fastsolve as fs
from bench.report import duration, table
from fastsolve import studies
from fastsolve.studies import phase_transition


def _seconds(call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _pure_python(rng: np.random.Generator) -> float:
    return sum(i * i % 7 for i in range(50_000)) * rng.random()


def _compiled(rng: np.random.Generator) -> float:
    return fs.lda_error(400, 800, 800, 2.0, trials=50_000, seed=int(rng.integers(2**62))).mean


def _three_metrics(rng: np.random.Generator, a: int) -> dict[str, float]:
    return {"size": a, "error": np.float64(0.5), "found": True}


def _lars_trial(n: int, number: int) -> bool:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([n, number])
    A, truth = rng.standard_normal((1000, n)).T, rng.standard_normal(1000) * (np.arange(1000) < 70)
    found = lars_path(A, 1e4 * (A @ truth), method="lasso", max_iter=10**5, return_path=False)[2]
    return np.linalg.norm(1e-4 * found - truth) <= 1e-5 * np.linalg.norm(truth)


def _with_joblib() -> None:
    p = phase_transition.Parameters()
    joblib.Parallel(2)(joblib.delayed(_lars_trial)(n, k) for n in p.n for k in range(p.trials))


def main() -> None:
    rows = []
    for name, trial, trials in (("pure-Python", _pure_python, 8000), ("compiled", _compiled, 4000)):
        trial(np.random.default_rng())
        calls = [functools.partial(fs.sweep, trial, {}, trials, workers=w) for w in (1, 2)]
        one, two = np.min([[_seconds(call) for call in calls] for _ in range(3)], axis=0)
        rows.append(
            [
                f"Two workers against one, {name} trials",
                duration(one),
                duration(two),
                f"{one / two:.2f}x",
            ]
        )
    studies.run("phase-transition", trials=1)
    theirs, ours = (
        _seconds(_with_joblib),
        _seconds(lambda: studies.run("phase-transition", workers=2)),
    )
    rows.append(
        [
            "Phase transition against joblib and LARS",
            duration(theirs),
            duration(ours),
            f"{theirs / ours:.1f}x",
        ]
    )
    print(table(["Sweep", "Baseline", "fastsolve", "Ratio"], rows))
    print()
    for name, trial in (("one number", lambda rng, a: 0.5), ("a dict of three", _three_metrics)):
        for workers in (1, 2):
            call = functools.partial(fs.sweep, trial, {"a": range(10)}, 20_000, workers=workers)
            cost = workers * min(_seconds(call) for _ in range(3)) / 200_000
            print(f"Engine cost a trial and worker, {name}, workers={workers}: {duration(cost)}")


if __name__ == "__main__":
    main()
