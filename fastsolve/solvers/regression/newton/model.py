"""The least-squares problem that models a family's loss near a point.

Row i is weighted by its curvature, so the model is a LASSO on reweighted columns, which the engine
solves. The curvatures may be left stale: the model's gradient is exact all the same, and its
Cholesky factor stays valid.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, prefetch, splat, store, total, where_positive
from fastsolve.linalg.products import add_multiple, dot
from fastsolve.linalg.vectors import aligned, zeros
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.history import HISTORY
from fastsolve.solvers.regression.engine.loss import for_working_set
from fastsolve.solvers.regression.engine.working_set import WorkingSet, working_set
from fastsolve.solvers.regression.newton.rows import Rows

_LARGEST_RIDGE = 1e200  # as good as infinite, but still finite when multiplied by a penalty
_SHORTEST_NORM = 1e-150
_LEAST_CENTRED_SHARE = 1e-10  # of a sparse column's squared length; the rest could be rounding
_PREFETCH_AHEAD = 256  # entries

STATE = np.dtype(
    [
        ("history", HISTORY),  # of the model's solves
        ("mean_curvature", "f8"),  # of the rows, as the model has them
        ("extra_steps", "f8"),  # that stale curvatures are thought to have cost
        ("has_columns", "i8"),  # the model's columns are those of this working set
        ("unbounded", "i8"),  # free columns lower the loss without end
        ("overlap", "f8"),  # see `free_drift`
        ("intercept", "f8"),
        ("earlier_intercept", "f8"),  # one penalty back along the path
        ("null_loss", "f8"),  # at β = 0
    ]
)


class Newton(NamedTuple):
    """A family's loss as the path driver sees it, with the state of Newton's method."""

    loss: Any  # see row_loss.py
    rows: Rows
    state: Any  # one STATE
    lane_alphas: Floats  # the penalty that was last solved for in each lane
    lane_intercepts: Floats  # and its intercept

    # These describe the model.
    row_scales: Floats  # the root of each row's curvature over the mean curvature
    columns: Columns  # reweighted, centred again, and scaled back to unit length
    norms: Floats  # that the columns had before that scaling
    ws: WorkingSet


@for_working_set.register(Newton)
@jit("allocating")
def _for_working_set(newton: Newton, columns: Columns, row_bundle: Floats) -> Newton:
    count = columns.starts.size - 1
    values = newton.columns.values
    if values.size < columns.starts[-1]:
        values = aligned(columns.values.size)
    reweighted = Columns(
        sparse=columns.sparse,
        centred=columns.centred,
        length=columns.length,
        values=values,
        starts=columns.starts,
        rows=columns.rows,
        means=zeros(count + 1),
        root_weights=newton.columns.root_weights,
        offsets=columns.offsets,
    )
    newton.state[0].has_columns = False
    old = newton.ws
    return Newton(
        loss=newton.loss,
        rows=newton.rows,
        state=newton.state,
        lane_alphas=newton.lane_alphas,
        lane_intercepts=newton.lane_intercepts,
        row_scales=newton.row_scales,
        columns=reweighted,
        norms=zeros(count),
        ws=working_set(count, old.residual, old.earlier_residual, old.scratch_vector, row_bundle),
    )


@jit("step")
def mean_curvature(rows: Rows) -> float:
    return dot(rows.weight, 0, rows.curvature, rows.weight.size)


@jit("step")
def renew_curvatures(newton: Newton, root_weights: Floats) -> None:
    """Have the model use the rows' present curvatures."""
    state = newton.state[0]
    state.mean_curvature = mean_curvature(newton.rows)
    state.extra_steps = 0.0
    state.has_columns = False
    for i in range(0, newton.row_scales.size, LANES):
        scale = math.sqrt(load(newton.rows.curvature, i) / state.mean_curvature)
        store(newton.row_scales, i, scale)
        store(newton.columns.root_weights, i, scale * load(root_weights, i))


