"""Call an entry point from other compiled code, without compiling it into the caller.

The caller holds only the entry's name and types, and asks Python for its address on first use. So
it compiles quickly, and even a cached caller in another package runs the installed kernel.
"""

import ctypes
import importlib
import pickle
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

# Cached callers depend on these symbols and on the pickle below. None may change.
_RESOLVER = "fastsolve_resolve"
_INTERRUPTED = "fastsolve_interrupted"
_interrupted = ctypes.c_int8()  # whether Ctrl-C is why the resolver last failed


def _resolve(description: int, size: int) -> int:
    try:
        module, name, arguments, result = pickle.loads(ctypes.string_at(description, size))
        kernel = getattr(importlib.import_module(module), name)
        kernel.compile(arguments)
        compiled = kernel.overloads[arguments]
        if compiled.signature.return_type != result:
            raise TypeError(name)
    except BaseException as error:  # nothing can be raised through the caller, which raises its own
        _interrupted.value = isinstance(error, KeyboardInterrupt)
        return 0
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


_callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(_resolve)
binding.add_symbol(_RESOLVER, ctypes.cast(_callback, ctypes.c_void_p).value)
binding.add_symbol(_INTERRUPTED, ctypes.addressof(_interrupted))


def call_late(function: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    description = pickle.dumps(
        (function.__module__, function.__name__, tuple(signature.args), signature.return_type)
    )
    module, pointer = builder.module, cgutils.voidptr_t
    slot = cgutils.add_global_variable(module, pointer, module.get_unique_name("fastsolve.address"))
    slot.linkage, slot.initializer = "internal", pointer(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        resolver = cgutils.get_or_insert_function(
            module, ir.FunctionType(pointer, [pointer, ir.IntType(64)]), _RESOLVER
        )
        text = builder.bitcast(context.insert_const_bytes(module, description), pointer)
        address = builder.call(resolver, [text, ir.IntType(64)(len(description))])
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
            flag = module.globals.get(_INTERRUPTED) or ir.GlobalVariable(
                module, cgutils.int8_t, _INTERRUPTED
            )
            with builder.if_then(cgutils.is_true(builder, builder.load(flag))):
                context.call_conv.return_user_exc(builder, KeyboardInterrupt)
            message = (
                f"fastsolve's {function.__name__} could not be loaded; if the calling code was "
                "cached under another version, delete its cache"
            )
            context.call_conv.return_user_exc(builder, RuntimeError, (message,))
        builder.store(address, slot)
    kind = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = builder.bitcast(builder.load(slot), kind.as_pointer())
    status, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, args
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result
