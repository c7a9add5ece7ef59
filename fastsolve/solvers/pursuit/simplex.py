"""Minimise ‖x‖₁ subject to Ax = y by the simplex method, from a good guess at the support.

Where the solution has as many nonzeros as A has rows, the LASSO path crawls: every column that
enters has to be exchanged for another. Each round here factors the basis B, prices every column,
and then pivots on a tableau of only the most promising ones. The entering column has the steepest
edge (Goldfarb and Reid, 1977), and a move passes through zeros for as long as the objective falls
(Barrodale and Roberts, 1973).
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, padded, splat, store, total, where_positive
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.balancing import count_above
from fastsolve.linalg.design import Design, copy_column
from fastsolve.linalg.lapack import PLAIN, TRANSPOSED, factor_lu, solve_lu
from fastsolve.linalg.linear import adjoint
from fastsolve.linalg.products import add_multiple
from fastsolve.linalg.rounding import TINY
from fastsolve.linalg.vectors import copy, fill, inner, take_largest, zeros

MOST_ROWS = 3000  # beyond this, one factorisation would keep Ctrl-C waiting

# These were tuned on the benchmark workloads.
_MOST_ROUNDS = 100
_PIVOTS_PER_ROW = 4  # in one round, before the basis is factored again
_LEAST_CANDIDATES = 32
_MOST_CANDIDATES = 512
_CANDIDATES_PER_ROW = 0.75  # in the first round
_CANDIDATES_PER_VIOLATOR = 4  # in later rounds

_DUAL_FEASIBLE = 1.0 + 1e-11  # the greatest |Aᵀθ| that counts as optimal
_PERTURBATION = 1e-10  # moves y off the degenerate vertices, at which pivots would make no progress
_NEAR_ZERO = 1e-280  # added to a divisor, so that the quotient stays finite


class Vertex(NamedTuple):
    """What the simplex method found. It is for the caller to certify."""

    coef: Floats  # zero if the method broke down
    dual: Floats
    pivots: int
    passes: int  # over A


class _Tableau(NamedTuple):
    """Matrices are column-major. Their columns, and the vectors, are padded to whole lanes."""

    factors: Floats  # B's LU factors, as at the start of the round
    swaps: Ints  # their row interchanges
    # For each place in the basis:
    basis: Ints  # its column of A
    values: Floats  # its coefficient
    signs: Floats
    pivot_column: Floats  # a pivot takes this, times a column's entry in the pivot row, from it
    nearness: Floats  # the reciprocal of the step at which the coefficient would reach zero
    # For each candidate a to enter the basis:
    candidates: Ints  # its column of A
    entries: Floats  # B⁻¹a
    prices: Floats  # aᵀθ, where θ = B⁻ᵀ·signs
    edges: Floats  # ‖B⁻¹a‖²


@jit("step")
def _factor_basis(design: Design, tableau: _Tableau) -> bool:
    stride = tableau.values.size
    for place in range(design.n_rows):
        copy_column(design, tableau.basis[place], tableau.factors[place * stride :])
    return factor_lu(tableau.factors, design.n_rows, stride, tableau.swaps)


@jit("step")
def _solve(tableau: _Tableau, form: int, vectors: Floats, count: int) -> None:
    """Multiply `count` vectors, in place, by the inverse of B or of its transpose."""
    n = tableau.basis.size
    solve_lu(tableau.factors, n, tableau.values.size, tableau.swaps, form, vectors, count)


@jit("step")
def _eliminate_and_price(tableau: _Tableau, count: int, pivot_row: int) -> None:
    """Apply the last pivot to each candidate, and price it again in the same pass."""
    entries = tableau.entries
    stride = tableau.values.size
    for c in range(count):
        amount = entries[c * stride + pivot_row]
        price = edge = splat(0.0)
        for i in range(0, stride, LANES):
            entry = load(entries, c * stride + i) - amount * load(tableau.pivot_column, i)
            store(entries, c * stride + i, entry)
            price += entry * load(tableau.signs, i)
            edge += entry * entry
        tableau.prices[c] = total(price)
        tableau.edges[c] = total(edge)


@jit("step")
def _entering(tableau: _Tableau, count: int) -> int:
    """The candidate that gains most for the distance moved, or −1 if none gains."""
    best = -1
    steepest = 0.0
    for c in range(count):
        gain = max(abs(tableau.prices[c]) - _DUAL_FEASIBLE, 0.0)
        squared_distance = 1.0 + tableau.edges[c]
        if gain * gain > steepest * squared_distance:
            best = c
            steepest = gain * gain / squared_distance
    return best


@jit("step")
def _leaving(tableau: _Tableau, column: Floats, price: float) -> int:
    """Flip the signs that the move takes through zero; return the place it stops at, or −1."""
    signs = tableau.signs
    direction = math.copysign(1.0, price)
    for i in range(0, column.size, LANES):
        speed = direction * load(signs, i) * load(column, i)  # towards zero
        nearness = speed / (abs(load(tableau.values, i)) + _NEAR_ZERO)
        store(tableau.nearness, i, where_positive(speed, nearness, splat(0.0)))

    slope = 1.0 - abs(price)  # of ‖x‖₁ along the move
    for _ in range(tableau.basis.size):
        place = take_largest(tableau.nearness, column.size)
        if not direction * signs[place] * column[place] > 0.0:
            break
        slope += 2.0 * abs(column[place])
        if slope >= 0.0:
            return place
        signs[place] = -signs[place]
    return -1


@jit("step")
def _pivot_on_candidates(tableau: _Tableau, count: int, budget: int, stop: StopFlag) -> int:
    """Pivot until no candidate gains, and return how often."""
    stride = tableau.values.size
    pivot_column = tableau.pivot_column
    fill(pivot_column, 0.0)  # There is no pivot to apply yet.
    place = 0
    for pivots in range(budget):
        _eliminate_and_price(tableau, count, place)
        c = _entering(tableau, count)
        if c < 0 or stop_requested(stop):
            return pivots
        column = tableau.entries[c * stride : (c + 1) * stride]
        place = _leaving(tableau, column, tableau.prices[c])
        if place < 0:
            return pivots

        fill(pivot_column, 0.0)
        add_multiple(column, 0, 1.0 / column[place], pivot_column, stride)
        pivot_column[place] -= 1.0 / column[place]
        add_multiple(pivot_column, 0, -tableau.values[place], tableau.values, stride)
        tableau.signs[place] = math.copysign(1.0, tableau.prices[c])

        # The column that leaves becomes this candidate. In the old basis it is a unit vector.
        fill(column, 0.0)
        column[place] = 1.0
        tableau.basis[place], tableau.candidates[c] = tableau.candidates[c], tableau.basis[place]
    return budget


@jit("step")
def _price_all(design: Design, tableau: _Tableau, dual: Floats, priority: Floats) -> int:
    """Find the vertex's `dual`, and `priority` = |Aᵀ·dual| outside the basis; count violators."""
    for place in range(design.n_rows):
        tableau.signs[place] = math.copysign(1.0, tableau.values[place])
        dual[place] = tableau.signs[place]
    _solve(tableau, TRANSPOSED, dual, 1)
    adjoint(design, dual, 1, priority[: design.n_columns])
    for j in range(design.n_columns):
        priority[j] = abs(priority[j]) + TINY
    for place in range(design.n_rows):
        priority[tableau.basis[place]] = 0.0
    return count_above(priority, _DUAL_FEASIBLE)