@jit("inline")
def _reweight_sparse(newton: Newton, base: Columns, slot: int) -> tuple[float, float]:
    """Return the new column's squared length once centred, and the centring that it lacks."""
    start, stop = base.starts[slot], base.starts[slot + 1]
    source = base.values[start:stop]
    rows = base.rows[start:stop]
    values = newton.columns.values[start:stop]
    mean = square = 0.0
    for e in range(values.size):
        value = source[e] * newton.row_scales[rows[e]]
        values[e] = value
        mean += value * newton.columns.root_weights[rows[e]]
        square += value * value
    if not base.centred:
        return square, 0.0
    # A length that is too great only shortens a step.
    return max(square - mean * mean, _LEAST_CENTRED_SHARE * square), mean


@jit("inline")
def _reweight_dense(newton: Newton, base: Columns, slot: int) -> tuple[float, float]:
    """The same for a dense column, which is centred here."""
    start, stop = base.starts[slot], base.starts[slot + 1]
    source = base.values[start:stop]
    values = newton.columns.values[start:stop]
    scales = newton.row_scales
    roots = newton.columns.root_weights
    sums = squares = splat(0.0)
    if base.centred:
        for i in range(0, base.length, LANES):
            prefetch(source, i + _PREFETCH_AHEAD)
            sums += load(source, i) * load(scales, i) * load(roots, i)
    mean = total(sums)
    for i in range(0, base.length, LANES):
        entries = load(source, i) * load(scales, i) - mean * load(roots, i)
        store(values, i, entries)
        squares += entries * entries
    return total(squares), 0.0


@jit("step")
def _reweight_columns(newton: Newton, base: Columns) -> None:
    for slot in range(base.starts.size - 1):
        if base.sparse:
            square, mean = _reweight_sparse(newton, base, slot)
        else:
            square, mean = _reweight_dense(newton, base, slot)
        newton.norms[slot] = math.sqrt(square) + _SHORTEST_NORM
        scale = 1.0 / newton.norms[slot]
        newton.columns.means[slot] = mean * scale
        values = newton.columns.values[base.starts[slot] : base.starts[slot + 1]]
        for e in range(values.size):
            values[e] *= scale


@jit("step")
def pose_model(newton: Newton, base: Columns, ws: WorkingSet) -> float:
    """Set the model's columns, coefficients and residual, and return the intercept's own step."""
    state = newton.state[0]
    if not state.has_columns:
        _reweight_columns(newton, base)
        state.has_columns = True
    model = newton.ws
    for slot in range(ws.features.size):
        norm = newton.norms[slot]
        model.coef[slot] = ws.coef[slot] * norm
        model.l1[slot] = ws.l1[slot] / norm
        model.l2[slot] = min(ws.l2[slot] / norm / norm, _LARGEST_RIDGE)
    for i in range(0, newton.row_scales.size, LANES):
        gradient = load(base.root_weights, i) * load(newton.rows.negative_gradient, i)
        store(model.residual, i, gradient / (state.mean_curvature * load(newton.row_scales, i)))
    if not base.centred:
        return 0.0
    roots = newton.columns.root_weights
    intercept_step = dot(model.residual, 0, roots, base.length)
    add_multiple(roots, 0, -intercept_step, model.residual, base.length)
    return intercept_step


@jit("step")
def read_step(newton: Newton, ws: WorkingSet, intercept_step: float) -> float:
    """Take the model's solution as the step, and its residual as the dual point.

    Return the derivative of the loss along the step.
    """
    rows = newton.rows
    model = newton.ws
    for slot in range(ws.features.size):
        if model.coef[slot] == 0.0:  # so that the step ends at exactly zero
            ws.step[slot] = -ws.coef[slot]
        else:
            ws.step[slot] = (model.coef[slot] - model.earlier_coef[slot]) / newton.norms[slot]

    curvature = newton.state[0].mean_curvature
    derivative = splat(0.0)
    for i in range(0, rows.y.size, LANES):
        root = load(newton.columns.root_weights, i)
        scale = load(newton.row_scales, i)
        residual = load(model.residual, i)
        fitted = load(model.earlier_residual, i) - residual
        direction = where_positive(root, intercept_step + fitted / root, splat(0.0))
        gradient = load(rows.negative_gradient, i)
        store(rows.direction, i, direction)
        store(rows.dual, i, gradient - curvature * scale * scale * direction)
        store(ws.residual, i, curvature * scale * residual)
        derivative -= load(rows.weight, i) * gradient * direction
    return float(total(derivative))
