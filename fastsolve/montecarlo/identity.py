"""A digest of what a trial function computes, and not of where it is written."""

import dis
import enum
import functools
import hashlib
import numbers
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)
_PLACES = {"__file__", "__name__", "__builtins__"}


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own, rather than part of Python or an installed package."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return (
        bool(file)
        and not str(file).startswith(_LIBRARIES)
        and module.__name__.partition(".")[0] != "fastsolve"
    )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


class Fingerprint:
    """Walks a value, its code, and the plain values and user functions that the code refers to."""

    def __init__(self, value: Any) -> None:
        self._hash, self._open = hashlib.sha256(), list[int]()
        self._met: dict[Any, int] = {}
        self.modules: set[str] = set()  # of the user's functions that were met
        self._add(value)
        self.digest = self._hash.hexdigest()[:16]

    def _text(self, *parts: Any) -> None:
        self._hash.update(repr(parts).encode())

    def _add_code(self, code: CodeType) -> None:
        # Line breaks leave only NOPs behind, so jumps are counted without them.
        steps = [
            step
            for step in dis.get_instructions(code)
            if step.opname not in ("NOP", "EXTENDED_ARG")
        ]
        offsets = [step.offset for step in steps]
        self._text(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        for step in steps:
            self._text(step.opname)
            jumps = step.opcode in dis.hasjrel or step.opcode in dis.hasjabs
            self._add(int(np.searchsorted(offsets, step.argval)) if jumps else step.argval)

    def _add_function(self, function: FunctionType) -> None:
        self.modules.add(function.__module__)
        self._add((function.__code__, function.__defaults__, function.__kwdefaults__))
        names = sorted(set(_names(function.__code__)) - _PLACES)
        values = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            try:
                values.append(cell.cell_contents)
            except ValueError:  # not yet assigned
                continue
        for value in values:
            self._add(value)
            if isinstance(value, ModuleType) and is_users(value.__name__):
                self._add([vars(value)[name] for name in names if name in vars(value)])

    def _add_object(self, value: Any) -> None:
        if isinstance(value, functools.partial):
            self._add((value.func, value.args, value.keywords))
        elif isinstance(value, MethodType):
            self._add((value.__func__, value.__self__))
        elif isinstance(value, FunctionType) and is_users(value.__globals__.get("__name__")):
            self._add_function(value)
        elif isinstance(value, property):
            self._add(value.fget)
        elif isinstance(value, type) and is_users(value.__module__):
            own = {
                k: v
                for k, v in vars(value).items()
                if not k.startswith("_") or isinstance(v, FunctionType)
            }
            self._add((value.__bases__, own))
        elif isinstance(value, ModuleType | type | np.ufunc):
            self._text(value.__name__)
        elif hasattr(value, "__wrapped__"):  # a Numba function, or one behind a library's decorator
            self._add(value.__wrapped__)
        elif hasattr(value, "__qualname__"):
            self._text(value.__qualname__)
        elif is_users(type(value).__module__) or hasattr(value, "__dataclass_fields__"):
            slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
            self._add((type(value), getattr(value, "__dict__", None), slots))
        else:
            self._text(type(value).__name__)

    def _add(self, value: Any) -> None:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(
            value, numbers.Number | str | bytes | range | slice | enum.Enum
        ):
            return self._text(value)
        if id(value) in self._open:
            return self._text("again", self._open.index(id(value)))
        if isinstance(value, FunctionType | type):  # once each, however many routes lead there
            if value in self._met:
                return self._text("met", self._met[value])
            self._met[value] = len(self._met)
        self._open.append(id(value))
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._text(value.shape, value.dtype.str)
            self._hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif isinstance(value, np.ndarray):
            self._add(value.tolist())
        elif hasattr(type(value), "tocoo"):
            self._add((value.shape, (entries := value.tocoo()).coords, entries.data))
        elif hasattr(type(value), "to_numpy"):
            self._add((value.to_numpy(), list(getattr(value, "columns", ()))))
        elif isinstance(value, list | tuple | Mapping):
            self._text(len(value))
            for item in value.items() if isinstance(value, Mapping) else value:
                self._add(item)
        elif isinstance(value, set | frozenset):
            self._text(sorted(Fingerprint(item).digest for item in value))
        elif isinstance(value, CodeType):
            self._add_code(value)
        else:
            self._add_object(value)
        self._open.pop()
