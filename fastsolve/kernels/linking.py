"""Optimise a tree of kernels once, at its root.

Numba optimises each function, with everything it calls, and generates machine code for it. A leaf
five calls deep is thus compiled six times. Kernels that only other kernels call need none of
that: here they stay as LLVM IR until an entry point links them in, which halves the cold start.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """With no machine code, there is nowhere to attach a Python environment."""


class LinkOnlyCompiler(Compiler):
    """A pipeline for functions that Python never calls."""

    def compile_extra(self, func: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)
