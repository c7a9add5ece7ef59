"""Ridge regressions of new rows on fixed column factors, with a true gap.

A row's entries b are fitted by the a that minimises ½‖b − Fa‖² + alpha/2·‖a‖², where F holds the
factors of the columns that it has observed. The normal equations solve most rows, and a singular
value decomposition solves those whose gap is then too large.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats
from fastsolve.solvers.completion.observed import Observed
from fastsolve.solvers.completion.pattern import WORK_PER_CALL
from fastsolve.solvers.completion.rows import entries_at, ridge_rows

_TOL = 1e-6  # of the gap, relative to the objective
_ROUNDING = 1e-12  # a residual, or a singular value of F, that counts as 0 beside the whole


class Regression(NamedTuple):
    coef: Floats  # a row for each row
    objective: float
    gap: float
    converged: bool


def _by_normal_equations(observed: Observed, factors: Floats, alpha: float) -> Floats:
    starts = observed.starts()
    rank = factors.shape[1]
    # The rows go to the kernel in chunks of about equal work.
    work = rank**2 * (starts + rank * np.arange(starts.size, dtype=float))
    ends = np.flatnonzero(np.diff(work[1:] // WORK_PER_CALL, append=np.inf)) + 1
    chunks = [
        ridge_rows(starts[first : end + 1], observed.columns, observed.values, factors, alpha)
        for first, end in zip([0, *ends[:-1]], ends, strict=True)
    ]
    return np.vstack(chunks)


def _by_decomposition(factors: Floats, values: Floats, alpha: float) -> tuple[Floats, float, float]:
    """One row's coefficients, objective and gap, without squaring its condition number."""
    U, s, Vt = np.linalg.svd(factors, full_matrices=False)
    if alpha == 0:
        kept = s > _ROUNDING * s.max(initial=0.0)
        U = U[:, kept]
        s = s[kept]
        Vt = Vt[kept]
    curvatures = s**2 + alpha
    coef = (values @ U * s / curvatures) @ Vt
    residual = values - factors @ coef
    gradient = residual @ U * s - alpha * (Vt @ coef)
    objective = (residual @ residual + alpha * coef @ coef) / 2
    return coef, objective, min(gradient @ (gradient / curvatures) / 2, objective)


def regress_rows(observed: Observed, factors: Floats, alpha: float) -> Regression:
    """`factors` has a row for each column of `observed`."""
    count = observed.shape[0]
    starts = observed.starts()
    coef = _by_normal_equations(observed, factors, alpha)
    residual = observed.values - entries_at(coef, factors, observed.rows, observed.columns)
    objectives = np.bincount(observed.rows, residual**2, count) / 2
    objectives = objectives + alpha * np.square(coef).sum(axis=1) / 2
    gaps = objectives.copy()
    if alpha:
        # The objective's curvature is at least alpha, which bounds what a gradient can gain.
        residuals = sparse.csr_array((residual, observed.columns, starts), observed.shape)
        gradients = residuals @ factors - alpha * coef
        with np.errstate(over="ignore"):
            gaps = np.minimum(np.square(gradients / np.sqrt(2 * alpha)).sum(axis=1), gaps)
    floors = _ROUNDING**2 * np.bincount(observed.rows, observed.values**2, count)
    is_solved = gaps <= _TOL * objectives + floors  # which is false for NaN
    for row in np.flatnonzero(~is_solved):
        entries = slice(starts[row], starts[row + 1])
        coef[row], objectives[row], gaps[row] = _by_decomposition(
            factors[observed.columns[entries]], observed.values[entries], alpha
        )
    objective = float(objectives.sum())
    gap = float(gaps.sum())
    return Regression(coef, objective, gap, converged=bool(gap <= _TOL * objective + floors.sum()))
