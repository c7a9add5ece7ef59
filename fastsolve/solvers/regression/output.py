"""Build results from the engine's `Solutions`."""

from typing import Any

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs.tables import Names
from fastsolve.solvers.fits import Fit, Path, Work, flagged_methods
from fastsolve.solvers.regression.engine import solutions as engine
from fastsolve.solvers.regression.engine.solutions import (
    CONVERGED,
    FACTOR_UPDATES,
    GAP,
    INTERCEPT,
    METHODS,
    N_ITER,
    OBJECTIVE,
    PASSES,
    SWEEPS,
    Solutions,
)

# The drivers' flags in the METHODS column follow the engine's.
GRAM_MATRIX = 1 << len(engine.METHOD_NAMES)
GRAM_MATRIX_REJECTED = 2 * GRAM_MATRIX
_METHOD_NAMES = (
    *(engine.METHOD_NAMES[flag] for flag in sorted(engine.METHOD_NAMES)),
    "Gram matrix",
    "Gram matrix (rejected)",
)


def last_coef(solutions: Solutions, p: int) -> Floats:
    """The dense coefficients of the last solution."""
    start, end = solutions.starts[-2:].tolist()
    coef = np.zeros(p)
    coef[solutions.features[start:end]] = solutions.values[start:end]
    return coef


def coefficients(solutions: Solutions, p: int) -> sparse.csr_array:
    end = solutions.starts[-1]
    arrays = solutions.values[:end].copy(), solutions.features[:end].copy(), solutions.starts.copy()
    return sparse.csr_array(arrays, shape=(len(solutions.report), p))


def leading(solutions: Solutions, count: int) -> Solutions:
    """The first `count` rows."""
    return solutions._replace(starts=solutions.starts[: count + 1], report=solutions.report[:count])


def joined(parts: list[Solutions]) -> Solutions:
    """The rows of all `parts`, in order."""
    sizes = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    return Solutions(
        starts=np.cumsum(sizes),
        features=np.concatenate([part.features[: part.starts[-1]] for part in parts]),
        values=np.concatenate([part.values[: part.starts[-1]] for part in parts]),
        report=np.concatenate([part.report for part in parts]),
    )


def as_fit(coef: Floats, report: list[float], names: Names, classes: Any) -> Fit:
    """`report` is one row of the engine's."""
    methods = flagged_methods(int(report[METHODS]), _METHOD_NAMES)
    coef.setflags(write=False)
    # The constructor of a frozen dataclass would take a tenth of a small fit's time. The fields
    # that are left out keep the class's defaults.
    fit = object.__new__(Fit)
    vars(fit).update(
        coef=coef,
        intercept=report[INTERCEPT],
        objective=report[OBJECTIVE],
        gap=report[GAP],
        n_iter=int(report[N_ITER]),
        converged=report[CONVERGED] == 1.0,
        feature_names=names,
        classes=classes,
        work=Work(methods, int(report[PASSES]), int(report[SWEEPS]), int(report[FACTOR_UPDATES])),
    )
    return fit


def as_path(
    alphas: Floats, coefs: sparse.csr_array, report: Floats, rows: Ints, names: Names, classes: Any
) -> Path:
    """The fit for ``alphas[i]`` is row ``rows[i]`` of `coefs` and of `report`."""
    if rows.size != len(report) or (rows[1:] < rows[:-1]).any():
        coefs = coefs[rows]
        report = report[rows]
    return Path(
        alphas=alphas,
        sparse_coefs=coefs,
        intercepts=report[:, INTERCEPT].copy(),
        objectives=report[:, OBJECTIVE].copy(),
        gaps=report[:, GAP].copy(),
        n_iters=report[:, N_ITER].astype(np.int64),
        converged=report[:, CONVERGED] == 1.0,
        feature_names=names,
        classes=classes,
        work_counts=report.take([METHODS, PASSES, SWEEPS, FACTOR_UPDATES], 1).astype(np.int64),
        method_names=_METHOD_NAMES,
    )
