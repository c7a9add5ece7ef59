import re

import matplotlib
import pytest
from matplotlib import pyplot

import fastsolve as fs
from tests.helpers import ROOT

PAGES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run_and_print_no_failure(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    exec(PAGES[page], {})
    pyplot.close("all")
    printed = capsys.readouterr().out
    assert printed and "converged=False" not in printed and "nan" not in printed


def test_the_reference_names_everything_public():
    words = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text(encoding="utf-8")))
    formulas = [
        name
        for name, value in vars(fs.theory).items()
        if getattr(value, "__module__", "") == "fastsolve.theory"
    ]
    assert {name for name in [*fs.__all__, *fs.plot.__all__, *formulas] if name[0] != "_"} <= words


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
