"""Optimise a tree of kernels once, at its root.

Numba optimises each function, with everything it calls, and generates machine code for it. A leaf
five calls deep is thus compiled six times. Kernels that only other kernels call need none of
that: here they stay as LLVM IR until an entry point links them in. This is the patch that saves
the most time.
"""

import copy
import functools
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary

# Inlining a function of more basic blocks gains nothing, and has it optimised over again.
_MOST_INLINED_BLOCKS = 120


class LinkOnlyLibrary(JITCodeLibrary):
    """Holds one function's LLVM IR, neither optimised nor linked to the functions it calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """With no machine code, there is nowhere to attach a Python environment."""

    @functools.cached_property
    def without_callees(self) -> Any:
        alone = copy.copy(self)
        alone._linking_libraries = []
        return alone

    def _get_module_for_linking(self) -> Any:
        """An ordinary Numba caller expects the callees to come too."""
        module = super()._get_module_for_linking()
        if self._linking_libraries:
            module = module.clone()
            for callee in dict.fromkeys(self._linking_libraries):
                module.link_in(callee._get_module_for_linking(), preserve=True)
        return module


class RootLibrary(JITCodeLibrary):
    """Links in each function of the tree once, and optimises them together."""

    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, LinkOnlyLibrary):
            super().add_linking_library(library)
        elif library.without_callees not in self._linking_libraries:
            super().add_linking_library(library.without_callees)
            for callee in library._linking_libraries:
                self.add_linking_library(callee)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            is_kernel = function.name.startswith("_ZN9fastsolve")
            if is_kernel and function.linkage.name == "linkonce_odr":
                _make_private(function)
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = True
        options.slp_vectorization = False
        # The hot loops are unrolled by hand; unrolling all the others would double the time.
        options.loop_unrolling = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


def _make_private(function: Any) -> None:
    """Once a callee is private, LLVM may drop the many array fields that it never reads."""
    function.linkage = "internal"
    is_inline = b"alwaysinline" in b" ".join(function.attributes)
    if not is_inline and sum(1 for _ in function.blocks) > _MOST_INLINED_BLOCKS:
        function.add_function_attribute("noinline")


def calls_allocator(library: Any) -> bool:
    """Whether a step uses code of Numba's that allocates, which it would never free.

    The kernels that it calls answer for themselves.
    """
    return any(
        function.name.startswith(("NRT_MemInfo_alloc", "NRT_MemInfo_new"))
        for callee in set(library._linking_libraries)
        if not isinstance(callee, LinkOnlyLibrary) and not hasattr(callee, "counts_references")
        for function in callee._final_module.functions
    )
