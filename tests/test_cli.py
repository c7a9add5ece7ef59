import re
import sys
import time

import numpy as np
import pytest

import fastsolve as fs
from fastsolve.cli import main
from tests.test_store import launch, stored_trials


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_main_job_prints_the_known_values_and_saves_a_figure(capsys, tmp_path):
    assert main(["run", "lda"]) == 0
    rows = [
        re.sub(r"\(.*?\)", "", line).split() for line in capsys.readouterr().out.splitlines()[2:13]
    ]
    assert [float(x) for x in rows[0]] == pytest.approx(
        [1, 0.30854, 0.36184, 0.36186, 0.37973, 0.37973, 0.31018], abs=3e-4
    )
    assert [float(x) for x in rows[-1]] == pytest.approx(
        [2, 0.15866, 0.18555, 0.18559, 0.21929, 0.21931, 0.15925], abs=3e-4
    )
    assert (tmp_path / "lda.png").read_bytes().startswith(b"\x89PNG")


def test_listed_parameters_can_be_set(capsys):
    main(["list"])
    listed = re.findall(r"^ +(\S+=\S+)$", capsys.readouterr().out.split("neyman")[0], re.MULTILINE)
    assert (
        main(
            [
                "run",
                "lda",
                "--set",
                *listed,
                "--set",
                "d=2000",
                "--set",
                "shrinkage=0.5",
                "gamma=3",
                "trials=10",
            ]
        )
        == 0
    )
    output = capsys.readouterr().out
    assert "d = 2000" in output and "pooled limit" not in output and len(listed) == 9


@pytest.mark.parametrize(
    ("setting", "message"),
    [("size=3", "gamma, d"), ("d", "name=value"), ("d=ten", "d must"), ("d=5000", "shrinkage")],
)
def test_bad_settings_get_one_line(setting, message, capsys):
    assert main(["run", "lda", "--set", setting]) == 2
    assert message in capsys.readouterr().err


def test_without_matplotlib_the_table_is_still_printed(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["run", "lda"]) == 0
    output = capsys.readouterr()
    assert "0.30854" in output.out and 'pip install ".[plot]"' in output.err


def test_every_parameter_is_explained(capsys):
    assert main(["list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    settings = [place for place, line in enumerate(lines) if re.fullmatch(r"    \w+=\S+", line)]
    assert len(settings) > 50 and all(lines[place + 1].startswith(" " * 8) for place in settings)
    assert main(["run", "low-rank", "--help"]) == 0
    assert re.search(r"--store.*rank=3\s+its rank", capsys.readouterr().out, re.DOTALL)


STUDY = '''"""Means and medians."""
import numpy as np
from neighbour import SCALE

def trial(rng, n, centre):
    if n == 3 and rng.random() < 0.2:
        raise ValueError("too few")
    sample = SCALE * rng.standard_normal(n)
    return {"error": centre(sample) ** 2, "first": sample[:3]}

grid = {"n": [3, 9], "centre": [np.mean, np.median]}
trials = 40
options = {"common": ["centre"]}

if __name__ == "__main__":
    raise SystemExit("this part is for running it as a script")
'''


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "code").mkdir()
    (tmp_path / "code/neighbour.py").write_text("SCALE = 2")
    (tmp_path / "code/mine.py").write_text(STUDY)
    yield tmp_path / "code/mine.py"
    sys.modules.pop("neighbour", None)


@pytest.mark.filterwarnings("ignore::fastsolve.TrialWarning")
def test_a_users_file_runs_resumes_and_shows(study, tmp_path, capsys):
    command = ["run", str(study), "--store", "s.db", "--csv", "s.csv"]
    assert main([*command, "--set", "trials=10", "centre=mean", "n=9"]) == 0
    assert main([*command, "--workers", "1"]) == 0
    assert (tmp_path / "mine.png").read_bytes().startswith(b"\x89PNG")
    expected = fs.sweep(
        lambda rng, n, centre: centre(2 * rng.standard_normal(n)) ** 2,
        {"n": [9], "centre": [np.median]},
        40,
        seed=0,
        common="centre",
        workers=1,
    ).estimate()
    assert repr(expected.mean) in (tmp_path / "s.csv").read_text()
    capsys.readouterr()
    assert main(["show", "s.db"]) == 0
    shown = capsys.readouterr().out
    assert "160 of 160 trials" in shown and f"{expected.mean:.4g}" in shown
    assert re.search(r"Failures\n  \d+ in {'n': 3.*ValueError: too few", shown)
    assert main(["run", str(study), "-h"]) == 0
    assert re.search("Means and medians.*centre=mean,median", capsys.readouterr().out, re.DOTALL)


def test_a_file_may_list_its_cells_and_write_its_own_report_and_figure(study, capsys):
    more = """
grid = [{"n": 5, "centre": np.mean}, {"n": 7, "centre": np.median}]
def report(table): return [cell["n"] for cell in table.cells]
def draw(table, figure): figure.subplots().set_title("mine")
"""
    study.write_text(STUDY + more)
    outcome = fs.studies.run(study, n=7, workers=1)
    assert repr(outcome) == "[7]" and outcome.figure().axes[0].get_title() == "mine"


@pytest.mark.parametrize(
    ("edit", "flags", "message"),
    [
        (("trials = 40", ""), [], "lacks trials"),
        (("trials = 40", "trials = 1 / 0"), [], "line 12"),
        (("trials = 40", "trials = = 40"), [], "SyntaxError"),
        (('"common"', '"comon"'), [], "not comon"),
        (("", ""), ["--set", "m=3"], "n, centre, trials"),
        (("", ""), ["--csv", "code/mine.py"], "different files"),
    ],
)
def test_a_mistake_in_a_file_is_named(study, capsys, edit, flags, message):
    study.write_text(STUDY.replace(*edit))
    assert main(["run", str(study), *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_store_is_shown_while_it_is_written(store, capsys):
    with launch(store, trials=10**5) as process:
        try:
            while not stored_trials(store) and process.poll() is None:
                time.sleep(0.05)
            assert main(["show", str(store)]) == 0
        finally:
            process.kill()
    shown = capsys.readouterr().out
    assert "of 400,000 trials" in shown and "0 of 4 cells are finished" in shown
    assert main(["show", "nothing.db"]) == 2


def test_words_are_read_as_the_axis_needs_them(study, capsys):
    study.write_text(
        "trial = lambda rng, on, df: on + 1 / df\ngrid = {'on': True, 'df': 1}\ntrials = 2"
    )
    table = fs.studies.run(study, on="false", df="4,inf", workers=1).table
    assert table.to_frame()["mean"].tolist() == [0.25, 0]
    assert main(["run", "--set", "df=many", str(study)]) == 2
    assert "neither a number" in capsys.readouterr().err
