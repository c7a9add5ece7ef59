"""Penalties, their proximal operators and FISTA, for compiled callers."""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.compiled.inputs import budget, finite, level, system
from fastsolve.compiled.regression import Solution
from fastsolve.jit.kernel import jit
from fastsolve.linalg.balancing import BALANCED
from fastsolve.solvers.proximal.active_columns import COPIED_ONE_IN, with_active_columns
from fastsolve.solvers.proximal.loop import advance
from fastsolve.solvers.proximal.losses import SQUARED, make_loss
from fastsolve.solvers.proximal.prox import BALL, BOX, ELASTIC, Penalty, prox as prox_in_place
from fastsolve.solvers.proximal.refine import refine
from fastsolve.solvers.proximal.scaling import (
    measure_columns,
    rescale_penalty,
    scale_columns,
    scale_rows,
)
from fastsolve.solvers.proximal.workspace import (
    BOUND,
    CONVERGED,
    RESTARTED,
    STALLED,
    Settings,
    begin,
    finish,
)

_OUT_OF_RANGE = "the matrix or y holds NaN, inf, or values whose squares do not fit in float64"


@jit("allocating")
def _penalty(kind: int, first: float, second: float, groups: Ints) -> Penalty:
    return Penalty(kind, np.full(1, first), np.full(1, second), groups, np.empty((2, 0)))


@jit("entry")
def elastic_net(alpha: float, l1_ratio: float) -> Penalty:
    l1_weight = level(alpha) * level(l1_ratio)
    ridge_weight = alpha * level(1.0 - l1_ratio)
    return _penalty(ELASTIC, l1_weight, ridge_weight, np.empty(0, np.int64))


@jit("entry")
def l1(alpha: float) -> Penalty:
    return elastic_net(alpha, 1.0)


@jit("entry")
def group_l1(alpha: float, groups: Any) -> Penalty:
    """`groups` numbers each coefficient's group, from 0."""
    codes = groups.astype(np.int64).ravel()
    if codes.size == 0 or codes.min() < 0 or codes.max() >= codes.size:
        raise ValueError("groups must hold a number from 0 to p - 1 for each coefficient")
    return _penalty(ELASTIC, level(alpha), 0.0, codes)


@jit("entry")
def l1_ball(radius: float) -> Penalty:
    return _penalty(BALL, level(radius), 0.0, np.empty(0, np.int64))


@jit("entry")
def box(lower: float, upper: float) -> Penalty:
    if not (lower <= upper and lower < math.inf and upper > -math.inf):
        raise ValueError("box needs lower <= upper")
    return _penalty(BOX, float(lower), float(upper), np.empty(0, np.int64))


@jit("allocating")
def _for_size(penalty: Penalty, size: int) -> Penalty:
    """With scratch space of its own, since threads may share a penalty."""
    if penalty.groups.size not in (0, size):
        raise ValueError("groups must have one entry for each coefficient")
    scratch = np.empty((2, penalty.groups.size))
    return Penalty(penalty.kind, penalty.first, penalty.second, penalty.groups, scratch)


@jit("entry")
def prox(penalty: Penalty, x: Any, step: float) -> Floats:
    """The u that minimises ``step·penalty(u) + ½‖u − x‖²``."""
    moved = finite(x)
    prox_in_place(_for_size(penalty, moved.size), moved, level(step))
    return moved.reshape(x.shape)


@jit("entry")
def fista(A: Any, y: Any, penalty: Penalty, tol: float = 1e-6, max_iter: int = 100_000) -> Solution:
    """`fastsolve.fista` with the squared loss, on a dense real matrix.

    It takes the same steps, but never hands a slow problem over to the LASSO engine.
    """
    design, target = system(A, y)
    p = design.n_columns
    own_penalty = _for_size(penalty, p)
    lengths, _, in_range, are_ordinary = measure_columns(design, target, target[:0], False)
    if not in_range:
        raise ValueError(_OUT_OF_RANGE)
    scales = lengths[:0]
    if not are_ordinary:
        own_penalty, scales = rescale_penalty(own_penalty, lengths, p, BALANCED)
    if scales.size:
        design = scale_columns(design, scales)
        lengths = scale_rows(lengths, scales)

    settings = Settings(
        momentum=RESTARTED, step=0.0, tol=level(tol), max_iter=budget(max_iter), test=BOUND
    )
    loss = make_loss(SQUARED, 1, False, target)
    work = begin(loss, lengths, own_penalty.groups, settings)
    operator = with_active_columns(design, np.empty(design.values.size // COPIED_ONE_IN))
    state = work.state[0]
    while state.iterations < settings.max_iter and state.status < CONVERGED:
        if advance(operator, loss, own_penalty, work, 1, settings.max_iter) == STALLED:
            refine(design, loss, own_penalty, work, 1)
    outcome = finish(work.state, work.best_coef, scales)
    return Solution(
        coef=outcome.coef,
        intercept=0.0,
        objective=outcome.objective,
        gap=outcome.gap,
        n_iter=outcome.n_iter,
        converged=outcome.converged,
    )
