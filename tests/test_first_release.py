"""What users made with version 0.1.0 keeps working."""

import pickle
import re
import subprocess

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from tests.helpers import ROOT

RELEASE = "0a639a6"
# Written by that commit; never write it again. Each result comes with an expression, and the
# value that the expression had then.
SAVED = pickle.loads((ROOT / "tests/results-0.1.0.pickle").read_bytes())


@pytest.mark.parametrize("name", SAVED["results"])
def test_a_pickled_result_loads_and_answers_as_it_did(name):
    result, expression, expected = SAVED["results"][name]
    for one in (result, pickle.loads(pickle.dumps(result))):
        found = eval(expression, {"it": one, "X": SAVED["X"], "M": SAVED["M"], "np": np})
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
        assert repr(one)


def released_examples(page):
    shown = subprocess.run(["git", "show", f"{RELEASE}:{page}"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("this checkout does not have the release in its history")
    return "\n".join(re.findall(r"```python\n(.*?)```", shown.stdout.decode(), re.DOTALL))


PAGES = (
    "backend",
    "basis-pursuit",
    "completion",
    "estimators",
    "graphical-lasso",
    "lasso",
    "lda",
    "proximal",
    "studies",
    "sweeps",
)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_its_documented_examples_run(page, tmp_path, monkeypatch, capsys):
    code = released_examples(page)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    exec(code, {})
    pyplot.close("all")
    printed = capsys.readouterr().out
    assert printed and "converged=False" not in printed and "nan" not in printed
