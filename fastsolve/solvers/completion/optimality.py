"""How far a factored X is from the optimum of ½‖observed(target − X)‖² + alpha·‖X‖∗ + ridge/2·‖X‖².

Let R be the residual less ridge·X, and U and V the singular vectors of X. At the optimum RV =
alpha·U and RᵀU = alpha·V, and the part of R outside both subspaces has a norm of at most alpha.
This file measures the first two conditions. The third needs the search in `spectrum.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.solvers.completion.sampling import Sampling
from fastsolve.solvers.completion.spectrum import Factors, largest_singular_value


class Review(NamedTuple):
    """R, seen from the singular subspaces of X."""

    residual: Floats  # the entries of target − X
    nuclear: float  # ‖X‖∗
    overlap: float  # ⟨R, X⟩
    core: float  # ‖UᵀRV‖₂
    left_leak: float  # the norm of RV outside U
    right_leak: float  # the norm of RᵀU outside V
    error: float  # how far UᵀRV is from alpha·I, or the leaks from 0
    downhill: Floats  # RV above RᵀU, the negative gradient in each side's singular vectors
    curvature: Floats  # the diagonal of the Hessian in the same coordinates

    def norm_bound(self, rest: float) -> float:
        """Above ‖R‖₂, if `rest` is above the norm of the block outside both subspaces.

        It is the norm of the 2×2 matrix of the four blocks' norms.
        """
        left, right = self.left_leak, self.right_leak
        return (
            math.hypot(self.core + rest, left - right) + math.hypot(self.core - rest, left + right)
        ) / 2


def prune_and_review(
    sampling: Sampling, X: Factors, target: Floats, alpha: float, ridge: float
) -> tuple[Factors, Review]:
    """Drop the terms of X that do not pay for their penalty, and review what is left."""
    ones = sampling.pattern.ones
    while True:
        U, s, V = X
        residual = target - sampling.sample(U * s, V)
        left_curvature = sampling.times(ones, V * V) + ridge
        left_downhill = sampling.times(residual, V) - U * (ridge * s)
        core = U.T @ left_downhill
        # A term stays if its best weight, with all else fixed, is above zero.
        term_curvature = np.einsum("ik,ik,ik->k", U, U, left_curvature)
        pays = s * term_curvature + core.diagonal() > alpha
        if pays.all():
            break
        X = X.terms(pays)

    right_curvature = sampling.transposed_times(ones, U * U) + ridge
    right_downhill = sampling.transposed_times(residual, U) - V * (ridge * s)
    left_leak = largest_singular_value(left_downhill - U @ core)
    right_leak = largest_singular_value(right_downhill - V @ core.T)
    core_error = largest_singular_value(core - alpha * np.eye(s.size))
    return X, Review(
        residual=residual,
        nuclear=float(s.sum()),
        overlap=float(s @ core.diagonal()),
        core=largest_singular_value(core),
        left_leak=left_leak,
        right_leak=right_leak,
        error=max(left_leak, right_leak, core_error),
        downhill=np.vstack([left_downhill, right_downhill]),
        curvature=np.vstack([left_curvature, right_curvature]),
    )
