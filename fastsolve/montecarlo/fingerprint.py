"""A digest of what a trial function computes, and not of where it is written.

A grid value's digest selects its cell's random numbers, so the digest of a given value must not
change between releases.
"""

import contextlib
import dis
import enum
import functools
import gc
import hashlib
import inspect
import numbers
import random
import sys
import zlib
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fastsolve.montecarlo.bytecode import (
    closure,
    imported_by,
    instructions,
    nested_code,
    used_globals,
)
from fastsolve.montecarlo.imports import is_users, used_source

_GENERATORS = (
    np.random.Generator,
    np.random.BitGenerator,
    np.random.RandomState,
    np.random.SeedSequence,
    random.Random,
)

_PLACES = {"__file__", "__name__", "__builtins__"}
# What Python itself puts in an abstract class, a named tuple or a protocol.
_BOOKKEEPING = ("_abc_", "_field", "_make", "_is_protocol", "_is_runtime_protocol")
_DEEPEST_STATE = 60  # levels followed into a library's objects


def _is_users_module(value: Any) -> bool:
    if not isinstance(value, ModuleType):
        return False
    is_namespace_package = vars(value).get("__file__") is None and "__path__" in vars(value)
    return is_namespace_package or is_users(value.__name__)


def _is_generator(value: Any) -> bool:
    return isinstance(value, _GENERATORS) or hasattr(type(value), "fast_forward")  # SciPy's QMC


def _is_singleton(value: Any) -> bool:
    """Whether a library defines this very object, as SciPy does `stats.norm`."""
    members = getattr(sys.modules.get(type(value).__module__), "__dict__", {})
    return any(member is value for member in members.values())


def _is_declared(name: str, value: Any) -> bool:
    """Whether an attribute of a class is its author's."""
    if not name.startswith("_") or isinstance(value, FunctionType):
        return True
    return not name.endswith("_") and not name.startswith(_BOOKKEEPING)


