import re

import matplotlib
import pytest
from matplotlib import pyplot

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
