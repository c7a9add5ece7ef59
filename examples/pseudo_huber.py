"""A family of your own: robust regression with the pseudo-Huber loss.

With r = (y − η)/delta, a row's loss is delta²·(√(1 + r²) − 1). It is ½(y − η)² for small residuals,
and grows only linearly beyond `delta`. docs/architecture.md explains each part.
"""

import math
from typing import NamedTuple

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import Lanes
from fastsolve.solvers.regression.families.smooth import SmoothFamily
from fastsolve.solvers.regression.newton.row_loss import Terms, gap_term, loss_terms, nearest_dual


class PseudoHuberLoss(NamedTuple):
    delta: float


@loss_terms.register(PseudoHuberLoss)
@jit("inline")
def _loss_terms(loss: PseudoHuberLoss, y: Lanes, score: Lanes) -> Terms:
    residual = y - score
    r = residual / loss.delta
    root = math.sqrt(1.0 + r * r)
    value = residual * residual / (root + 1.0)  # this form keeps its digits when r is small
    # The true curvature, 1/root³, would let one outlier ask for a huge step.
    curvature = max(1.0 / (root * root * root), 0.01 / root)
    return value, residual / root, curvature


@nearest_dual.register(PseudoHuberLoss)
@jit("inline")
def _nearest_dual(loss: PseudoHuberLoss, y: Lanes, dual: Lanes) -> Lanes:
    """The gradient never exceeds delta in size, and the conjugate is finite just that far."""
    return min(max(dual, -loss.delta), loss.delta)


@gap_term.register(PseudoHuberLoss)
@jit("inline")
def _gap_term(loss: PseudoHuberLoss, y: Lanes, score: Lanes, terms: Terms, dual: Lanes) -> Lanes:
    t = dual / loss.delta
    conjugate = dual * dual / (1.0 + math.sqrt(1.0 - t * t))  # of the loss in the residual
    return max(terms[0] + conjugate - dual * (y - score), 0.0)


def pseudo_huber(delta: float) -> SmoothFamily:
    return SmoothFamily(PseudoHuberLoss(float(delta)))
