"""A store never mixes the results of two versions of a trial."""

import importlib
import os
import sys
import time

import numpy as np
import pytest
from scipy import stats

from fastsolve.montecarlo.fingerprint import Fingerprint
from tests.helpers import run_python
from tests.test_sweep import sweep

SOURCE = """
import numpy as np, numba
SCALE, TABLE = 2, np.arange(3)
@numba.njit
def helper(x): return x + 1
class Model:
    def size(self): return 4
def make(shift):
    def trial(rng, power=1):
        if rng.random() in {0.1, 0.2}: return [v * 5 for v in TABLE][0]
        return helper(rng.random() * SCALE) ** power + shift + Model().size()
    return trial
trial = make(7)
"""


def load(source, name="one"):
    exec(compile(source, f"/{name}.py", "exec"), namespace := {"__name__": name})
    return namespace["trial"]


def digest(source, name="one"):
    return Fingerprint(load(source, name)).digest


def test_the_digest_ignores_places_comments_and_unrelated_values():
    moved = "\n\nOTHER = 5  # a note" + SOURCE.replace(
        "}: return", "}:\n            # why\n            return"
    )
    assert digest(moved, "two") == digest(SOURCE)


@pytest.mark.parametrize(
    "edit",
    [
        ("= 2,", "= 3,"),
        ("(3)", "(4)"),
        ("x + 1", "x - 1"),
        ("return 4", "return 5"),
        ("power=1", "power=2"),
        ("* 5", "* 6"),
        ("(7)", "(8)"),
        ("0.2", "0.3"),
    ],
)
def test_the_digest_sees_code_and_the_values_it_uses(edit):
    assert digest(SOURCE.replace(*edit)) != digest(SOURCE)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Write a user's package afresh, with this value in it."""

    def forget():
        for name in [name for name in sys.modules if name.split(".")[0] == "mine"]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def write(value, more=""):
        (tmp_path / "mine").mkdir(exist_ok=True)
        (tmp_path / "mine/__init__.py").touch()
        (tmp_path / "mine/sub.py").write_text(f"def f(): return {value}\n{more}")
        (tmp_path / "mine/front.py").write_text("from .sub import f\ndef g(): return f()")
        forget()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    forget()


# Where an edit of @ can hide: what comes before the trial, its value, and what the refusal names.
HIDING_PLACES = {
    "submodule": ("import mine.sub", "mine.sub.f()", "differs in f"),
    "inner import": ("def h():\n from mine.front import g\n return g()", "h()", "in mine.sub"),
    "private attribute": ("class A:\n _level = @\na = A()", "a._level", "differs in a"),
    "cached property": (
        "import functools\nclass A:\n @functools.cached_property\n def v(self): return @\na = A()",
        "a.v",
        "differs in v",
    ),
    "vectorize": ("import numpy as np\nf = np.vectorize(lambda x: @, [float])", "f(0)", "lambda"),
    "namespace": ("import argparse\nargs = argparse.Namespace(v=@)", "args.v", "differs in args"),
    "path": ("import pathlib\nfile = pathlib.Path('@')", "int(file.name)", "differs in file"),
    "estimator": ("from sklearn.linear_model import Lasso\nm = Lasso(@)", "m.alpha", "in m"),
    "distribution": ("from scipy import stats\nlaw = stats.norm(@)", "law.mean()", "in law"),
    "bound method": ("get = {0: @}.get", "get(0)", "differs in get"),
}


def hidden_edit(place, value, condition="True"):
    before, expression, _ = HIDING_PLACES[place]
    before = before.replace("@functools", "\0").replace("@", str(value)).replace("\0", "@functools")
    return f"{before}\ndef trial(rng): return {expression} if {condition} else 1"


@pytest.mark.parametrize("condition", ["True", "rng.random() < 1e-9"], ids=["always", "rare"])
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_an_edit_is_refused_wherever_it_hides(store, package, place, condition):
    package(1)
    trial = load(hidden_edit(place, 1, condition))
    sweep(trial, {}, 5, store=store)
    assert sweep(trial, {}, 10, store=store).estimate().mean == 1  # having run is not an edit
    package(2)
    before = store.read_bytes()
    with pytest.raises(ValueError, match=f"{HIDING_PLACES[place][2]}.*Use a new store"):
        sweep(load(hidden_edit(place, 2, condition)), {}, 20, store=store)
    assert store.read_bytes() == before


