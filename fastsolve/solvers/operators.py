"""A user's operator, as the kernels see it: a map between flat real vectors."""

import math
from typing import Any

import numpy as np

from fastsolve import checks
from fastsolve.arrays import Floats
from fastsolve.kernels.linear import adjoint, forward
from fastsolve.kernels.pursuit.rows import NEGLIGIBLE

_VECTORS_HELD = 16
_PROBES = 4  # random vectors, which give most lengths to within a factor of two
BALANCED_ESTIMATES = 300.0  # among a million equal lengths, estimates differ by less than this


def as_floats(array: Any) -> Floats:
    """Flat, with a complex number as its real and imaginary parts side by side."""
    return np.ascontiguousarray(array).reshape(-1).view(np.float64)


class Operator:
    """A checked `LinearOperator`, or a matrix that has to act on complex vectors."""

    def __init__(self, operator: Any, is_complex: bool) -> None:
        checks.require_memory(_VECTORS_HELD * sum(operator.shape), "solving for this A")
        self.shape, self.dtype = operator.shape, np.complex128 if is_complex else np.float64
        self.row_scales = self.column_scales = np.empty(0)  # if set, A is rescaled by them
        self._by_parts = is_complex and not checks.is_complex(operator)
        if checks.is_operator(operator):
            self._matvec, self._rmatvec = operator.matvec, operator.rmatvec
        else:
            checks.require_finite_matrix(operator, "A")
            self._matvec, self._rmatvec = operator.dot, operator.T.dot
        self._test_adjoint(1e-3 if np.dtype(operator.dtype).char in "efF" else 1e-5)

    def _apply(
        self, product: Any, x: Floats, width: int, out: Floats, before: Floats, after: Floats
    ) -> None:
        dtype = np.float64 if self._by_parts else self.dtype
        width *= 1 + self._by_parts
        given, found = x.view(dtype).reshape(-1, width), out.view(dtype).reshape(-1, width)
        if before.size:
            given = given * before[:, None]
        for k in range(width):
            result = product(given[:, k].copy())  # some operators overwrite their input
            if result.dtype.kind == "c" and dtype is np.float64:
                raise TypeError("A returned complex values, so its dtype must be complex")
            found[:, k] = result * after if after.size else result

    def forward(self, x: Floats, width: int, out: Floats) -> None:
        self._apply(self._matvec, x, width, out, self.column_scales, self.row_scales)

    def adjoint(self, y: Floats, width: int, out: Floats) -> None:
        self._apply(self._rmatvec, y, width, out, self.row_scales, self.column_scales)

    def times(self, x: Floats) -> Floats:
        self.forward(x, 1, out := as_floats(np.empty(self.shape[0], self.dtype)))
        return out

    def adjoint_times(self, y: Floats) -> Floats:
        self.adjoint(y, 1, out := as_floats(np.empty(self.shape[1], self.dtype)))
        return out

    def _lengths(self, product: Any, size: int, centred: bool) -> Floats:
        """Each entry of a product with white noise has the length of its row as its deviation."""
        rng, parts = np.random.default_rng(1), 1 + (self.dtype is np.complex128)
        squares: Any = 0.0
        for _ in range(_PROBES):
            probe = rng.standard_normal((size, parts))
            if centred:
                probe -= probe.mean(axis=0)
            squares = squares + np.abs(product(probe.ravel()).view(self.dtype)) ** 2
        return np.asarray(np.sqrt(squares / (_PROBES * parts)))

    def row_lengths(self) -> Floats:
        """An estimate of each row's norm."""
        return self._lengths(self.times, self.shape[1], False)

    def column_lengths(self, centred: bool) -> Floats:
        """An estimate of each column's root mean square, about its mean if `centred`."""
        lengths = self._lengths(self.adjoint_times, self.shape[0], centred)
        lengths /= math.sqrt(self.shape[0])
        # A transform leaves rounding error where a column is zero; that is no small unit.
        typical = np.median(lengths[lengths > 0]) if lengths.any() else 0.0
        lengths[lengths <= NEGLIGIBLE * typical] = typical
        return lengths

    def _test_adjoint(self, tolerance: float) -> None:
        """Check ⟨A·u, v⟩ = ⟨u, Aᴴ·v⟩ for a random v, and u near Aᴴ·v; keep what that reveals."""
        rng, parts = np.random.default_rng(0), 1 + (self.dtype is np.complex128)
        v = rng.standard_normal(self.shape[0] * parts)
        try:
            back = self.adjoint_times(v)
        except NotImplementedError:
            raise TypeError("A has no adjoint; give the LinearOperator an rmatvec") from None
        u = rng.standard_normal(back.size)
        image, again = self.times(u), self.times(back)
        if not math.isfinite(image @ image + back @ back + again @ again):
            raise ValueError("A or its adjoint returned values that are NaN, infinite or too large")
        for left, right, scale in (
            (image @ v, u @ back, np.linalg.norm(image) + np.linalg.norm(back)),
            (again @ v, back @ back, back @ back),
        ):
            if abs(left - right) > tolerance * scale:
                raise ValueError(
                    "A's rmatvec is not the adjoint of its matvec: for random u and v, "
                    f"<Au, v> is {left:.6g} but <u, A^H v> is {right:.6g}"
                )
        gain = float(back @ back / (v @ v))
        tight = gain > 0 and np.linalg.norm(again - gain * v) <= 1e-10 * np.linalg.norm(again)
        self.frame_bound = gain if tight else None  # c, if A·Aᴴ = c·I


forward.register(Operator, Operator.forward)
adjoint.register(Operator, Operator.adjoint)
