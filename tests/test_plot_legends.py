"""A legend covers no axes and stays inside its figure."""

import io
import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import fastsolve as fs
from fastsolve import plot, studies

LONG = "a label that goes on for much longer than anyone would wish it to"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def sweep(kinds):
    grid = {"n": [1, 2], "kind": kinds, "side": ["left", "right"]}
    return fs.sweep(lambda rng, **cell: rng.random(), grid, 3, seed=0, workers=1)


def assert_clear(figure):
    figure.savefig(io.BytesIO(), format="raw")
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    assert legends
    for legend in legends:
        box = legend.get_window_extent()
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        for ax in figure.axes:
            assert not box.overlaps(ax.bbox) and min(ax.bbox.size) > 0.7 * figure.dpi
            assert not (ax.get_xlabel() and box.overlaps(ax.xaxis.label.get_window_extent()))


@pytest.mark.parametrize("place", ["new", "panels", None, "constrained", "tight"])
@pytest.mark.parametrize("kinds", [range(3), range(40), [f"{LONG} {i}" for i in range(20)]])
def test_curves(kinds, place):
    table = sweep(kinds)
    if place == "panels":
        ax = plot.curve(table, "n", panels="side")[0]
    else:
        ax = None if place == "new" else Figure(layout=place).subplots()
        ax = plot.curve(table, "n", side="left", ax=ax)
    assert_clear(ax.figure)


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_neighbours_on_a_users_figure_of_unchanged_size(layout):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60, 30)), rng.standard_normal(60)
    figure = Figure((10, 7), layout=layout)
    first, second, third, fourth = figure.subplots(2, 2).flat
    plot.curve(sweep(range(10)), "n", ax=first)
    plot.path(fs.lasso_path(X, y, 10), labelled=25, ax=second)
    plot.cv_curve(fs.lasso_cv(X, y, 10), ax=third)
    plot.curve(sweep([LONG]), "n", ax=fourth)
    assert_clear(figure)
    assert figure.get_size_inches().tolist() == [10, 7]


def test_the_room_outlasts_changes_to_the_figure_and_goes_with_the_legend():
    ax = plot.curve(sweep(range(6)), "n", ax=Figure().subplots())
    ax.figure.subplots_adjust(right=0.99, bottom=0.1)
    twin = ax.twinx()
    assert_clear(pickle.loads(pickle.dumps(ax.figure)))
    ax.figure.tight_layout()
    assert_clear(ax.figure)
    assert twin.bbox.bounds == ax.bbox.bounds
    ax.get_legend().remove()
    ax.figure.draw_without_rendering()
    assert ax.get_position().bounds == ax.get_position(original=True).bounds


def test_a_small_figure_grows_as_a_last_resort():
    ax = plot.curve(sweep(range(15)), "n", ax=Figure((2.5, 2)).subplots())
    assert_clear(ax.figure)


@pytest.mark.parametrize("name", ["neyman-pearson", "estimator-risk"])
def test_studies(name):
    assert_clear(studies.run(name, trials=200, workers=1).figure())


def test_where_room_is_short_the_axes_are_named_once():
    ax = plot.curve(
        sweep([f"$method^$ number {i}" for i in range(10)]), "n", ax=Figure().subplots()
    )
    assert_clear(ax.figure)
    assert ax.get_legend().get_title().get_text() == "kind, side"
    assert ax.get_legend().get_texts()[1].get_text() == "$method^$ number 0, right"
