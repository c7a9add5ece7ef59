"""How much faster two workers are than one: python -m bench.scaling"""

import statistics
import time

import numpy as np

import fastsolve as fs
from bench.catalogue import WORKLOADS
from bench.report import duration, table


def main() -> None:
    wide, tall, stack = (WORKLOADS[f"lasso-{key}"].make(0) for key in ("wide", "tall", "stack"))
    calls = {
        "10-fold CV, 400×12000": lambda w: fs.lasso_cv(
            wide.X, wide.y, wide.alphas, cv=10, workers=w
        ),
        "10-fold CV, 30000×400": lambda w: fs.lasso_cv(
            tall.X, tall.y, tall.alphas, cv=10, workers=w
        ),
        "10,000 LASSOs of 50×100": lambda w: fs.lasso_batch(
            stack.X, stack.y, stack.alphas, workers=w
        ),
        "LDA, 5 million trials": lambda w: fs.lda_error(
            400, 800, 800, 1.5, trials=5 * 10**6, workers=w
        ),
    }
    rows = []
    for title, call in calls.items():
        seconds = np.empty((8, 2))
        for repeat, workers in np.ndindex(seconds.shape):
            start = time.perf_counter()
            call(workers + 1)
            seconds[repeat, workers] = time.perf_counter() - start
        one, two = map(statistics.median, seconds[1:].T)
        rows.append([title, duration(one), duration(two), f"{one / two:.2f}x"])
    print(table(["Workload", "One worker", "Two workers", "Speed-up"], rows))


if __name__ == "__main__":
    main()
