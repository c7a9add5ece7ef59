"""Minimise ‖x‖₁ subject to Ax = y by the simplex method, from a good guess at the support.

Where the solution has as many nonzeros as A has rows, the LASSO path crawls: every column that
enters has to be exchanged for another. A round here factors the basis, and pivots on a tableau of
the most promising other columns, by steepest edge, passing through zeros for as long as it pays.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, padded, splat, store, total, where_positive
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.design import Design, copy_column
from fastsolve.linalg.lapack import PLAIN, TRANSPOSED, factor_lu, solve_lu
from fastsolve.linalg.linear import adjoint
from fastsolve.linalg.products import add_multiple
from fastsolve.linalg.vectors import copy, fill, inner, take_largest, zeros

MOST_ROWS = 3000  # beyond this, one factorisation would keep Ctrl-C waiting
_MOST_CANDIDATES, _MOST_ROUNDS = 512, 100
_FEASIBLE = 1.0 + 1e-11  # the greatest |Aᵀθ| that counts as optimal
_NUDGE = 1e-10  # moves y off the degenerate vertices, at which pivots would make no progress

# Rows of `Tableau.vectors`, which has a column for each place in the basis.
_VALUE, _SIGN, _PIVOT, _NEARNESS, _TARGET = range(5)


class Tableau(NamedTuple):
    """Matrices are column-major, with columns padded to whole lanes."""

    members: Ints  # the n columns of the basis B, then the candidates
    basis: Floats  # B's LU factors
    swaps: Ints
    entries: Floats  # B⁻¹ times each candidate
    vectors: Floats
    prices: Floats  # aᵀθ for each candidate a, where θ = B⁻ᵀ·signs
    edges: Floats  # the squared length of each candidate's entries


@jit("step")
def _factor(design: Design, tableau: Tableau) -> bool:
    n, length = design.n_rows, tableau.vectors.shape[1]
    for place in range(n):
        copy_column(design, tableau.members[place], tableau.basis[place * length :])
    return factor_lu(tableau.basis, n, length, tableau.swaps)


@jit("step")
def _solve(tableau: Tableau, form: int, vectors: Floats, count: int) -> None:
    n, length = tableau.swaps.size, tableau.vectors.shape[1]
    solve_lu(tableau.basis, n, length, tableau.swaps, form, vectors, count)


@jit("step")
def _eliminate(tableau: Tableau, count: int, place: int) -> None:
    """From each candidate take _PIVOT times its entry at `place`, and price it again."""
    entries, length = tableau.entries, tableau.vectors.shape[1]
    pivot, signs = tableau.vectors[_PIVOT], tableau.vectors[_SIGN]
    for c in range(count):
        amount, price, edge = entries[c * length + place], splat(0.0), splat(0.0)
        for i in range(0, length, LANES):
            entry = load(entries, c * length + i) - amount * load(pivot, i)
            store(entries, c * length + i, entry)
            price, edge = price + entry * load(signs, i), edge + entry * entry
        tableau.prices[c], tableau.edges[c] = total(price), total(edge)


@jit("step")
def _steepest(tableau: Tableau, count: int) -> int:
    """The candidate that gains most for the distance moved, or −1 if none gains."""
    best, steepest = -1, 0.0
    for c in range(count):
        gain = max(abs(tableau.prices[c]) - _FEASIBLE, 0.0)
        if gain * gain > steepest * (1.0 + tableau.edges[c]):
            best, steepest = c, gain * gain / (1.0 + tableau.edges[c])
    return best


@jit("step")
def _leaving(tableau: Tableau, column: Floats, price: float) -> int:
    """Flip the members that the move takes through zero; return the one it stops at, or −1."""
    values, signs = tableau.vectors[_VALUE], tableau.vectors[_SIGN]
    nearness, way, slope = tableau.vectors[_NEARNESS], math.copysign(1.0, price), 1.0 - abs(price)
    for i in range(0, column.size, LANES):
        closing = way * load(signs, i) * load(column, i)
        near = closing / (abs(load(values, i)) + 1e-280)
        store(nearness, i, where_positive(closing, near, splat(0.0)))
    for _ in range(tableau.swaps.size):
        place = take_largest(nearness, column.size)
        if not way * signs[place] * column[place] > 0.0:
            break
        slope += 2.0 * abs(column[place])
        if slope >= 0.0:
            return place
        signs[place] = -signs[place]
    return -1


@jit("step")
def _pivot_on_candidates(tableau: Tableau, count: int, budget: int, stop: StopFlag) -> int:
    """Pivot until no candidate gains, and return how often."""
    n, length, members = tableau.swaps.size, tableau.vectors.shape[1], tableau.members
    values, pivot = tableau.vectors[_VALUE], tableau.vectors[_PIVOT]
    fill(pivot, 0.0)
    place = 0
    for pivots in range(budget):
        _eliminate(tableau, count, place)
        c = _steepest(tableau, count)
        if c < 0 or stop_requested(stop):
            return pivots
        column = tableau.entries[c * length : (c + 1) * length]
        place = _leaving(tableau, column, tableau.prices[c])
        if place < 0:
            return pivots
        fill(pivot, 0.0)
        add_multiple(column, 0, 1.0 / column[place], pivot, length)
        pivot[place] -= 1.0 / column[place]
        add_multiple(pivot, 0, -values[place], values, length)
        fill(column, 0.0)
        column[place], tableau.vectors[_SIGN, place] = 1.0, math.copysign(1.0, tableau.prices[c])
        members[place], members[n + c] = members[n + c], members[place]
    return budget


@jit("step")
def _price_all(design: Design, tableau: Tableau, dual: Floats, ranks: Floats) -> int:
    """Find the vertex, its dual and |Aᵀ·dual| outside the basis; count the columns that gain."""
    n, values, signs = design.n_rows, tableau.vectors[_VALUE], tableau.vectors[_SIGN]
    copy(tableau.vectors[_TARGET], values)
    _solve(tableau, PLAIN, values, 1)
    for place in range(n):
        dual[place] = signs[place] = math.copysign(1.0, values[place])
    _solve(tableau, TRANSPOSED, dual, 1)
    adjoint(design, dual, 1, ranks[: design.n_columns])
    for j in range(design.n_columns):
        ranks[j] = abs(ranks[j]) + 1e-300
    for place in range(n):
        ranks[tableau.members[place]] = 0.0
    gaining = 0
    for j in range(design.n_columns):
        gaining += ranks[j] > _FEASIBLE
    return gaining


@jit("allocating")
def solve_simplex(
    design: Design, y: Floats, ranks: Floats, x: Floats, dual: Floats, budget: int, stop: StopFlag
) -> int:
    """Fill the zeroed `x` and `dual`, and return the pivots taken. The caller has to certify them.

    `ranks` is positive, higher for the columns likelier to be used, padded with zeros, and used up.
    """
    n, p, length = design.n_rows, design.n_columns, padded(design.n_rows)
    most = min(p - n, max(3 * n // 4, 32), _MOST_CANDIDATES)
    tableau = Tableau(
        np.empty(n + most, np.int64),
        zeros(n * length),
        np.empty(n, np.int32),
        zeros(most * length),
        zeros(5 * length).reshape((5, length)),
        zeros(most),
        zeros(most),
    )
    nudge, members = _NUDGE * math.sqrt(inner(y, y) / n), tableau.members
    for i in range(n):
        tableau.vectors[_TARGET, i] = y[i] + nudge * math.sin(1.0 + i * i)
        members[i] = take_largest(ranks, p)
    pivots, count, taken = 0, most, 1
    for rounds in range(_MOST_ROUNDS):
        if stop_requested(stop) or not _factor(design, tableau):
            break
        for c in range(most if rounds == 0 else 0):  # the guess knows more than the first vertex
            members[n + c] = take_largest(ranks, p)
        gaining = _price_all(design, tableau, dual, ranks)
        if gaining == 0 or pivots >= budget or (taken == 0 and rounds > 1):
            copy(y, tableau.vectors[_VALUE])
            _solve(tableau, PLAIN, tableau.vectors[_VALUE], 1)
            for place in range(n):
                x[members[place]] = tableau.vectors[_VALUE, place]
            break
        count = min(most, 32 + 4 * gaining) if rounds else most
        for c in range(count):
            members[n + c] = take_largest(ranks, p) if rounds else members[n + c]
            copy_column(design, members[n + c], tableau.entries[c * length :])
        _solve(tableau, PLAIN, tableau.entries, count)
        taken = _pivot_on_candidates(tableau, count, min(budget - pivots, 4 * n), stop)
        pivots += taken
    return pivots
