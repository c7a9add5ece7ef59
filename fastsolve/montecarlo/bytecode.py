"""What a function's bytecode refers to."""

import contextlib
import dis
import functools
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from fastsolve.montecarlo.imports import absolute_names


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=1024)
def instructions(code: CodeType) -> list[dis.Instruction]:
    # Line breaks leave only NOPs behind, so those are left out.
    ignored = "NOP", "EXTENDED_ARG"
    return [step for step in dis.get_instructions(code) if step.opname not in ignored]


def imported_by(function: FunctionType) -> Iterator[str]:
    """The modules that the function's own import statements name."""
    package = function.__globals__.get("__package__")
    for code in nested_code(function.__code__):
        steps = instructions(code)
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield from absolute_names(step.argval, members.argval or (), level.argval, package)


def used_globals(function: FunctionType, names: list[str]) -> list[tuple[str, Any]]:
    """The globals that a function loads, and the definitions that share any other of its `names`.

    A variable that merely shares the name of an attribute, such as ``mean``, is no part of it.
    """
    loaded = {
        step.argval
        for code in nested_code(function.__code__)
        for step in instructions(code)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    found = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    return [
        (name, value)
        for name, value in found
        if name in loaded or callable(value) or isinstance(value, ModuleType)
    ]


def closure(function: FunctionType) -> list[tuple[str, Any]]:
    variables = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not yet assigned
            variables.append((name, cell.cell_contents))
    return variables
