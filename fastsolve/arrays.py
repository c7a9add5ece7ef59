"""Array type names used in annotations."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
RowIndices = NDArray[np.uint32]
StopFlag = NDArray[np.int64]  # see jit/stop.py
