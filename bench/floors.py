"""The least work behind the lowest ratios, beside fastsolve's time: python -m bench.floors"""

import functools

import numpy as np

from bench.catalogue import WORKLOADS
from bench.report import duration, table
from bench.workload import median_seconds

_PRODUCT = "one product with Xᵀ", lambda case: case.X.T @ case.y
_FLOORS = {
    "lasso-tall": ("XᵀX by BLAS", lambda case: case.X.T @ case.X),
    "lasso-single": _PRODUCT,
    "lasso-text": _PRODUCT,
    "logistic-text": _PRODUCT,
    "fista-large": _PRODUCT,
    "graphical-100": (
        "the gap's two Cholesky factors",
        lambda case: [np.linalg.cholesky(case.S) for _ in "WΘ"],
    ),
}


def main() -> None:
    rows = []
    for key, (name, least) in _FLOORS.items():
        case = WORKLOADS[key].make(0)
        ours = functools.partial(WORKLOADS[key].ours(case).call, case, 1e-3)
        ours()
        floor, seconds = (
            median_seconds(functools.partial(least, case), 0.5),
            median_seconds(ours, 0.5),
        )
        rows.append(
            [
                WORKLOADS[key].title,
                name,
                duration(floor),
                duration(seconds),
                f"{seconds / floor:.1f}",
            ]
        )
    print(
        table(["Workload", "Floor", "Its time", "fastsolve at tol 1e-3", "Times the floor"], rows)
    )


if __name__ == "__main__":
    main()
