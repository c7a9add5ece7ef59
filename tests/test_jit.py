"""Kernels are ordinary Numba, under either compiler, and their cache is never stale."""

import itertools
import os
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numba.core.runtime import _nrt_python, rtsys
from numpy.testing import assert_array_equal, assert_equal

import fastsolve as fs
from fastsolve.jit import lanes
from fastsolve.jit.kernel import by_type, jit
from fastsolve.jit.lanes import LANES, load, load_first, splat, store, store_first, total
from tests.helpers import ROOT, kkt_violation, regression, run_python

ROLES = ["entry", "allocating", "step", "inline"]
both_compilers = pytest.mark.parametrize("debug", ["0", "1"], ids=["default", "stock"])


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


class Nested(NamedTuple):
    pair: Pair
    scale: float


def called_as(role, function):
    """An entry that calls `function`, compiled in `role`."""
    kernel = jit(role)(function)
    return jit("entry")(lambda *args: kernel(*args))


def run_in(folder, code, debug="0"):
    """Run `code` beside a user's modules, with a cache of its own."""
    variables = {
        "FASTSOLVE_DEBUG": debug,
        "NUMBA_CACHE_DIR": str(folder / "cache"),
        "PYTHONDONTWRITEBYTECODE": "1",  # Python itself can miss an edit made within a second.
        "PYTHONPATH": str(ROOT),
    }
    return run_python(code, cwd=folder, env=os.environ | variables)


def test_a_small_problem_for_the_lasso():
    X, y = regression(30, 40)
    fit = fs.lasso(X, y, 0.1, tol=1e-10)
    assert fit.converged and kkt_violation(X, y, 0.1, fit) < 1e-6


def test_a_small_problem_for_the_graphical_lasso():
    graph = fs.graphical_lasso(np.array([[1.0, 0.5], [0.5, 1.0]]), 0.1, tol=1e-10)
    assert graph.converged and graph.covariance[0, 1] == pytest.approx(0.4, abs=1e-4)


def test_a_small_problem_for_the_simulator():
    assert fs.lda_error(3, 5, 5, 0.0, seed=0).mean == pytest.approx(0.5)


def index_everywhere(vector, matrix, i, j):
    row = matrix[i]
    vector[j] = 7.9
    matrix[i, j] = True
    matrix[-2, 0] = -3
    row[-1] += vector[-1]
    return vector[i], matrix[j, i], matrix[(i,)][1], row.size, row.strides, matrix[1, -1]


@pytest.mark.parametrize(
    ("dtype", "order", "index"),
    [("f8", "C", np.int64), ("i2", "C", np.int8), ("c16", "C", np.uint32), ("f4", "F", np.int64)],
)
def test_indexing_agrees_with_stock_numba(dtype, order, index):
    kernels = called_as("step", index_everywhere), numba.njit(index_everywhere)
    positions = range(3) if index is np.uint32 else range(-3, 3)
    for i, j in itertools.product(positions, repeat=2):
        outcomes = []
        for kernel in kernels:
            vector = np.arange(5).astype(dtype)
            matrix = np.arange(12).reshape(3, 4).astype(dtype, order)
            outcomes.append((kernel(vector, matrix, index(i), index(j)), vector, matrix))
        assert_equal(*outcomes)


@numba.njit
def plain_helper(pair):
    left, right = pair
    return left[0] + right[0] + total(splat(lanes.padded(3))) + lanes.any_above(splat(1), splat(0))


@jit("step")
def first_entry(pair):
    return pair.left[0]


def indexes(nested):
    return nested[0][1][0] + nested[-1] + len(nested)


def unpacks(nested):
    (left, right), scale = nested
    return scale * left[1] - right[1]


def iterates(nested):
    result = 0.0
    for array in nested.pair:
        result += array[2]
    return result


def passes_on(nested):
    return plain_helper(nested.pair) + first_entry(nested.pair)


def swaps_in_a_loop(nested):
    pair = nested.pair
    result = 0.0
    for _ in range(3):
        previous = pair
        pair = Pair(pair.right, pair.left)
        result = 2 * result + first_entry(previous) - 3 * first_entry(pair)
    return result


def returns_its_argument(nested):
    return nested


def returns_views(nested):
    return nested.pair.left[1:], nested.pair.right


def has_closures(nested):
    def scaled(value):
        return nested.scale * value

    return scaled(2.0) + np.array([scaled(value) for value in nested.pair.left]).sum()


def has_array_expressions(nested):
    return (np.sqrt(nested.pair.right) * nested.scale + 1)[2]


def allocates(nested):
    return np.ones(3)[0] + nested.pair.left.copy()[1]


