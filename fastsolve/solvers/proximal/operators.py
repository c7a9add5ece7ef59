"""A user's operator, as the kernels see it: a map between flat real vectors."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.inputs.tables import Names
from fastsolve.linalg.linear import adjoint, forward

VECTORS_HELD = 16  # by a solve, of the length of a row and of a column
_PROBES = 4  # random vectors, which give most lengths to within a factor of two
_SUSPECT = 1e-12  # a length below this share of the longest may be the rounding error of a zero
_NOT_LINEAR = 0.1  # a row is rounding error if stretching the probes changes it by this share
_ADJOINT_TOLERANCE = 1e-5
_SINGLE_ADJOINT_TOLERANCE = 1e-3  # for an operator in single or half precision
_TIGHT = 1e-10  # the relative error within which A·Aᴴ counts as a multiple of the identity
BALANCED_ESTIMATES = 300.0  # among a million equal lengths, estimates differ by less than this


def as_floats(array: Any) -> Floats:
    """Flat, with a complex number as its real and imaginary parts side by side."""
    return np.ascontiguousarray(array).reshape(-1).view(np.float64)


class Operator:
    """A checked `LinearOperator`, or a matrix that has to act on complex vectors.

    Attributes
    ----------
    row_scales, column_scales
        If they are not empty, the products are those of A rescaled by them.
    frame_bound
        c if A·Aᴴ = c·I, and otherwise None.
    """

    def __init__(self, operator: Any, is_complex: bool, names: Names = None) -> None:
        checks.require_memory(VECTORS_HELD * sum(operator.shape), "solving for this A")
        self.shape = operator.shape
        self.dtype = np.complex128 if is_complex else np.float64
        self.row_scales = np.empty(0)
        self.column_scales = np.empty(0)
        self._parts = 2 if is_complex else 1
        # A real operator acts on the real and imaginary parts of a vector apart.
        self._by_parts = is_complex and not checks.is_complex(operator)
        if checks.is_operator(operator):
            self._matvec = operator.matvec
            self._rmatvec = operator.rmatvec
        else:
            checks.require_finite_matrix(operator, "A", names)
            self._matvec = operator.dot
            self._rmatvec = operator.T.dot
        is_single = np.dtype(operator.dtype) in (np.float16, np.float32, np.complex64)
        tolerance = _SINGLE_ADJOINT_TOLERANCE if is_single else _ADJOINT_TOLERANCE
        self.frame_bound = self._test_adjoint(tolerance)

    def _apply(
        self, product: Any, x: Floats, width: int, out: Floats, before: Floats, after: Floats
    ) -> None:
        """out = after·product(before·x), for each of `width` columns."""
        dtype = self.dtype
        if self._by_parts:
            dtype = np.float64
            width *= 2
        if dtype is np.complex128:
            x = x.view(dtype)
            out = out.view(dtype)
        for k in range(width):
            # The product gets a copy, since some operators overwrite their input.
            column = x[k::width]
            result = product(column * before if before.size else column.copy())
            if result.dtype.kind == "c" and dtype is np.float64:
                raise TypeError("A returned complex values, so its dtype must be complex")
            out[k::width] = result * after if after.size else result

    def forward(self, x: Floats, width: int, out: Floats) -> None:
        self._apply(self._matvec, x, width, out, self.column_scales, self.row_scales)

    def adjoint(self, y: Floats, width: int, out: Floats) -> None:
        self._apply(self._rmatvec, y, width, out, self.row_scales, self.column_scales)

    def times(self, x: Floats) -> Floats:
        out = np.empty(self.shape[0] * self._parts)
        self.forward(x, 1, out)
        return out

    def adjoint_times(self, y: Floats) -> Floats:
        out = np.empty(self.shape[1] * self._parts)
        self.adjoint(y, 1, out)
        return out

    def _probed(
        self, product: Any, size: int, centred: bool, weights: Floats | None
    ) -> Iterator[Any]:
        """Products with white noise, in which an entry's deviation is the length of its row.

        The noise is the same at each call. `weights` have a mean of 1, and multiply its variance.
        """
        rng = np.random.default_rng(1)
        for _ in range(_PROBES):
            probe = rng.standard_normal((size, self._parts))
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
        count = _PROBES * self._parts
        lengths: Floats = np.sqrt(squares / count)
        if lengths.min() > _SUSPECT * lengths.max():
            return lengths
        lengths = np.maximum(lengths, np.abs(image) / count)  # A tiny row's squares underflow.
        suspects = np.flatnonzero((lengths > 0) & (lengths <= _SUSPECT * lengths.max()))
        if suspects.size:
            # A transform leaves rounding error where a row is zero. Unlike a row in small units,
            # that error is not linear: it changes when the probe is stretched.
            stretched = self._probed(lambda v: product(v * math.pi), size, centred, weights)
            plain = self._probed(product, size, centred, weights)
            change = 0.0
            for one, other in zip(plain, stretched, strict=True):
                change += np.abs(other[suspects] / math.pi - one[suspects])
            lengths[suspects[change > _NOT_LINEAR * lengths[suspects]]] = 0.0
        return lengths

    def row_lengths(self) -> Floats:
        """An estimate of each row's norm."""
        return self._lengths(self.times, self.shape[1], centred=False)

    def column_lengths(self, centred: bool, weights: Floats | None = None) -> Floats:
        """An estimate of each column's root mean square, about its mean if `centred`.

        The rows' `weights` have a mean of 1.
        """
        n = self.shape[0]
        return self._lengths(self.adjoint_times, n, centred, weights) / math.sqrt(n)

    def _test_adjoint(self, tolerance: float) -> float | None:
        """Check ⟨A·u, v⟩ = ⟨u, Aᴴ·v⟩ for a random v, with u random and with u = Aᴴ·v.

        Return the frame bound, which the same products reveal.
        """
        rng = np.random.default_rng(0)
        v = rng.standard_normal(self.shape[0] * self._parts)
        try:
            back = self.adjoint_times(v)
        except NotImplementedError:
            raise TypeError("A has no adjoint; give the LinearOperator an rmatvec") from None
        u = rng.standard_normal(back.size)
        image = self.times(u)
        again = self.times(back)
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
        is_tight = gain > 0 and np.linalg.norm(again - gain * v) <= _TIGHT * np.linalg.norm(again)
        return gain if is_tight else None


forward.register(Operator, Operator.forward)
adjoint.register(Operator, Operator.adjoint)
