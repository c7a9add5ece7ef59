"""The logistic loss log(1 + exp(−margin)), where a row's margin is its score times its sign."""

from typing import NamedTuple

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import Lanes
from fastsolve.linalg.elementary import log_loss
from fastsolve.solvers.regression.newton.row_loss import (
    Terms,
    gap_term,
    loss_terms,
    nearest_dual,
    recession,
)

# A misclassified row has a gradient but next to no curvature, so it would ask for a huge step.
# Its curvature is kept above this share of its gradient.
_CURVATURE_FLOOR = 0.003
# Far out, the share is this over the margin instead, or one such row would hold the fit still.
_FAR_FLOOR = 0.1
_LOSS_ROUNDING = 1e-15


class LogisticLoss(NamedTuple):
    """y is −½ for the first class and ½ for the second."""


@jit("inline")
def binomial_terms(sign: Lanes, score: Lanes) -> Terms:
    """The loss of rows whose labels are ±1, its negative gradient, and its curvature."""
    value, wrong = log_loss(sign * score)
    return value, sign * wrong, wrong * (1.0 - wrong)


@loss_terms.register(LogisticLoss)
@jit("inline")
def _loss_terms(loss: LogisticLoss, y: Lanes, score: Lanes) -> Terms:
    value, gradient, curvature = binomial_terms(2.0 * y, score)
    floor = abs(gradient) * min(_FAR_FLOOR / abs(score), _CURVATURE_FLOOR)
    return value, gradient, max(curvature, floor)


@nearest_dual.register(LogisticLoss)
@jit("inline")
def _nearest_dual(loss: LogisticLoss, y: Lanes, dual: Lanes) -> Lanes:
    """Times the row's sign, θ is a probability of the wrong label."""
    return min(max(dual, y - 0.5), y + 0.5)


@gap_term.register(LogisticLoss)
@jit("inline")
def _gap_term(loss: LogisticLoss, y: Lanes, score: Lanes, terms: Terms, dual: Lanes) -> Lanes:
    """It is the Kullback–Leibler divergence of that probability from the fitted one.

    Two bounds need no logarithm: the χ² divergence, and the cross-entropy.
    """
    value, gradient, _ = terms
    wrong = abs(gradient)
    chi_square = (dual - gradient) * (dual - gradient) / (wrong * (1.0 - wrong) + 1e-300)
    cross_entropy = max(value + dual * score, 0.0) + _LOSS_ROUNDING * value
    return min(cross_entropy, chi_square)


@recession.register(LogisticLoss)
@jit("inline")
def _recession(loss: LogisticLoss, y: Lanes) -> Lanes:
    return 2.0 * y