def test_digests_are_the_same_in_another_process():
    sources = [SOURCE] + [hidden_edit(place, 1) for place in list(HIDING_PLACES)[2:]]
    code = f"from tests.test_store_edits import digest; print(*map(digest, {sources!r}))"
    assert run_python(code).split() == list(map(digest, sources))


def test_an_unused_function_in_an_imported_helper_may_change(store, package):
    package(1)
    sweep(load(hidden_edit("inner import", 1)), {}, 5, store=store)
    package(1, "# a note\ndef other(): return 7")
    assert sweep(load(hidden_edit("inner import", 1)), {}, 9, store=store).estimate().trials == 9


def test_a_worker_never_runs_a_helper_as_it_was_in_an_earlier_sweep(package):
    trial = load(hidden_edit("inner import", 1))
    for value in (1, 2):
        package(value)
        assert sweep(trial, {}, 4, workers=2).estimate().mean == value


def from_file(rng, file):
    return {"path": np.loadtxt(file) * (1 + rng.random()), "zero": 0.0}


@pytest.fixture
def files(tmp_path):
    names = [str(tmp_path / f"{number}.txt") for number in range(30)]
    for name in names:
        np.savetxt(name, [0, 1e-20])
    return names


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ([0, 1.001e-20], r"17.txt'}, trial 0 gave path\[1\] = "),
        ([0, np.nan], "and now nan"),
        ([0, 1e-20, 3], r"the shape \(2,\), and now \(3,\)"),
        (["word"], "now fail with ValueError"),
    ],
)
def test_a_changed_data_file_of_one_cell_is_refused(store, files, keep, numbers, message):
    sweep(from_file, {"file": files}, 10, store=store, keep_samples=keep)
    np.savetxt(files[17], numbers, "%s")
    with pytest.raises(ValueError, match=message):
        sweep(from_file, {"file": files}, 20, store=store, keep_samples=keep)


def test_a_change_is_seen_even_if_the_grid_shares_no_cell_with_the_store(store, files):
    sweep(from_file, {"file": files[:2]}, 10, store=store)
    assert len(sweep(from_file, {"file": files[2:4]}, 10, store=store).cells) == 2
    np.savetxt(files[0], [5, 6])
    with pytest.raises(ValueError, match="does not repeat"):
        sweep(from_file, {"file": files[4:]}, 10, store=store)


def test_the_last_digits_may_change(store, files):
    sweep(from_file, {"file": files[0]}, 10, store=store)
    np.savetxt(files[0], [1e-29, 1.00000001e-20])
    assert sweep(from_file, {"file": files[0]}, 20, store=store).estimate("zero").trials == 20


def test_a_passing_failure_in_the_replay_refuses_nothing(store, tmp_path):
    def trial(rng):
        if os.path.exists(tmp_path / "trouble"):
            os.remove(tmp_path / "trouble")
            raise MemoryError
        return rng.random()

    sweep(trial, {}, 10, store=store)
    (tmp_path / "trouble").touch()
    assert sweep(trial, {}, 20, store=store).estimate().trials == 20


def test_a_timing_resumes_by_the_version_that_the_refusal_names(store):
    def timing(rng):
        return time.perf_counter_ns() % 10**6

    sweep(timing, {}, 10, store=store)
    with pytest.raises(ValueError, match="such as a time") as refusal:
        sweep(timing, {}, 20, store=store)
    version = str(refusal.value).split("version='")[1].split("'")[0]
    assert sweep(timing, {}, 20, store=store, version=version).estimate().trials == 20


def test_another_distribution_is_another_cell(store):
    for mean in (0, 100):
        grid = {"law": [stats.norm(mean)]}
        table = sweep(lambda rng, law: law.rvs(random_state=rng), grid, 20, store=store)
        assert abs(table.estimate().mean - mean) < 1


@pytest.mark.parametrize("seed", range(5))
def test_a_change_that_alters_few_values_of_a_rate_is_seen(store, monkeypatch, seed):
    def rejects(rng):
        return abs(rng.standard_normal()) > float(os.environ["CRITICAL"])

    monkeypatch.setenv("CRITICAL", "1.96")
    sweep(rejects, {}, 2000, store=store, seed=seed)
    monkeypatch.setenv("CRITICAL", "1.645")
    with pytest.raises(ValueError, match="gave value = 0, and now 1"):
        sweep(rejects, {}, 4000, store=store, seed=seed)


def test_a_variable_named_like_an_attribute_is_no_edit():
    source = "def trial(rng): return rng.random(3).mean()"
    assert digest(source) == digest(f"{source}\nmean = 5")
