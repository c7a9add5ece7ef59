"""Predict the solution at the next penalty from those at the last two.

The LASSO path is piecewise linear in the penalty (Efron, Hastie, Johnstone and Tibshirani, "Least
angle regression", 2004), so the prediction is exact until the support changes.
"""

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, store
from fastsolve.solvers.regression.engine.columns import Columns, subtract_column
from fastsolve.solvers.regression.engine.working_set import WorkingSet

_LONGEST_STRIDE = 2.0  # further than this, the support has probably changed


@jit("inline")
def path_stride(earlier: float, last: float, ahead: float) -> float:
    """How far to extrapolate to the penalty `ahead`, in units of the path's last step."""
    if earlier > last:
        return min((last - ahead) / (earlier - last), _LONGEST_STRIDE)
    return 0.0


@jit("step")
def extrapolate(columns: Columns, ws: WorkingSet, stride: float) -> None:
    """Repeat the path's last step, `stride` times as far, stopping each coefficient at zero.

    The coefficients and the residual from before the move become the earlier ones.
    """
    residual = ws.residual
    for i in range(0, residual.size, LANES):
        now = load(residual, i)
        store(residual, i, now + stride * (now - load(ws.earlier_residual, i)))
        store(ws.earlier_residual, i, now)
    for slot in range(ws.features.size):
        coef = ws.coef[slot]
        guess = coef + stride * (coef - ws.earlier_coef[slot])
        if guess != 0.0 and guess * coef <= 0.0:
            subtract_column(columns, slot, -guess, residual)
            guess = 0.0
        ws.coef[slot] = guess
        ws.earlier_coef[slot] = coef


@jit("step")
def forecast_gradient(ws: WorkingSet, stride: float) -> None:
    """Set the working set's `forecast`, which tells which columns are about to enter."""
    for i in range(0, ws.features.size, LANES):
        now = load(ws.gradient, i)
        store(ws.forecast, i, now + stride * (now - load(ws.earlier_gradient, i)))
        store(ws.earlier_gradient, i, now)
