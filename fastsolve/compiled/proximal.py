"""Penalties, their proximal operators and FISTA, for compiled callers."""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.compiled.inputs import budget, finite, level, system
from fastsolve.compiled.regression import Solution, prepared
from fastsolve.jit.kernel import jit
from fastsolve.solvers.proximal import loop, losses, prox as penalties
from fastsolve.solvers.proximal.active_columns import with_shortcut
from fastsolve.solvers.proximal.prox import BALL, BOX, ELASTIC, Penalty, group_reach
from fastsolve.solvers.proximal.refine import refine
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM


@jit("allocating")
def _penalty(kind: int, first: float, second: float, groups: Ints) -> Penalty:
    return Penalty(kind, np.full(1, first), np.full(1, second), groups, np.empty((2, 0)))


@jit("entry")
def elastic_net(alpha: float, l1_ratio: float) -> Penalty:
    return _penalty(
        ELASTIC,
        level(alpha) * level(l1_ratio),
        alpha * level(1.0 - l1_ratio),
        np.empty(0, np.int64),
    )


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
    return Penalty(
        penalty.kind,
        penalty.first,
        penalty.second,
        penalty.groups,
        np.empty((2, penalty.groups.size)),
    )


@jit("entry")
def prox(penalty: Penalty, x: Any, step: float) -> Floats:
    """The u that minimises ``step·penalty(u) + ½‖u − x‖²``."""
    moved = finite(x)
    penalties.prox(_for_size(penalty, moved.size), moved, level(step))
    return moved.reshape(x.shape)


@jit("entry")
def fista(A: Any, y: Any, penalty: Penalty, tol: float = 1e-6, max_iter: int = 100_000) -> Solution:
    """`fastsolve.fista` with the squared loss, on a dense real matrix."""
    design, target = system(A, y)
    n, p, own = design.n_rows, design.n_columns, _for_size(penalty, design.n_columns)
    reach = prepared(design, target).table[INVERSE_NORM][:p]
    if own.groups.size:
        reach = group_reach(own.groups, reach)
    loss = losses.make_loss(losses.SQUARED, 1, False, target)
    terms = loop.Terms(loop.RESTARTED, 0.0, level(tol), budget(max_iter), loop.BOUND)
    work = loop.begin(loss, np.zeros(p), np.zeros(n), reach, terms)
    state, operator = work.state[0], with_shortcut(design, np.empty(n * p // 3))
    while state.iterations < terms.max_iter and state.status < loop.CONVERGED:
        if loop.advance(operator, loss, own, work, 1, terms.max_iter) == loop.IN_DOUBT:
            refine(design, loss, own, work, 1)
    gap, converged = max(state.best - state.lower, 0.0), state.status == loop.CONVERGED
    return Solution(work.coefs[loop.BEST].copy(), 0.0, state.best, gap, state.iterations, converged)
