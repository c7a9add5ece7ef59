import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastsolve as fs
from bench.problems import graph_samples
from fastsolve import plot

NAMES = ["$\\nope$", "_hidden", "a$b$", "plain"]
FRAME = pd.DataFrame(graph_samples(200, 4, seed=0)[0], columns=NAMES)


def drawn(draw, *arguments, **options):
    ax = draw(*arguments, ax=Figure().subplots(), **options)
    ax.figure.savefig(io.BytesIO())
    return ax


def test_path_draws_each_coefficient_under_its_own_name():
    path = fs.lasso_path(FRAME, FRAME @ [4, 3, 2, 1], [0.1, 1, 0])
    ax = drawn(plot.path, path)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == NAMES
    assert_allclose(ax.lines[0].get_ydata(), path.coefs[[2, 0, 1], 0])
    assert not drawn(plot.path, fs.lasso_path(FRAME, np.ones(200))).lines


def test_cv_curve_marks_both_penalties():
    chosen = fs.lasso_cv(FRAME[NAMES[:3]], FRAME["plain"])
    _, best, sparser = drawn(plot.cv_curve, chosen).lines
    assert (best.get_xdata()[0], sparser.get_xdata()[0]) == (chosen.alpha, chosen.alpha_1se)


@pytest.mark.parametrize("alpha", [0.01, 9.0])
def test_graph_and_pattern_show_every_edge_and_name(alpha):
    graph = fs.graphical_lasso(FRAME.corr(), alpha)
    ax = drawn(plot.graph, graph, groups=NAMES)
    assert len(ax.collections[0].get_segments()) == len(graph.edges)
    assert [text.get_text() for text in ax.texts] == NAMES
    assert drawn(plot.precision, graph).images[0].get_array().count() == 2 * len(graph.edges)


@pytest.mark.parametrize(("alpha", "shown"), [(0.1, 50), (9.0, 0)])
def test_a_large_graph_keeps_its_strongest_edges(alpha, shown):
    graph = fs.graphical_lasso(np.corrcoef(graph_samples(200, 120, seed=0)[0].T), alpha)
    assert len(drawn(plot.graph, graph, max_edges=50).collections[0].get_segments()) == shown
    assert len(drawn(plot.precision, graph, groups=np.arange(120) % 3).get_xticks()) == 3
    with pytest.raises(ValueError, match="groups"):
        plot.graph(graph, groups=[1, 2])


def test_sweep_figures_show_the_means_and_keep_labels_as_text():
    table = fs.sweep(
        lambda rng, n, kind: n + rng.random(),
        {"n": [3, 1, 2], "kind": ["$a^$", "_b"]},
        9,
        workers=1,
    )
    ax = plot.curve(table, "n")
    assert ax.lines[0].get_ydata().tolist() == [
        table.estimate(n=n, kind="$a^$").mean for n in (1, 2, 3)
    ]
    heat = plot.heat_map(table, "n", "kind")
    assert heat.images[0].get_array()[1, 0] == table.estimate(n=1, kind="_b").mean
    for drawn in (ax, heat, plot.curve(table, "kind", n=2)):
        drawn.figure.draw_without_rendering()
