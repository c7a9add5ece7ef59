"""The logistic loss, and the least-squares problem that models it near a point.

Rows are described by their margin, the score times the label's sign, and by the probability of the
wrong label. Curvatures may be left stale: the model's gradient is exact all the same, and its
Cholesky factor stays valid.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, Lanes, load, prefetch, splat, store, total, where_positive
from fastsolve.linalg.elementary import log_loss
from fastsolve.linalg.products import add_multiple, dot
from fastsolve.linalg.vectors import aligned, zeros
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.history import HISTORY
from fastsolve.solvers.regression.engine.loss import for_working_set
from fastsolve.solvers.regression.engine.working_set import WorkingSet, working_set

# Rows of `Logistic.rows`. SIGN is 0 where a row has no weight; DUAL is the model's forecast of
# WRONG.
SIGN, WEIGHT, MARGIN, WRONG, DIRECTION, DUAL, TILT, ROOT = range(8)
ROW_COUNT = 8
_LEAST_BEND, _FAR_BEND = 0.003, 0.1

STATE = np.dtype(
    [
        ("history", HISTORY),  # of the model's solves
        ("mass", "f8"),  # the mean curvature; row i has mass·TILT²
        ("extra_steps", "f8"),  # that stale curvatures are thought to have cost
        ("built", "i8"),  # the model's columns belong to this working set
        ("separable", "i8"),
        ("overlap", "f8"),  # classes that overlap by less than this share are taken as separable
        ("intercept", "f8"),
        ("earlier_intercept", "f8"),
        ("null_loss", "f8"),
    ]
)


class Logistic(NamedTuple):
    rows: Floats
    lanes: Floats  # each lane's penalty and intercept
    state: Any  # one STATE
    columns: Columns  # the model's: reweighted, recentred, and of unit length again
    norms: Floats  # that they had before
    ws: WorkingSet  # the model's


@for_working_set.register(Logistic)
@jit("allocating")
def _for_working_set(loss: Logistic, columns: Columns, row_bundle: Floats) -> Logistic:
    values, count = loss.columns.values, columns.starts.size - 1
    if values.size < columns.starts[-1]:
        values = aligned(columns.values.size)
    reweighted = Columns(
        columns.sparse,
        columns.centred,
        columns.length,
        values,
        columns.starts,
        columns.rows,
        zeros(count + 1),
        loss.rows[ROOT],
        columns.offsets,
    )
    loss.state[0].built = False
    own = working_set(
        count, loss.ws.residual, loss.ws.earlier_residual, loss.ws.scratch_vector, row_bundle
    )
    return Logistic(loss.rows, loss.lanes, loss.state, reweighted, zeros(count), own)


@jit("inline")
def _bend(rows: Floats, i: int) -> Lanes:
    """The curvature, with a floor that keeps a misclassified row from asking for a huge step.

    The floor falls with the margin, or a row that is very far off would hold the fit still.
    """
    wrong = load(rows[WRONG], i)
    floor = min(_FAR_BEND / abs(load(rows[MARGIN], i)), _LEAST_BEND)
    return wrong * max(1.0 - wrong, floor)


@jit("step")
def set_margins(
    rows: Floats, roots: Floats, intercept: float, fitted: Floats, scale: float
) -> None:
    """Set MARGIN from the weighted scores, which are `scale` times `fitted`."""
    for i in range(0, rows.shape[1], LANES):
        root = load(roots, i)
        score = where_positive(root, intercept + scale * load(fitted, i) / root, root)
        store(rows[MARGIN], i, load(rows[SIGN], i) * score)


@jit("step")
def evaluate(rows: Floats, length: float) -> tuple[float, float]:
    """Set WRONG at `length` along DIRECTION; return the loss, and DUAL's share of the gap.

    That share is the divergence of DUAL from WRONG, which two bounds give without a logarithm.
    """
    values = doubts = strays = squares = splat(0.0)
    for i in range(0, rows.shape[1], LANES):
        margin = load(rows[MARGIN], i) + length * load(rows[DIRECTION], i)
        (value, wrong), weight, dual = log_loss(margin), load(rows[WEIGHT], i), load(rows[DUAL], i)
        store(rows[WRONG], i, wrong)
        inside = min(max(dual, 0.0), 1.0)
        chi_square = (inside - wrong) * (inside - wrong) / (wrong * (1.0 - wrong) + 1e-300)
        values += weight * value
        doubts += weight * min(max(value + inside * margin, 0.0) + 1e-15 * value, chi_square)
        strays += weight * (dual - inside) * (dual - inside)
        squares += weight * dual * dual
    feasible = total(strays) <= 1e-26 * total(squares)
    return total(values), total(doubts) if feasible else math.inf


@jit("step")
def mean_bend(rows: Floats) -> float:
    mass = splat(0.0)
    for i in range(0, rows.shape[1], LANES):
        mass += load(rows[WEIGHT], i) * _bend(rows, i)
    return float(total(mass))


@jit("step")
def take_curvatures(loss: Logistic, roots: Floats) -> None:
    rows, state = loss.rows, loss.state[0]
    state.mass, state.extra_steps, state.built = mean_bend(rows), 0.0, False
    for i in range(0, rows.shape[1], LANES):
        tilt = math.sqrt(_bend(rows, i) / state.mass)
        store(rows[TILT], i, tilt)
        store(rows[ROOT], i, tilt * load(roots, i))


@jit("step")
def _reweight(loss: Logistic, base: Columns, slot: int) -> None:
    tilts, roots, n = loss.rows[TILT], loss.rows[ROOT], base.length
    start, stop = base.starts[slot], base.starts[slot + 1]
    source, values = base.values[start:stop], loss.columns.values[start:stop]
    mean = square = 0.0
    if base.sparse:
        rows = base.rows[start:stop]
        for e in range(values.size):
            value = values[e] = source[e] * tilts[rows[e]]
            mean, square = mean + value * roots[rows[e]], square + value * value
        mean *= base.centred
        square = max(square - mean * mean, 1e-10 * square)  # too long only shortens a step
    else:
        sums = squares = splat(0.0)
        for i in range(0, n * base.centred, LANES):
            prefetch(source, i + 256)
            sums += load(source, i) * load(tilts, i) * load(roots, i)
        centre = total(sums)
        for i in range(0, n, LANES):
            entries = load(source, i) * load(tilts, i) - centre * load(roots, i)
            store(values, i, entries)
            squares += entries * entries
        square = total(squares)
    loss.norms[slot] = math.sqrt(square) + 1e-150
    scale = 1.0 / loss.norms[slot]
    loss.columns.means[slot] = mean * scale
    for e in range(values.size):
        values[e] *= scale


@jit("step")
def pose(loss: Logistic, base: Columns, ws: WorkingSet) -> float:
    """Set the model's columns, coefficients and residual; return the intercept's own step."""
    rows, state, own, residual = (loss.rows, loss.state[0], loss.ws, loss.ws.residual)
    for slot in range(ws.features.size):
        if not state.built:
            _reweight(loss, base, slot)
        norm = loss.norms[slot]
        own.coef[slot], own.l1[slot] = ws.coef[slot] * norm, ws.l1[slot] / norm
        own.l2[slot] = min(ws.l2[slot] / norm / norm, 1e200)
    state.built = True
    for i in range(0, rows.shape[1], LANES):
        pull = load(base.root_weights, i) * load(rows[SIGN], i) * load(rows[WRONG], i)
        store(residual, i, pull / (state.mass * load(rows[TILT], i)))
    shift = dot(residual, 0, rows[ROOT], base.length) * base.centred
    add_multiple(rows[ROOT], 0, -shift, residual, base.length)
    return shift
