"""Operators for recovering images. Each has A·Aᴴ = I, and so has any product of them.

They are SciPy `LinearOperator`s on flattened arrays of any number of dimensions, and compose with
``@``. `fastsolve.basis_pursuit` takes ``Pixels(mask) @ Wavelet(mask.shape)``, for one.
"""

import math
from typing import Any

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator

from fastsolve.extras import require
from fastsolve.inputs import checks
from fastsolve.linalg.filter_bank import apply_bank, wavelet_bank

_DEFAULT_LEVELS = 5
_UNIT_TOLERANCE = 1e-9  # on the squared length of an orthogonal wavelet's filter


def _float_type(x: Any) -> type:
    return complex if np.iscomplexobj(x) else float


def _orthogonal_wavelet(name: str) -> Any:
    wavelet = require("pywt", "imaging").Wavelet(name)
    taps = np.array(wavelet.dec_lo)
    if not wavelet.orthogonal or abs(taps @ taps - 1) > _UNIT_TOLERANCE:
        raise ValueError(f"wavelet must be orthogonal, and {name!r} is not")
    return wavelet


class Wavelet(LinearOperator):
    """Synthesis: wavelet coefficients to an image of `image_shape`. The adjoint is analysis.

    The periodic transform is orthonormal only if each side is a multiple of ``2**levels``. So the
    coefficients live on a grid of `padded_shape`, which is, and the image is cropped from it.

    Parameters
    ----------
    image_shape : tuple of int
    wavelet : str
        An orthogonal wavelet of PyWavelets, such as "haar" or "db4".
    levels : int, optional
        Five by default, or as many as the shortest side allows.
    """

    def __init__(self, image_shape: Any, wavelet: str = "haar", levels: int | None = None) -> None:
        given_sides = np.ravel(image_shape).tolist()
        sides = tuple(checks.integer(side, "image_shape") for side in given_sides)
        checks.integer(len(sides), "the length of image_shape")
        self.image_shape = sides
        self._image_part = tuple(slice(side) for side in sides)
        # An axis of length 1 is neither transformed nor padded.
        self._axes = tuple(axis for axis, side in enumerate(sides) if side > 1)

        if levels is None:
            halvings = [sides[axis].bit_length() - 1 for axis in self._axes]
            levels = min([_DEFAULT_LEVELS, *halvings])
        most_levels = max(_DEFAULT_LEVELS, (max(sides) - 1).bit_length())
        self.levels = checks.integer(levels, "levels", 0, most_levels)
        self.wavelet = _orthogonal_wavelet(wavelet)
        self._filters = tuple(self.wavelet.dec_lo[::-1]), tuple(self.wavelet.dec_hi[::-1])

        multiple = 2**self.levels
        self.padded_shape = tuple(side + (-side) % multiple if side > 1 else 1 for side in sides)
        checks.require_memory(4 * math.prod(self.padded_shape), "image_shape")
        super().__init__(np.float64, (math.prod(sides), math.prod(self.padded_shape)))

    def _transform(self, grid: Any, analysis: bool) -> None:
        """In place. Each level leaves its coarse band in the leading corner."""
        floats_per_value = 2 if np.iscomplexobj(grid) else 1
        for level in range(self.levels) if analysis else reversed(range(self.levels)):
            corner = tuple(slice(max(side >> level, 1)) for side in self.padded_shape)
            band = np.ascontiguousarray(grid[corner])
            for axis in self._axes:
                bank = wavelet_bank(self._filters, band.shape[axis], analysis)
                slice_length = floats_per_value * math.prod(band.shape[axis + 1 :])
                apply_bank(bank, band.ravel().view(float), slice_length)
            if level > 0:  # At level 0 the band is the grid itself.
                grid[corner] = band

    def _matvec(self, x: Any) -> Any:
        grid = np.array(x, _float_type(x)).reshape(self.padded_shape)
        self._transform(grid, analysis=False)
        return grid[self._image_part].ravel()

    def _rmatvec(self, y: Any) -> Any:
        grid = np.zeros(self.padded_shape, _float_type(y))
        grid[self._image_part] = np.asarray(y).reshape(self.image_shape)
        self._transform(grid, analysis=True)
        return grid.ravel()


class Pixels(LinearOperator):
    """An image to its values where the boolean `mask` is true, in row-major order."""

    def __init__(self, mask: Any) -> None:
        mask = np.asarray(mask)
        is_boolean = mask.dtype.kind in "biuf" and ((mask == 0) | (mask == 1)).all()
        if not is_boolean or not mask.any():
            raise ValueError("mask must hold True and False, in the image's shape, with some True")
        self.image_shape = mask.shape
        self._kept = np.flatnonzero(mask)
        super().__init__(np.float64, (self._kept.size, mask.size))

    def _matvec(self, x: Any) -> Any:
        return x.ravel().take(self._kept)

    def _rmatvec(self, y: Any) -> Any:
        image = np.zeros(self.shape[1], _float_type(y))
        image[self._kept] = y.ravel()
        return image


class Fourier(LinearOperator):
    """An image to its unitary Fourier coefficients where `mask` is true, laid out as by `fftn`."""

    def __init__(self, mask: Any) -> None:
        self._pixels = Pixels(mask)
        self.image_shape = self._pixels.image_shape
        super().__init__(np.complex128, self._pixels.shape)

    def _matvec(self, x: Any) -> Any:
        image: Any = np.asarray(x, _float_type(x)).reshape(self.image_shape)
        return self._pixels.matvec(fft.fftn(image, norm="ortho").ravel())

    def _rmatvec(self, y: Any) -> Any:
        spectrum = self._pixels.rmatvec(y).reshape(self.image_shape)
        return fft.ifftn(spectrum, norm="ortho", overwrite_x=True).ravel()