USES = [
    indexes,
    unpacks,
    iterates,
    passes_on,
    swaps_in_a_loop,
    returns_its_argument,
    returns_views,
    has_closures,
    has_array_expressions,
    allocates,
]


@pytest.mark.parametrize(
    ("role", "use"),
    [*itertools.product(["step"], USES), ("entry", has_closures), ("inline", returns_views)],
)
def test_a_named_tuple_of_arrays_works_as_in_stock_numba(role, use):
    def example():
        return Nested(Pair(np.arange(3.0), np.arange(4.0, 7.0)), 2.0)

    kernel = called_as(role, use)
    assert_equal(kernel(example()), numba.njit(use)(example()))
    was_counting = _nrt_python.memsys_stats_enabled()
    _nrt_python.memsys_enable_stats()
    before = rtsys.get_allocation_stats()
    kernel(example())
    after = rtsys.get_allocation_stats()
    if not was_counting:
        _nrt_python.memsys_disable_stats()
    assert after.mi_alloc - before.mi_alloc == after.mi_free - before.mi_free


@pytest.mark.parametrize("role", ROLES)
def test_any_kernel_can_print(role, capsys):
    def show(pair):
        print("left", pair.left[1:], pair.right[0], splat(1.0))

    called_as(role, show)(Pair(np.arange(3.0), np.ones(1)))
    assert capsys.readouterr().out == f"left [1. 2.] 1.0 {(1.0,) * LANES}\n"


def test_keywords_and_defaults_reach_steps_and_generic_functions():
    @by_type
    @jit("step")
    def entry_of(pair, index=1, scale=1.0):
        return scale * pair.left[index]

    pair = Pair(np.arange(3.0), np.ones(1))
    assert jit("entry")(lambda pair: entry_of(pair, scale=3.0))(pair) == 3.0
    assert entry_of(pair, index=2) == 2.0


def test_a_mistake_in_a_step_is_reported_as_numba_would():
    with pytest.raises(TypingError, match="Unknown attribute 'middle'"):
        called_as("step", lambda pair: pair.middle[0])(Pair(np.ones(1), np.ones(1)))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(8, np.float32), "float64"),
        (np.zeros((8, 8)), "one-dimensional"),
        (np.zeros(16)[::2], "contiguous"),
        (1.0, "needs an array"),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        lambda array: load(array, 0),
        lambda array: load_first(array, 0, 3),
        lambda array: lanes.broadcast(array, 0),
        lambda array: lanes.load_at(array, (0, 1, 2, 3, 4, 5, 6, 7), 0),
        lambda array: store(array, 0, splat(0.0)),
        lambda array: store_first(array, 0, 3, splat(0.0)),
        lambda array: lanes.accumulate_tile(array, (0,), 1, 0, 1, (array,), array, 0, 0),
    ],
)
def test_vector_instructions_refuse_other_arrays(call, array, cause):
    with pytest.raises(TypingError, match=cause):
        numba.njit(call)(array)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda frozen: store(frozen, 0, splat(0.0)), "writable"),
        (lambda frozen: store_first(frozen, 0, 1, splat(0.0)), "writable"),
        (lambda frozen: load(frozen, 0.5), "must be an integer"),
        (lambda frozen: lanes.load_at(frozen, (0, 1), 0), "tuple of 8"),
        (lambda frozen: total(frozen), "expected lanes"),
    ],
)
def test_vector_instructions_refuse_other_arguments(call, cause):
    with pytest.raises(TypingError, match=cause):
        numba.njit(call)(np.frombuffer(bytes(64)))


def test_totals_are_side_by_side():
    @jit("entry")
    def row_sums(x, out):
        first = load(x, 0), load(x, 8), load(x, 16), load(x, 24)
        second = load(x, 32), load(x, 40), load(x, 48), load(x, 56)
        store(out, 0, lanes.totals(first + second))

    x, out = np.arange(64.0) ** 2, np.empty(LANES)
    row_sums(x, out)
    assert_array_equal(out, x.reshape(8, 8).sum(axis=1))


def test_the_debug_switch_checks_bounds_and_prints(tmp_path):
    code = """
import numpy as np, pytest, sys
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import load
@jit("step")
def read(x, i, position):
    print(x[i])
    load(x, position)
call = jit("entry")(lambda x, i, position: read(x, i, position))
for i, position in [(8, 0), (-1, 1), (0, -8)]:
    pytest.raises(IndexError, call, np.arange(8.0), i, position)
print([name for name in sys.modules if "patches" in name])"""
    assert run_in(tmp_path, code, debug="1").split() == ["7.0", "0.0", "[]"]


