"""Names for cached machine code that change whenever the code would.

Numba's cache watches only a function's own file. A kernel also holds the kernels and constants
that it imports, and the `by_type` implementations that its arguments select, and it depends on
Numba's settings. Digests of all these go into its name, so stale code is never found.
"""

import ast
import functools
import hashlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import llvmlite
import numba

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]

# The package's kernels import in this one form, which is much quicker to search for than to parse.
_IMPORT = re.compile(r"^ *from (fastsolve[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# Numba's settings that change the code it generates. Its own cache key has only the processor.
_CODE_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DEBUG_JIT",
    "DEBUG_NRT",
    "DEBUG_NRT_STACK_LIMIT",
    "DISABLE_INTEL_SVML",
    "ENABLE_AVX",
    "ENABLE_PROFILING",
    "EXTEND_VARIABLE_LIFETIMES",
    "LLVM_REFPRUNE_FLAGS",
    "LLVM_REFPRUNE_PASS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)


class _Source(NamedTuple):
    digest: bytes
    imports: set[Path]


class _Implementation(NamedTuple):
    generic_file: Path  # where the `by_type` function is defined
    kind: type
    file: Path  # where its implementation for `kind` is defined


_implementations: list[_Implementation] = []


@functools.cache
def module_digest(file: str) -> str:
    """A digest of a module and all that it imports, as they were when first asked about."""
    return _digest(with_imports([Path(file)]))


def note_implementation(generic_file: str, kind: type, file: str) -> None:
    """Record that a `by_type` function runs code from `file` when it is given a `kind`."""
    with_imports([_file_of_module(kind.__module__)])  # Read it now, before it can be edited.
    _implementations.append(_Implementation(Path(generic_file), kind, Path(file)))


def classes_in(arguments: Iterable[Any]) -> Iterator[type]:
    """The NamedTuple classes, at any depth, among some values or their Numba types."""
    for argument in arguments:
        if isinstance(argument, tuple):
            if hasattr(argument, "_fields"):
                yield type(argument)
            yield from classes_in(argument)
        elif isinstance(argument, numba.types.Type):
            if hasattr(argument, "fields") and hasattr(argument, "instance_class"):
                yield argument.instance_class
            if isinstance(getattr(argument, "types", None), tuple):
                yield from classes_in(argument.types)


def named_for_cache(function: Any, classes: frozenset[type], variant: str) -> Any:
    """A copy of `function` with the name to cache it under, for arguments of these classes.

    Code that is compiled in different ways is kept apart by `variant`.

    The result is None if it cannot be cached, because another process could not find its source or
    a class. Each name has its own index file, so a user's class never gets into another's index.
    """
    file = Path(function.__code__.co_filename)
    if function.__closure__ or not file.is_file() or not all(map(_is_importable, classes)):
        return None
    settings = [getattr(numba.config, name, None) for name in _CODE_SETTINGS]
    context = f"{variant} {numba.__version__} {llvmlite.__version__} {settings}"
    copy = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    functools.update_wrapper(copy, function)
    copy.__qualname__ += f"_{_digest(_files_brought_by(classes, file), context)}"
    return copy


def with_imports(files: Iterable[Path | None]) -> set[Path]:
    """The files, and those that they import, directly or not."""
    found: set[Path] = set()
    waiting = set(filter(None, files))
    while waiting:
        file = waiting.pop()
        found.add(file)
        waiting |= _read(file).imports - found
    return found


def _files_brought_by(classes: frozenset[type], kernel_file: Path) -> set[Path]:
    """The files that shape a kernel only because its arguments have these classes."""
    own = with_imports([kernel_file])
    brought = with_imports(_file_of_module(kind.__module__) for kind in classes) - own
    bases = {base for kind in classes for base in kind.__mro__}
    while True:
        # An implementation may create objects of its own classes, which select more.
        selected = [
            one.file
            for one in _implementations
            if one.generic_file in own or one.generic_file in brought
            if one.kind in bases or _file_of_module(one.kind.__module__) in brought
        ]
        more = with_imports(selected) - own - brought
        if not more:
            return brought
        brought |= more


def _digest(files: set[Path], context: str = "") -> str:
    parts = sorted(_read(file).digest for file in files)
    return hashlib.sha256(b"".join([context.encode(), *parts])).hexdigest()[:12]


def _is_importable(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    is_in_a_file = kind.__module__ != "__main__" and _file_of_module(kind.__module__) is not None
    return is_in_a_file and getattr(module, kind.__qualname__, None) is kind


def _file_of_module(name: str) -> Path | None:
    file = getattr(sys.modules.get(name), "__file__", None)
    return Path(file) if file and file.endswith(".py") else None


@functools.cache
def _read(file: Path) -> _Source:
    if not file.is_file():
        return _Source(b"", set())
    source = file.read_bytes()
    if file.is_relative_to(_PACKAGE):
        imports = _imports_in_package(source.decode())
    else:
        # A user's module can reach any kernel through `import fastsolve`.
        imports = {*_PACKAGE.rglob("*.py"), *_imports_of_user(file, source)}
    return _Source(hashlib.sha256(source).digest(), imports)


def _imports_in_package(source: str) -> set[Path]:
    names = set()
    for module, members in _IMPORT.findall(source):
        names.add(module)
        names.update(f"{module}.{member}" for member in re.findall(r"\w+", members))
    return set(filter(None, map(_file_in_package, names)))


@functools.cache
def _file_in_package(name: str) -> Path | None:
    stem = _PACKAGE.parent.joinpath(*name.split("."))
    return next(filter(Path.is_file, [stem.with_suffix(".py"), stem / "__init__.py"]), None)


def _imports_of_user(file: Path, source: bytes) -> Iterator[Path]:
    """The loaded modules that a user's file imports, apart from other installed libraries."""
    own_name = next((name for name in list(sys.modules) if _file_of_module(name) == file), "")
    package = getattr(sys.modules.get(own_name), "__package__", None)
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    for name in names:
        imported = _file_of_module(name)
        is_sibling = name.partition(".")[0] == own_name.partition(".")[0]
        if imported and (is_sibling or not any(map(imported.is_relative_to, _LIBRARIES))):
            yield imported
