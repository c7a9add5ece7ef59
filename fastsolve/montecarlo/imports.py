"""The user's own modules, and what a trial uses of those that it imports only when it runs."""

import ast
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)


def _is_users_file(module_name: str, file: object) -> bool:
    is_library = str(file).startswith(_LIBRARIES) or module_name.partition(".")[0] == "fastsolve"
    return bool(file) and not is_library


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own, rather than part of Python or an installed package."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    return _is_users_file(getattr(module, "__name__", ""), getattr(module, "__file__", None))


def absolute_names(
    module: str | None, members: Iterable[str], level: int, package: str | None
) -> list[str]:
    """The modules that an import statement may load. Some of its members may be modules too."""
    if level and not package:
        return []
    name = importlib.util.resolve_name("." * level + (module or ""), package)
    parts = name.split(".")
    packages = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
    return packages + [f"{name}.{member}" for member in members]


def _users_spec(name: str) -> ModuleSpec | None:
    """Find a module of the user's Python source without importing it, or its package."""
    top, *inner = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # it is loaded, but not from a file
        return None
    for part in inner:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    is_source = spec and str(spec.origin).endswith(".py") and _is_users_file(name, spec.origin)
    return spec if is_source else None


def used_source(modules: Iterable[str], names: Iterable[str]) -> dict[str, list[str]]:
    """The statements of the user's `modules`, and of those they import, in a form free of layout.

    A function or class counts only if `names`, or a statement that counts, mentions it.
    """
    mentioned, waiting = set(names), list(modules)
    unused: dict[str, list[ast.stmt]] = {}
    packages: dict[str, str] = {}
    used: dict[str, list[str]] = {}
    while True:
        for name in waiting:
            if name not in unused and (spec := _users_spec(name)):
                unused[name] = ast.parse(Path(str(spec.origin)).read_bytes(), str(spec.origin)).body
                is_package = spec.submodule_search_locations is not None
                packages[name] = name if is_package else name.rpartition(".")[0]
        reached = [
            (name, statement)
            for name, statements in unused.items()
            for statement in statements
            if not hasattr(statement, "name") or statement.name in mentioned
        ]
        if not reached:
            return used
        waiting = []
        for name, statement in reached:
            unused[name].remove(statement)
            used.setdefault(name, []).append(ast.dump(statement))
            mentioned.update(_mentions(statement))
            waiting += _imports(statement, packages[name])


def _mentions(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.alias):
            yield node.name


def _imports(statement: ast.stmt, package: str) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from absolute_names(alias.name, (), 0, package)
        elif isinstance(node, ast.ImportFrom):
            members = [alias.name for alias in node.names]
            yield from absolute_names(node.module, members, node.level, package)
