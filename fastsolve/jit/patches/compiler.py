"""The pipeline that applies the patches, and gives them up for a kernel that they do not suit."""

import contextlib
import copy
import functools
import gc
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core.compiler import Compiler
from numba.core.errors import ForceLiteralArg
from numba.core.typed_passes import NativeLowering, NopythonRewrites, NopythonTypeInference
from numba.core.untyped_passes import InlineClosureLikes, IRProcessing

from fastsolve.jit.forwarding import ForwarderType
from fastsolve.jit.patches.boxing import DirectResults
from fastsolve.jit.patches.indexing import DirectIndexing
from fastsolve.jit.patches.linking import LinkOnlyLibrary, RootLibrary, calls_allocator
from fastsolve.jit.patches.passes import ClosuresIfAny, RefuseUnsuited, RewritesIfAny
from fastsolve.jit.patches.references import CopyReferences, holds_arrays

_REPLACEMENTS = {
    InlineClosureLikes: ClosuresIfAny,
    NopythonRewrites: RewritesIfAny,
    NativeLowering: DirectIndexing,
}


class RootCompiler(Compiler):
    """Compiles a kernel that needs machine code of its own."""

    library_class: Any = RootLibrary

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._arguments = args

    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [(_REPLACEMENTS.get(step, step), text) for step, text in pipeline.passes]
        if self.state.flags.no_cpython_wrapper:
            pipeline.add_pass_after(RefuseUnsuited, NopythonTypeInference)
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        state.typingctx = _remembering(state.typingctx, state.flags.nrt)
        state.targetctx = copy.copy(state.targetctx)
        state.targetctx.get_python_api = functools.partial(DirectResults, state.targetctx)
        try:
            with _no_garbage_collection():
                compiled = super().compile_extra(function)
            if state.flags.nrt or not calls_allocator(compiled.library):
                return compiled
        except Exception as error:
            is_entry = not state.flags.no_cpython_wrapper
            if is_entry or isinstance(error, ForceLiteralArg):
                raise
        # Numba remembers the calls that failed, but they may work with reference counts.
        state.typingctx.callstack._fail_cache.clear()
        # If the fault is the kernel's own, this raises the error that Numba would.
        compiled = _FallbackCompiler(*self._arguments).compile_extra(function)
        compiled.library.counts_references = True
        return compiled


class LinkOnlyCompiler(RootCompiler):
    """Compiles a kernel that only other kernels call."""

    library_class = LinkOnlyLibrary


class _FallbackCompiler(Compiler):
    """Numba's own pipeline, with reference counts, and with tuples passed by address copied."""

    def __init__(self, *args: Any) -> None:
        *contexts_and_types, flags, local_types = args
        flags = flags.copy()
        flags.nrt = True
        super().__init__(*contexts_and_types, flags, local_types)

    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        pipeline.add_pass_after(CopyReferences, IRProcessing)
        pipeline.finalize()
        return [pipeline]


_signatures: dict[Any, Any] = {}


def _remembering(context: Any, may_allocate: bool) -> Any:
    """A typing context that resolves each use of an operator or a built-in function only once."""
    particular = str | types.Dispatcher | types.BoundFunction | ForwarderType

    def resolve(function: Any, args: Any, keywords: Any) -> Any:
        if keywords or isinstance(function, particular):
            return context.resolve_function_type(function, args, keywords)
        key = (function, *args)
        signature = _signatures.get(key) or _signatures.get((may_allocate, key))
        if signature is None:
            signature = context.resolve_function_type(function, args, keywords)
            # A step has to find out for itself whether a call allocates.
            gives_arrays = signature is not None and holds_arrays(signature.return_type)
            _signatures[(may_allocate, key) if gives_arrays else key] = signature
        return signature

    remembering = copy.copy(context)
    remembering.resolve_function_type = resolve
    return remembering


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """The compiler's many small objects would be searched again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
