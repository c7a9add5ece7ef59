"""What the compiled solvers ask of a family's loss.

A loss is a NamedTuple of its parameters, for which these functions are registered. Each works on
eight rows at once. The loss ℓ(y, η) of a row must be convex in its score η, and never negative.
A dual value θ is a stand-in for the negative gradient −ℓ′.
"""

from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import by_type, jit
from fastsolve.jit.lanes import LANES, Lanes, load_first, splat, store_first

Terms = tuple[Lanes, Lanes, Lanes]


@by_type
@jit("inline")
def loss_terms(loss: Any, y: Lanes, score: Lanes) -> Terms:
    """The loss, its negative gradient, and a positive curvature for Newton's method to use."""
    raise NotImplementedError


@by_type
@jit("inline")
def nearest_dual(loss: Any, y: Lanes, dual: Lanes) -> Lanes:
    """The nearest θ at which the conjugate ℓ*(−θ) is finite. By default that is everywhere."""
    return dual


@by_type
@jit("inline")
def gap_term(loss: Any, y: Lanes, score: Lanes, terms: Terms, dual: Lanes) -> Lanes:
    """The row's share of the duality gap, ℓ(η) + ℓ*(−θ) + θ·η, or a bound above it.

    It must vanish where θ is the negative gradient. `terms` are the `loss_terms` at `score`.
    """
    raise NotImplementedError


@by_type
@jit("inline")
def recession(loss: Any, y: Lanes) -> Lanes:
    """1 or −1 if the row's loss keeps falling as its score goes that way; 0 if it has a minimum."""
    return splat(0.0)


@jit("entry")
def losses_and_gradients(loss: Any, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Each row's loss and negative gradient, for Python."""
    losses = np.empty(y.size)
    gradients = np.empty(y.size)
    for i in range(0, y.size, LANES):
        left = y.size - i
        terms = loss_terms(loss, load_first(y, i, left), load_first(scores, i, left))
        store_first(losses, i, left, terms[0])
        store_first(gradients, i, left, terms[1])
    return losses, gradients
