"""Call an entry point from other compiled code, without compiling it into the caller.

The caller holds only the entry's name and types, and asks Python for its address on first use. So
it compiles quickly, and even a cached caller in another package runs the installed kernel. It asks
through Python's C API, since a cached caller can run before any of fastsolve has been imported.
"""

import pickle
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from fastsolve.jit.binding import FAILED, INTERRUPTED, entry_address


def _lookup(context: Any, module: Any) -> Any:
    """The LLVM function that calls `entry_address`, from any thread, with or without the GIL."""
    word = cgutils.intp_t
    kind = ir.FunctionType(word, [cgutils.voidptr_t, word])
    function = cgutils.get_or_insert_function(module, kind, "fastsolve.lookup")
    if not function.is_declaration:
        return function
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    python = context.get_python_api(builder)
    address = cgutils.alloca_once_value(builder, word(FAILED))

    gil = python.gil_ensure()
    binding = python.import_module(context.insert_const_string(module, entry_address.__module__))
    with builder.if_then(cgutils.is_not_null(builder, binding)):
        description = python.bytes_from_string_and_size(*function.args)
        found = python.call_method(binding, entry_address.__name__, [description])
        with builder.if_then(cgutils.is_not_null(builder, found)):
            builder.store(builder.ptrtoint(python.long_as_voidptr(found), word), address)
        for reference in (found, description, binding):
            python.decref(reference)

    # A Python exception cannot leave a prange loop's thread, so the caller raises its own.
    matches = cgutils.get_or_insert_function(
        module, ir.FunctionType(cgutils.int32_t, [python.pyobj]), "PyErr_ExceptionMatches"
    )
    interrupted = builder.call(matches, [python.get_c_object("PyExc_KeyboardInterrupt")])
    with builder.if_then(cgutils.is_true(builder, interrupted)):
        builder.store(word(INTERRUPTED), address)
    python.err_clear()
    python.gil_release(gil)
    builder.ret(builder.load(address))
    return function


def call_late(function: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit a call to the entry made from `function`, whose address is looked up once."""
    description = pickle.dumps(
        (function.__module__, function.__name__, tuple(signature.args), signature.return_type)
    )
    module = builder.module
    word = cgutils.intp_t
    pointer = cgutils.voidptr_t
    slot = cgutils.add_global_variable(module, pointer, module.get_unique_name("fastsolve.address"))
    slot.linkage = "internal"
    slot.initializer = pointer(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        text = builder.bitcast(context.insert_const_bytes(module, description), pointer)
        address = builder.call(_lookup(context, module), [text, word(len(description))])
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("==", address, word(INTERRUPTED))):
            context.call_conv.return_user_exc(builder, KeyboardInterrupt)
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("==", address, word(FAILED))):
            message = (
                f"fastsolve's {function.__name__} could not be loaded; if the calling code was "
                "cached under another version, delete its cache"
            )
            context.call_conv.return_user_exc(builder, RuntimeError, (message,))
        builder.store(builder.inttoptr(address, pointer), slot)
    kind = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = builder.bitcast(builder.load(slot), kind.as_pointer())
    status, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, args
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result
