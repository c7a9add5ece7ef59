"""What both compilers know about kernels. `kernel.jit` describes the roles."""

from typing import Literal

Role = Literal["entry", "allocating", "step", "inline", "deferred"]

# Division by zero gives inf or NaN as in NumPy, and no kernel is called through a C pointer.
COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
