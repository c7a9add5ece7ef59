"""The flag through which a running kernel is asked to return.

A flag is an array whose first entry is nonzero once it is raised. Python raises it from another
thread. A timed flag has three more entries, and raises itself when its time is up.
"""

import ctypes
import os
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastsolve.arrays import StopFlag
from fastsolve.jit.kernel import jit

# The entries of a timed flag, which `parallel.py` creates.
_RAISED, _MILLISECONDS, _POLLS, _START = range(4)
_POLLS_PER_READING = 64  # Reading the clock is a system call.

_C_LIBRARY = ctypes.CDLL("msvcrt" if os.name == "nt" else None)
_TICKS_PER_MILLISECOND = 1 if os.name == "nt" else 1000
binding.add_symbol("fastsolve_clock", ctypes.cast(_C_LIBRARY.clock, ctypes.c_void_p).value)


@intrinsic
def _clock(_: Any) -> Any:
    """The low 32 bits of the processor time, by C's ``clock``."""

    def emit(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "fastsolve_clock"), []
        )

    return types.int32(), emit


@intrinsic
def _is_raised(_: Any, flag: Any) -> Any:
    """Read the first entry from memory, which a plain index in a loop need not do."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        value = builder.load_atomic(data, "monotonic", flag.dtype.bitwidth // 8)
        return builder.icmp_unsigned("!=", value, value.type(0))

    return types.boolean(flag), emit


@jit("step")
def _watch_time(flag: StopFlag) -> None:
    """Raise a timed flag if its time is up. The shortest solves never read the clock."""
    flag[_POLLS] += 1
    if flag[_POLLS] == _POLLS_PER_READING:
        flag[_START] = _clock()
    elif flag[_POLLS] % _POLLS_PER_READING == 0:
        elapsed = np.uint32(_clock() - flag[_START])
        if elapsed > flag[_MILLISECONDS] * _TICKS_PER_MILLISECOND:
            flag[_RAISED] = 1


@jit("inline")
def stop_requested(flag: StopFlag) -> bool:
    """Whether the kernel should return now. It is cheap enough to ask once an iteration."""
    if flag.size > 1:
        _watch_time(flag)
    return bool(_is_raised(flag))