@jit("step")
def _take_best(priority: Floats, chosen: Ints, count: int) -> None:
    for i in range(count):
        chosen[i] = take_largest(priority, priority.size)


@jit("allocating")
def _empty_tableau(n: int, p: int) -> _Tableau:
    capacity = max(int(_CANDIDATES_PER_ROW * n), _LEAST_CANDIDATES)
    capacity = min(capacity, _MOST_CANDIDATES, p - n)
    return _Tableau(
        factors=zeros(n * padded(n)),
        swaps=np.empty(n, np.int32),
        basis=np.empty(n, np.int64),
        values=zeros(n),
        signs=zeros(n),
        pivot_column=zeros(n),
        nearness=zeros(n),
        candidates=np.empty(capacity, np.int64),
        entries=zeros(capacity * padded(n)),
        prices=zeros(capacity),
        edges=zeros(capacity),
    )


@jit("allocating")
def solve_simplex(
    design: Design, y: Floats, priority: Floats, budget: int, stop: StopFlag
) -> Vertex:
    """Solve within about `budget` pivots, for an A with more columns than rows.

    `priority` is positive, higher for the columns likelier to be used, padded with zeros to whole
    lanes, and overwritten.
    """
    n = design.n_rows
    tableau = _empty_tableau(n, design.n_columns)
    coef = np.zeros(design.n_columns)
    dual = np.zeros(n)
    # The caller's guess also picks the first candidates, since it knows more than the first vertex.
    count = tableau.candidates.size
    _take_best(priority, tableau.basis, n)
    _take_best(priority, tableau.candidates, count)
    perturbation = _PERTURBATION * math.sqrt(inner(y, y) / n)
    pivots = passes = new_pivots = 0
    for round_ in range(_MOST_ROUNDS):
        if stop_requested(stop) or not _factor_basis(design, tableau):
            break
        for i in range(n):
            tableau.values[i] = y[i] + perturbation * math.sin(1.0 + i * i)
        _solve(tableau, PLAIN, tableau.values, 1)
        violators = _price_all(design, tableau, dual, priority)
        passes += 1

        stalled = round_ > 1 and new_pivots == 0
        if violators == 0 or pivots >= budget or stalled:
            copy(y, tableau.values)
            _solve(tableau, PLAIN, tableau.values, 1)
            for place in range(n):
                coef[tableau.basis[place]] = tableau.values[place]
            break

        if round_ > 0:
            count = _LEAST_CANDIDATES + _CANDIDATES_PER_VIOLATOR * violators
            count = min(count, tableau.candidates.size)
            _take_best(priority, tableau.candidates, count)
        for c in range(count):
            copy_column(design, tableau.candidates[c], tableau.entries[c * padded(n) :])
        _solve(tableau, PLAIN, tableau.entries, count)
        most_pivots = min(budget - pivots, _PIVOTS_PER_ROW * n)
        new_pivots = _pivot_on_candidates(tableau, count, most_pivots, stop)
        pivots += new_pivots
    return Vertex(coef, dual, pivots, passes)