def test_an_untested_numba_gets_the_stock_compiler():
    code = """
import sys, numba
numba.version_info = numba.version_info._replace(minor=999)
import fastsolve as fs
print(fs.lda_error(3, 5, 5, 0.0, seed=0).mean, "fastsolve.jit.patches" in sys.modules)"""
    assert run_python(code) == "0.5 False"


SOLVER = """
from fastsolve.jit.kernel import by_type, jit

@by_type
@jit("step")
def value(loss):
    return loss.first

@jit("deferred")
def rounded(loss) -> int:
    return int(value(loss))

@jit("entry")
def solve(state):
    return rounded(state[0])
"""
LOSS = """
from typing import NamedTuple

class Loss(NamedTuple):
    first: float
    second: float
"""
IMPLEMENTATION = """
from fastsolve.jit.kernel import jit
from constants import SCALE
from loss import Loss
from solver import value

@value.register(Loss)
@jit("step")
def _value(loss):
    return SCALE * loss.second
"""


@both_compilers
def test_a_kernel_is_recompiled_when_a_users_loss_changes(tmp_path, debug):
    files = {"solver": SOLVER, "loss": LOSS, "family": IMPLEMENTATION, "constants": "SCALE = 10"}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)

    def edit(name, old, new):
        (tmp_path / f"{name}.py").write_text(files[name].replace(old, new))

    def solve(imports="loss, solver, family"):
        code = f"""
import {imports}
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    print(solver.solve((loss.Loss(1.0, 2.0),)), "compiled" if compiled.buffer else "cached")"""
        return run_in(tmp_path, code, debug)

    assert [solve(), solve()] == ["20 compiled", "20 cached"]
    edit("constants", "10", "30")
    assert solve() == "60 compiled"
    edit("family", "loss.second", "loss.first")
    assert solve() == "30 compiled"
    assert solve("loss, solver") == "1 compiled"
    edit("loss", "first: float\n    second", "second: float\n    first")
    assert solve("loss, solver") == "2 compiled"

    (tmp_path / "loss.py").unlink()  # The cache must not need it for another loss.
    code = "import collections, solver; Mine = collections.namedtuple('Mine', 'first')\n"
    assert run_in(tmp_path, code + "print(solver.solve((Mine(5.0),)))", debug) == "5"


def test_a_caller_cached_with_the_patches_runs_under_the_debug_switch(tmp_path):
    (tmp_path / "user.py").write_text("""
import numba
from fastsolve import compiled

@numba.njit(cache=True)
def shrunk(x):
    return compiled.prox(compiled.l1(1.0), x, step=1.0).sum()
""")
    code = """
import numpy, user
print(user.shrunk(numpy.arange(4.0)), len(user.shrunk.stats.cache_hits))"""
    assert [run_in(tmp_path, code, debug) for debug in "01"] == ["3.0 0", "3.0 1"]


def test_a_caller_cached_by_the_stock_compiler_finds_lapack_without_importing_it(tmp_path):
    (tmp_path / "lazy.py").write_text("""
def __getattr__(name):
    if name != "log_determinant":
        raise AttributeError(name)
    from fastsolve.linalg.lapack import log_determinant
    return log_determinant
""")
    (tmp_path / "user.py").write_text("""
import lazy, numba

@numba.njit(cache=True)
def logarithm(x):
    return lazy.log_determinant(x, 1, 1)
""")
    code = """
import numpy, user
print(user.logarithm(numpy.ones(1)), len(user.logarithm.stats.cache_hits))"""
    assert [run_in(tmp_path, code, debug="1") for _ in range(2)] == ["0.0 0", "0.0 1"]


@pytest.mark.skipif(sys.platform != "linux", reason="sends a signal")
@both_compilers
def test_ctrl_c_during_a_kernel_is_raised_after_its_result_is_built(tmp_path, debug):
    code = """
import collections, os, threading, numpy as np, pytest, signal
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
Result = collections.namedtuple("Result", "first second")
@jit("entry")
def wait(flag):
    while not stop_requested(flag):
        pass
    return Result(np.ones(2), np.zeros(3))
signal.signal(signal.SIGINT, signal.default_int_handler)
flag = np.ones(1, np.int64)
wait(flag)
flag[0] = 0
def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    threading.Timer(0.1, flag.fill, [1]).start()
threading.Timer(0.2, interrupt).start()
pytest.raises(KeyboardInterrupt, lambda: (wait(flag), wait(flag)))
print(signal.getsignal(signal.SIGINT) is signal.default_int_handler, wait(flag).first)"""
    assert run_in(tmp_path, code, debug) == "True [1. 1.]"