class Fingerprint:
    """Walks a value, its code, and the values and user functions that the code refers to.

    Attributes
    ----------
    digest
        Of all of it. With `survey_only`, it leaves out bytecode and arrays, which take longest.
    parts
        A checksum for each named function and variable, which tells a user what has changed.
    code, mentioned, modules
        Of the user's functions: their code, all the names in it, and the names of their modules.
    module_objects
        The user's modules that the functions refer to as variables.
    imported
        A checksum of each of the user's modules that the functions import as they run.
    generators
        The random generators that were met, by name. Their states are not digested.
    has_compiled_code
        Whether a Numba function of the user's was met.
    """

    def __init__(self, value: Any, name: str = "trial", survey_only: bool = False) -> None:
        self.parts: dict[str, int] = {}
        self.modules: set[str] = set()
        self.code: list[CodeType] = []
        self.mentioned: set[str] = set()
        self.module_objects: list[ModuleType] = []
        self.imported: dict[str, int] = {}
        self.generators: dict[str, Any] = {}
        self.has_compiled_code = False
        self._survey_only = survey_only
        self._hash = hashlib.sha256()
        self._part = self._path = name
        self._open: list[int] = []
        self._met: dict[Any, int] = {}
        self._states: dict[int, Any] = {}  # holds the objects too, so that no id is used again
        self._add(value)
        self.digest = self._hash.hexdigest()[:16]

    def _bytes(self, data: Any) -> None:
        self._hash.update(data)
        self.parts[self._part] = zlib.crc32(data, self.parts.get(self._part, 0))

    def _text(self, *parts: Any) -> None:
        self._bytes(repr(parts).encode())

    @contextlib.contextmanager
    def _named(self, name: str) -> Iterator[None]:
        outer = self._part, self._path
        self._part = self._path = name
        yield
        self._part, self._path = outer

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
                return self._hash.update(repr(("met", self._met[value])).encode())
            self._met[value] = len(self._met)
        self._open.append(id(value))
        if isinstance(value, np.ndarray):
            self._add_array(value)
        elif hasattr(type(value), "tocoo"):
            entries = value.tocoo()
            self._add((value.shape, entries.coords, entries.data))
        elif hasattr(type(value), "to_numpy"):
            self._add((value.to_numpy(), list(getattr(value, "columns", ()))))
        elif isinstance(value, Mapping):
            self._add_mapping(value)
        elif isinstance(value, list | tuple):
            self._text(len(value))
            for item in value:
                self._add(item)
        elif isinstance(value, set | frozenset):
            self._text(sorted(Fingerprint(item).digest for item in value))
        elif isinstance(value, CodeType):
            self._add_code(value)
        else:
            self._add_object(value)
        self._open.pop()

    def _add_array(self, array: np.ndarray) -> None:
        if array.dtype.hasobject:
            return self._add(array.tolist())
        self._text(array.shape, array.dtype.str)
        if not self._survey_only:
            self._bytes(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def _add_mapping(self, mapping: Mapping[Any, Any]) -> None:
        self._text(len(mapping))
        path = self._path
        for item in mapping.items():
            self._path = f"{path}.{item[0]}".lstrip(".") if isinstance(item[0], str) else path
            self._add(item)
        self._path = path

    def _add_code(self, code: CodeType) -> None:
        if self._survey_only:
            return
        steps = instructions(code)
        offsets = [step.offset for step in steps]
        self._text(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        for step in steps:
            self._text(step.opname)
            jumps = step.opcode in dis.hasjrel or step.opcode in dis.hasjabs
            self._add(int(np.searchsorted(offsets, step.argval)) if jumps else step.argval)

    def _add_function(self, function: FunctionType) -> None:
        self.modules.add(function.__module__)
        with self._named(function.__name__):
            self._add((function.__code__, function.__defaults__, function.__kwdefaults__))
        mentioned = {name for code in nested_code(function.__code__) for name in code.co_names}
        names = sorted(mentioned - _PLACES)
        self.code.append(function.__code__)
        self.mentioned |= mentioned
        for name, value in [*used_globals(function, names), *closure(function)]:
            with self._named(name):
                self._add(value)
                if _is_users_module(value):
                    self._add_members(value, names, set())
        for module, statements in used_source(imported_by(function), names).items():
            checksum = zlib.crc32("".join(statements).encode())
            self.imported[module] = self.imported.get(module, 0) + checksum
            with self._named(module):
                self._add(statements)

    def _add_members(self, module: ModuleType, names: list[str], seen: set[ModuleType]) -> None:
        """The members of a module that a function may reach through it, as in ``pkg.sub.f``."""
        seen.add(module)
        is_source = str(vars(module).get("__file__") or ".py").endswith(".py")
        if is_source and module not in self.module_objects:
            self.module_objects.append(module)
        members = {name: vars(module)[name] for name in names if name in vars(module)}
        self._text(len(members))
        self._open.append(id(members))
        for name, member in members.items():
            with self._named(f"{module.__name__}.{name}"):
                self._add(member)
        self._open.pop()
        for member in members.values():
            if _is_users_module(member) and member not in seen:
                self._add_members(member, names, seen)

    def _add_object(self, value: Any) -> None:
        if isinstance(value, functools.partial):
            self._add((value.func, value.args, value.keywords))
        elif isinstance(value, MethodType):
            self._add((value.__func__, value.__self__))
        elif isinstance(value, FunctionType) and is_users(value.__globals__.get("__name__")):
            self._add_function(value)
        elif isinstance(value, property):
            self._add(value.fget)
        elif isinstance(value, functools.cached_property):
            self._add(value.func)
        elif isinstance(value, np.vectorize):
            self._add((value.pyfunc, value.otypes))
        elif isinstance(value, type) and is_users(value.__module__):
            declared = {name: one for name, one in vars(value).items() if _is_declared(name, one)}
            self._add((value.__bases__, declared))
        elif isinstance(value, ModuleType | type | np.ufunc):
            self._text(value.__name__)
        elif _is_generator(value):
            self._text(type(value).__name__)
            self.generators[self._path] = value
        elif hasattr(value, "__wrapped__"):  # a Numba function, or one behind a library's decorator
            self.has_compiled_code |= hasattr(value, "py_func") and is_users(value.__module__)
            self._add(value.__wrapped__)
            if hasattr(value, "cache_info"):
                self._note_cached_generators(value)
        elif hasattr(value, "__qualname__"):
            self._add_library_function(value)
        elif is_users(type(value).__module__) or hasattr(value, "__dataclass_fields__"):
            slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
            self._add((type(value), _attributes(value), slots))
        else:
            self._text(type(value).__name__)
            self._add_library_state(value)

    def _note_cached_generators(self, function: Any) -> None:
        for held in gc.get_referents(function):  # the only way to see into such a cache
            results = held.values() if isinstance(held, dict) else [held]
            for result in filter(_is_generator, results):
                self.generators[f"{self._path}()"] = result

    def _add_library_function(self, function: Any) -> None:
        self._text(function.__qualname__)
        owner = getattr(function, "__self__", None)
        if _is_generator(owner):
            self.generators[self._path] = owner
        elif owner is not None and not isinstance(owner, ModuleType | type):
            self._add(owner)
        elif isinstance(function, FunctionType) and "<locals>" in function.__qualname__:
            self._add(closure(function))

    def _add_library_state(self, value: Any) -> None:
        """A library's object is known by what pickle would save of it, if it can be pickled."""
        if id(value) in self._states or len(self._open) > _DEEPEST_STATE:
            return
        if _is_singleton(value) or inspect.isdatadescriptor(value):  # such as a tuple's field
            return
        self._states[id(value)] = value
        if hasattr(type(value), "get_params"):  # an estimator, which fitting does not make another
            return self._add(value.get_params(deep=False))
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # a lock, a file or a connection; each library has its own error
            return
        if isinstance(reduced, tuple):
            self._add([list(part) if isinstance(part, Iterator) else part for part in reduced[1:5]])


def _attributes(value: Any) -> dict[str, Any] | None:
    """An object's attributes, without those that a `cached_property` has merely filled in."""
    if not hasattr(value, "__dict__"):
        return None
    return {
        name: attribute
        for name, attribute in vars(value).items()
        if not isinstance(getattr(type(value), name, None), functools.cached_property)
    }
