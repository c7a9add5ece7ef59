"""Find an entry's machine code for a caller that holds only its name and types.

`patches/late_calls.py` makes such callers. Users keep them in their caches, so this side has to
work whichever compiler is in use.
"""

import ctypes
import importlib
import pickle

from llvmlite import binding

from fastsolve.jit.forwarding import Forwarder

# What a lookup gives in place of an address.
FAILED = 0
INTERRUPTED = 1


def entry_address(description: bytes) -> int:
    """Compile or load the entry that `call_late` described.

    Users' cached functions hold this module's name, this function's and the pickle's layout, so
    none of them may change.
    """
    module, name, arguments, result = pickle.loads(description)
    kernel = getattr(importlib.import_module(module), name)
    if isinstance(kernel, Forwarder):
        kernel = kernel.target(arguments)
    kernel.compile(arguments)
    compiled = kernel.overloads[arguments]
    if compiled.signature.return_type != result:
        raise TypeError(f"{name} no longer returns {result}")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


# Functions that users cached under version 0.1.0 link to the two symbols below instead.
_was_interrupted = ctypes.c_int8()


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
def _resolve(description: int, size: int) -> int:
    try:
        return entry_address(ctypes.string_at(description, size))
    except BaseException as error:  # Nothing can be raised through the caller, so it raises.
        _was_interrupted.value = isinstance(error, KeyboardInterrupt)
        return FAILED


binding.add_symbol("fastsolve_resolve", ctypes.cast(_resolve, ctypes.c_void_p).value)
binding.add_symbol("fastsolve_interrupted", ctypes.addressof(_was_interrupted))
