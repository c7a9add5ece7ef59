"""Optimise a tree of kernels once, at its root.

Numba optimises each function, with everything it calls, and generates machine code for it. A leaf
five calls deep is thus compiled six times. Kernels that only other kernels call need none of
that: here they stay as LLVM IR until an entry point links them in, which cuts the cold start
by about a third.
"""

import copy
import functools
import gc
from typing import Any

from llvmlite import binding
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from fastsolve.jit.boxing import DirectResults
from fastsolve.jit.indexing import PlainLowering

_MOST_BLOCKS = 120  # inlining a larger function gains nothing, and has it optimised over again


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """With no machine code, there is nowhere to attach a Python environment."""


class _RootLibrary(JITCodeLibrary):
    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            if isinstance(library, _LinkOnlyLibrary):
                for callee in library._linking_libraries:
                    self.add_linking_library(callee)

    def _optimize_final_module(self) -> None:
        # Once a callee is private, LLVM may drop the many array fields that it never reads.
        for function in self._final_module.functions:
            if (
                function.name.startswith("_ZN9fastsolve")
                and function.linkage.name == "linkonce_odr"
            ):
                function.linkage = "internal"
                merged = b"alwaysinline" in b" ".join(function.attributes)
                if sum(1 for _ in function.blocks) > _MOST_BLOCKS and not merged:
                    function.add_function_attribute("noinline")
        # The hot loops are unrolled by hand; unrolling all the others would double the time.
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling, options.loop_vectorization, options.slp_vectorization = (
            False,
            True,
            False,
        )
        builder = binding.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


_signatures: dict[Any, Any] = {}


def _remembering(context: Any) -> Any:
    """A typing context that resolves each use of an operator or a built-in function only once."""

    def resolve(function: Any, args: Any, keywords: Any) -> Any:
        if keywords or isinstance(function, str | types.Dispatcher | types.BoundFunction):
            return context.resolve_function_type(function, args, keywords)
        if (key := (function, *args)) not in _signatures:
            _signatures[key] = context.resolve_function_type(function, args, keywords)
        return _signatures[key]

    remembering = copy.copy(context)
    remembering.resolve_function_type = resolve
    return remembering


class RootCompiler(Compiler):
    """A pipeline for entry points."""

    library_class: Any = _RootLibrary

    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        unused = InlineClosureLikes, NopythonRewrites  # no kernel has closures or array expressions
        pipeline.passes = [
            (PlainLowering if step is NativeLowering else step, text)
            for step, text in pipeline.passes
            if step not in unused
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        self.state.typingctx = _remembering(self.state.typingctx)
        context = self.state.targetctx = copy.copy(self.state.targetctx)
        context.get_python_api = functools.partial(DirectResults, context)
        collecting = gc.isenabled()
        gc.disable()  # the compiler's many small objects would be searched again and again
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


class LinkOnlyCompiler(RootCompiler):
    """A pipeline for functions that Python never calls."""

    library_class = _LinkOnlyLibrary
