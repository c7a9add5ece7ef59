"""Compiler passes that look at what a kernel uses, so that it pays for nothing else."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.errors import UnsupportedError
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from fastsolve.jit.forwarding import ForwarderType
from fastsolve.jit.patches.references import holds_arrays


def _statements(state: Any) -> Iterator[Any]:
    for block in state.func_ir.blocks.values():
        yield from block.body


def _assignments(state: Any, *operations: str) -> Iterator[Any]:
    """The statements that assign the result of one of these operations."""
    for statement in _statements(state):
        if isinstance(statement, ir.Assign) and getattr(statement.value, "op", "") in operations:
            yield statement


@register_pass(mutates_CFG=True, analysis_only=False)
class ClosuresIfAny(InlineClosureLikes):
    """Inline closures and comprehensions, if there are any."""

    _name = "fastsolve_closures"

    def run_pass(self, state: Any) -> bool:
        is_needed = any(_assignments(state, "make_function", "build_list"))
        return is_needed and super().run_pass(state)


@register_pass(mutates_CFG=True, analysis_only=False)
class RewritesIfAny(NopythonRewrites):
    """Fuse array expressions, and resolve comprehensions and string indices, if there are any."""

    _name = "fastsolve_rewrites"

    def run_pass(self, state: Any) -> bool:
        special = types.List | types.StringLiteral
        is_needed = any(isinstance(kind, special) for kind in state.typemap.values()) or any(
            _is_array_expression(one, state.typemap)
            for one in _assignments(state, "binop", "unary", "call")
        )
        return is_needed and super().run_pass(state)


def _is_array_expression(assignment: Any, typemap: Any) -> bool:
    if not isinstance(typemap[assignment.target.name], types.Array):
        return False
    if assignment.value.op != "call":
        return True
    return isinstance(getattr(typemap[assignment.value.func.name], "typing_key", None), np.ufunc)


@register_pass(mutates_CFG=False, analysis_only=True)
class RefuseUnsuited(AnalysisPass):
    """Send an inner kernel to the fallback compiler, if it would compile here and then go wrong."""

    _name = "fastsolve_refuse_unsuited"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if any(isinstance(one, ir.Print | ir.DynamicRaise) for one in _statements(state)):
            raise UnsupportedError("the kernel needs a Python environment")
        if not state.flags.nrt and any(map(holds_arrays, _results(state))):
            raise UnsupportedError("the kernel needs reference counts")
        return False


def _results(state: Any) -> Iterator[Any]:
    """The types that a kernel returns, and that other kernels return to it."""
    yield state.return_type
    for call in _assignments(state, "call"):
        if isinstance(state.typemap[call.value.func.name], types.Dispatcher | ForwarderType):
            yield state.typemap[call.target.name]
