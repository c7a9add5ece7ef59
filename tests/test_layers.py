"""Imports point one way, and only a few files know Numba's insides."""

import ast
import functools
import graphlib

import pytest

from fastsolve.jit.digest import with_imports
from tests.helpers import ROOT

# From the top down. A part may import itself and the rows below it; the longest name decides.
LAYERS = [
    ["__main__", "cli", "warmup", "studies"],
    ["estimators", "compiled", "plot", "imaging"],
    ["montecarlo"],
    ["theory"],
    ["solvers.completion", "solvers.graphical"],
    ["solvers.pursuit"],
    ["solvers.proximal"],
    ["solvers.regression"],
    ["solvers"],
    ["inputs"],
    ["results", "parallel"],
    ["linalg"],
    ["jit"],
    ["arrays", "extras", "machine"],
]
DEPTHS = {f"fastsolve.{part}": depth for depth, row in enumerate(LAYERS) for part in row}
SOLVERS = {"completion", "graphical", "pursuit", "proximal", "regression"}
PUBLIC_NUMBA = ["numba.config", "numba.core.errors", "numba.extending", "numba.types"]

FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "fastsolve").rglob("*.py")
}


def is_within(name, package):
    return f"{name}.".startswith(f"{package}.")


@functools.cache
def imported_names(module):
    """All that a module imports, in functions too. ``from a import b`` gives ``a.b``."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names


def imported_modules(module):
    names = {name if name in FILES else name.rpartition(".")[0] for name in imported_names(module)}
    return names & FILES.keys() - {module}


@functools.cache
def imports():
    return [(module, other) for module in FILES for other in imported_modules(module)]


def depth(module):
    if module == "fastsolve":  # It imports nothing until a public name is used.
        return len(LAYERS)
    parts = [part for part in DEPTHS if is_within(module, part)]
    assert parts, f"{module} has no place in LAYERS"
    return DEPTHS[max(parts, key=len)]


def test_there_is_no_import_circle():
    try:
        graphlib.TopologicalSorter({module: imported_modules(module) for module in FILES}).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))


def test_imports_point_down():
    assert [(module, other) for module, other in imports() if depth(other) < depth(module)] == []


def test_the_graphical_lasso_stands_apart_from_the_other_solvers():
    for pair in imports():
        solvers = {s for s in SOLVERS for one in pair if is_within(one, f"fastsolve.solvers.{s}")}
        assert "graphical" not in solvers or len(solvers) == 1, pair


def internals_used_by(module):
    return [
        name
        for name in imported_names(module)
        if is_within(name, "llvmlite") or (is_within(name, "numba") and name.count(".") > 1)
        if not any(is_within(name, public) for public in PUBLIC_NUMBA)
    ]


def test_only_jit_and_lapack_know_numbas_insides():
    outside = {module for module in FILES if not is_within(module, "fastsolve.jit")}
    assert {module for module in outside if internals_used_by(module)} == {
        "fastsolve.linalg.lapack"
    }


def test_only_the_patches_know_numbas_compiler():
    for module in FILES:
        if not is_within(module, "fastsolve.jit.patches"):
            used = {name for name in internals_used_by(module) if is_within(name, "numba")}
            assert used <= {"numba.core.cgutils"}, module
            patches = any(is_within(one, "fastsolve.jit.patches") for one in imported_names(module))
            assert not patches or module == "fastsolve.jit.kernel"


def test_the_cache_sees_every_import_of_a_kernel():
    for module in FILES:
        if "fastsolve.jit.kernel.jit" in imported_names(module):
            seen = with_imports([FILES[module]])
            needed = {FILES[other] for one, other in imports() if FILES[one] in seen}
            assert needed <= seen, module
