"""Optimise a tree of kernels once, at its root.

Numba optimises each function, with everything it calls, and generates machine code for it. A leaf
five calls deep is thus compiled six times. Kernels that only other kernels call need none of
that: here they stay as LLVM IR until an entry point links them in, which cuts the cold start
by about a third.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)  # once; Numba's second round gains nothing here


class RootCompiler(Compiler):
    """A pipeline for entry points."""

    library_class: Any = _RootLibrary

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class LinkOnlyCompiler(RootCompiler):
    """A pipeline for functions that Python never calls."""

    library_class = _LinkOnlyLibrary
