"""A user's operator, as the kernels see it: a map between flat real vectors."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.inputs.tables import Names
from fastsolve.linalg.linear import adjoint, forward

_VECTORS_HELD = 16
_PROBES = 4  # random vectors, which give most lengths to within a factor of two
_SUSPECT = 1e-12  # a length below this share of the longest may be the rounding error of a zero
BALANCED_ESTIMATES = 300.0  # among a million equal lengths, estimates differ by less than this


def as_floats(array: Any) -> Floats:
    """Flat, with a complex number as its real and imaginary parts side by side."""
    return np.ascontiguousarray(array).reshape(-1).view(np.float64)


class Operator:
    """A checked `LinearOperator`, or a matrix that has to act on complex vectors."""

    def __init__(self, operator: Any, is_complex: bool, names: Names = None) -> None:
        checks.require_memory(_VECTORS_HELD * sum(operator.shape), "solving for this A")
        self.shape, self.dtype = operator.shape, np.complex128 if is_complex else np.float64
        self.row_scales = self.column_scales = np.empty(0)  # if set, A is rescaled by them
        self._by_parts = is_complex and not checks.is_complex(operator)
        if checks.is_operator(operator):
            self._matvec, self._rmatvec = operator.matvec, operator.rmatvec
        else:
            checks.require_finite_matrix(operator, "A", names)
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

    def _probed(
        self, product: Any, size: int, centred: bool, weights: Floats | None
    ) -> Iterator[Any]:
        """Products with white noise, the same at each call, in which an entry's deviation is the
        length of its row. `weights` have a mean of 1, and multiply the noise's variance."""
        rng, parts = np.random.default_rng(1), 1 + (self.dtype is np.complex128)
        for _ in range(_PROBES):
            probe = rng.standard_normal((size, parts))
            if weights is not None:
                probe *= np.sqrt(weights)[:, None]
            if centred:
                probe -= probe.mean(axis=0) * (1.0 if weights is None else weights[:, None])
            yield product(probe.ravel()).view(self.dtype)

    def _lengths(
        self, product: Any, size: int, centred: bool, weights: Floats | None = None
    ) -> Floats:
        """Estimates of the lengths of the rows of `product`; 0 where a row is only rounding."""
        squares: Any = 0.0
        for image in self._probed(product, size, centred, weights):
            squares = squares + np.abs(image) ** 2
        count = _PROBES * (1 + (self.dtype is np.complex128))
        lengths: Floats = np.sqrt(squares / count)
        if lengths.min() > _SUSPECT * lengths.max():
            return lengths
        lengths = np.maximum(lengths, np.abs(image) / count)  # a tiny row's squares underflow
        suspects = np.flatnonzero((lengths > 0) & (lengths <= _SUSPECT * lengths.max()))
        if suspects.size:
            # A transform leaves rounding error where a row is zero. Unlike a row in small units,
            # that error is not linear: it changes when the probe is stretched.
            stretched = self._probed(lambda v: product(v * math.pi), size, centred, weights)
            plain, change = self._probed(product, size, centred, weights), 0.0
            for one, other in zip(plain, stretched, strict=True):
                change += np.abs(other[suspects] / math.pi - one[suspects])
            lengths[suspects[change > 0.1 * lengths[suspects]]] = 0.0
        return lengths

    def row_lengths(self) -> Floats:
        """An estimate of each row's norm."""
        return self._lengths(self.times, self.shape[1], False)

    def column_lengths(self, centred: bool, weights: Floats | None = None) -> Floats:
        """An estimate of each column's root mean square, about its mean if `centred`.

        The rows' `weights` have a mean of 1.
        """
        n = self.shape[0]
        return self._lengths(self.adjoint_times, n, centred, weights) / math.sqrt(n)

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
