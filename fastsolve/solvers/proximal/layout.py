"""How the flat real vectors of the kernels hold a user's real or complex coefficients."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats


class Layout(NamedTuple):
    """The shape and type of the coefficients that a flat real vector holds."""

    shape: tuple[int, ...]
    dtype: Any

    @property
    def parts(self) -> int:
        """Real numbers in each coefficient."""
        return 2 if self.dtype is np.complex128 else 1

    @property
    def width(self) -> int:
        """Coefficients for each column of A."""
        return math.prod(self.shape[1:])

    @property
    def size(self) -> int:
        """Real numbers in all."""
        return math.prod(self.shape) * self.parts

    def view(self, flat: Floats) -> Any:
        return flat.view(self.dtype).reshape(self.shape)

    def spread(self, values: Any, name: str) -> Any:
        """One value for all, or one for each coefficient; a vector applies to whole rows."""
        if values.ndim == 0:
            return values.flatten()
        if values.shape not in (self.shape, self.shape[:1]):
            raise ValueError(
                f"{name} must have shape {self.shape}, as coef does, not {values.shape}"
            )
        return np.repeat(values.ravel(), math.prod(self.shape) // values.size)
