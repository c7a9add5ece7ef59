"""The logistic loss of a row, with its first two derivatives."""

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import Lanes
from fastsolve.linalg.elementary import log_loss


@jit("inline")
def binomial_terms(sign: Lanes, score: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Each row's loss, its negative gradient in the score, and its curvature. `sign` is ±1."""
    loss, wrong = log_loss(sign * score)
    return loss, sign * wrong, wrong * (1.0 - wrong)
