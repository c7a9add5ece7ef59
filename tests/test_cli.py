import re
import sys

import pytest

from fastsolve.cli import main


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
