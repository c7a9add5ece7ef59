"""What a sweep's figures draw, against the table."""

import numpy as np
import pytest
from matplotlib import colors, pyplot
from matplotlib.collections import LineCollection
from numpy.testing import assert_allclose, assert_array_equal

import fastsolve as fs
from fastsolve import plot

GRID = {"n": [200, 25, 50, 100], "noise": [0.1, 0.1 + 0.2, 1, 2, 4], "method": list("dcba")}
SIZES = sorted(GRID["n"])
ALPHAS = np.geomspace(1, 0.01, 40)


def trial(rng, n, noise, method):
    error = noise * ord(method) / n + rng.random()
    return {
        "a": error,
        "b": error + rng.standard_normal(),
        "path": error * ALPHAS + rng.random(40),
        "alphas": noise * ALPHAS,
        "matrix": rng.random((2, 3)),
    }


def uniform(grid):
    return fs.sweep(lambda rng, **cell: rng.random(), grid, 4, seed=0, workers=1)


@pytest.fixture(scope="module")
def table():
    return fs.sweep(trial, GRID, 5, seed=0, workers=1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def look(line):
    return colors.to_hex(line.get_color()), line.get_marker(), line.get_linestyle()


def texts(items):
    return [item.get_text() for item in items]


def test_each_panel_draws_its_cells_in_the_same_styles(table):
    axes = plot.curve(table, "n", "a", panels="noise")
    assert axes.shape == (5,) and len(axes[0].figure.axes) == 5
    assert [ax.get_title() for ax in axes[:2]] == ["noise = 0.1", "noise = 0.3"]
    [legend] = axes[0].figure.legends
    assert texts(legend.get_texts()) == [f"method = {method}" for method in "dcba"]
    for ax, noise in zip(axes, GRID["noise"], strict=True):
        assert ax.get_legend() is None and ax.get_ylim() == axes[0].get_ylim()
        assert list(map(look, ax.lines)) == list(map(look, legend.legend_handles))
        for line, band, method in zip(ax.lines, ax.collections, "dcba", strict=True):
            found = [table.estimate("a", n=n, noise=noise, method=method) for n in SIZES]
            assert_array_equal(line.get_xydata().T, [SIZES, [one.mean for one in found]])
            assert set(band.get_paths()[0].vertices[:, 1]) == {
                limit for one in found for limit in one.interval
            }


def test_two_panel_axes_are_rows_and_columns_and_lists_choose_values(table):
    chosen = {"method": ["a", "c"], "noise": [4, 1, 2], "n": [50, 100]}
    axes = plot.curve(table, "n", "a", panels=("method", "noise"), **chosen)
    assert axes.shape == (2, 3) and not axes[0, 0].figure.legends
    assert texts(axes[1, 2].texts) == ["method = c"] and axes[0, 2].get_title() == "noise = 4"
    means = [table.estimate("a", n=n, noise=4, method="c").mean for n in (50, 100)]
    assert_array_equal(axes[1, 2].lines[0].get_xydata().T, [[50, 100], means])


def test_missing_cells_break_neither_lines_nor_styles():
    cells = [
        {"n": n, "kind": kind, "side": side}
        for side in "lr"
        for kind in "xy"
        for n in (1, 2, 3)
        if (kind, side) != ("x", "r") and (n, kind) != (2, "y")
    ]
    left, right = plot.curve(uniform(cells), "n", panels="side")
    assert look(right.lines[0]) == look(left.lines[1]) != look(left.lines[0])
    assert right.lines[0].get_xdata().tolist() == [1, 3]


def test_a_number_that_moves_with_x_makes_no_lines_but_a_category_does():
    ax = plot.curve(uniform([{"n": n, "p": n * k, "k": k} for n in (1, 3) for k in (2, 5)]), "n")
    assert texts(ax.get_legend().get_texts()) == ["k = 2", "k = 5"]
    assert ax.get_xlabel() == "n (with p)"
    ax = plot.curve(uniform([{"n": 1, "kind": "x"}, {"n": 2, "kind": "y"}, {"n": 3}]), "n")
    assert texts(ax.get_legend().get_texts()) == ["kind = x", "kind = y", "no kind"]
    assert sum(isinstance(bar, LineCollection) for bar in ax.collections) == 3


@pytest.mark.parametrize(
    ("arguments", "positions"),
    [
        ((None, "path"), range(40)),
        (("path",), range(40)),
        ((ALPHAS, "path"), ALPHAS),
        (("alphas", "path"), 2 * ALPHAS),
    ],
)
def test_an_array_metric_is_a_curve_with_few_markers(table, arguments, positions):
    ax = plot.curve(table, *arguments, n=50, noise=2)
    for line, method in zip(ax.lines, "dcba", strict=True):
        assert_allclose(line.get_xdata(), positions)
        assert_array_equal(
            line.get_ydata(), table.estimate("path", n=50, noise=2, method=method).mean
        )
        assert 3 <= len(line.get_markevery()) <= 8


def test_several_metrics_and_functions_of_a_cell(table):
    def gain(**cell):
        return table.estimate("a", **cell) - table.estimate("b", **cell)

    fixed = {"noise": 1, "method": "a"}
    ax = plot.curve(table, "n", ["b", gain, lambda **cell: None], **fixed)
    assert texts(ax.get_legend().get_texts()) == ["b", "gain"]
    assert ax.lines[1].get_ydata().tolist() == [gain(n=n, **fixed).mean for n in SIZES]
    assert plot.curve(table, "n", {"$a^ - b$": gain}, **fixed).get_ylabel() == "$a^ - b$"
    image = plot.heat_map(table, "n", "method", gain, noise=1).images[0]
    assert image.get_array()[3, 0] == gain(n=25, **fixed).mean and image.norm(0) == 0.5


def test_of_two_axes_one_has_the_colour_and_the_other_the_marker_and_dash(table):
    looks = np.reshape([look(line) for line in plot.curve(table, "n", "a").lines], (5, 4, 3))
    assert (looks[:, :1, 0] == looks[..., 0]).all() and len(set(looks[:, 0, 0])) == 5
    assert (looks[:1, :, 1:] == looks[..., 1:]).all()
    assert len(set(looks[0, :, 1])) == len(set(looks[0, :, 2])) == 4


@pytest.mark.parametrize("kinds", [range(20), list("abcdefghijklmnopqrst")])
def test_twenty_lines_differ_even_in_grey(kinds):
    ax = plot.curve(uniform({"n": [1, 2], "kind": kinds}), "n")
    assert len(set(map(look, ax.lines))) == 20
    assert len({(one.get_marker(), one.get_markerfacecolor() == "white") for one in ax.lines}) == 20
    assert all(band.get_alpha() < 0.1 for band in ax.collections)


def test_a_second_curve_on_the_same_axes_has_another_style(table):
    ax = plot.curve(table, "n", "a", noise=1, method="a")
    plot.curve(table, "n", "b", noise=1, method="a", ax=ax)
    assert len(set(map(look, ax.lines))) == 2


@pytest.mark.parametrize(
    ("kinds", "names"),
    [
        (["$a^$", "_b"], ["$a^$", "_b"]),
        ([True, False], ["True", "False"]),
        ([np.mean, np.median], ["mean", "median"]),
        ([np.inf, 3], ["3", "inf"]),
    ],
)
def test_categories_are_dodged_points_with_error_bars(kinds, names):
    table = uniform({"kind": kinds, "n": [1, 2]})
    ax = plot.curve(table, "kind")
    ax.figure.draw_without_rendering()
    assert texts(ax.get_xticklabels()) == names
    assert [line.get_linestyle() for line in ax.lines] == ["None", "None"]
    assert -0.5 < ax.lines[0].get_xdata()[0] < ax.lines[1].get_xdata()[0] < 0.5
    bars = {tuple(bar[:, 1]) for bar in ax.collections[1].get_segments()}
    assert bars == {table.estimate(kind=kind, n=2).interval for kind in kinds}


@pytest.mark.parametrize("kinds", [[lambda: 1, lambda: 2], [1.00001, 1.00002], [1, "1"]])
def test_labels_are_long_enough_to_tell_values_apart(kinds):
    ax = plot.curve(uniform({"n": [1, 2], "kind": kinds}), "n")
    assert len(set(texts(ax.get_legend().get_texts()))) == 2


def test_a_geometric_grid_has_a_log_axis_that_can_be_undone(table):
    ax = plot.curve(table, "n", "a", noise=1)
    assert ax.get_xscale() == "log" and texts(ax.get_xticklabels()) == ["25", "50", "100", "200"]
    ax.set_xscale("linear")
    assert np.ptp(np.diff(ax.get_xticks())) == 0
    assert plot.curve(uniform({"n": range(1, 30)}), "n").get_xscale() == "linear"


def test_heat_map_panels_share_one_scale_and_leave_missing_cells_out(table):
    axes = plot.heat_map(table, "n", "method", "a", panels="noise", noise=[1, 4])
    assert len(axes[0].figure.axes) == 3 and axes[0].images[0].norm is axes[1].images[0].norm
    mean = table.estimate("a", n=50, method="b", noise=4).mean
    assert axes[1].images[0].get_array()[2, 1] == mean
    corner = uniform([{"n": 1, "k": 1}, {"n": 2, "k": 1}, {"n": 2, "k": 2}])
    assert plot.heat_map(corner, "n", "k").images[0].get_array().count() == 3


@pytest.mark.parametrize(
    ("draw", "arguments", "options", "message"),
    [
        (plot.curve, ("n", "path"), {}, "is an array"),
        (plot.curve, (None, "matrix"), {}, "one dimension"),
        (plot.curve, (None, "a"), {}, "x must name an axis"),
        (plot.curve, ([1, 2], "path"), {}, "2 positions"),
        (plot.curve, ("m", "a"), {}, "no axis 'm'"),
        (plot.curve, ("n", []), {}, "metric is empty"),
        (plot.curve, ("n", lambda **cell: 1.0), {}, "must return an Estimate"),
        (plot.curve, ("n", "a"), {"n": [7]}, "no cell has n=7"),
        (plot.curve, ("n", "a"), {"panels": "n"}, "uses already"),
        (plot.curve, ("n", "a"), {"panels": "m"}, "no axis 'm'"),
        (plot.curve, ("n", "a"), {"panels": list(GRID)}, "one axis, or two"),
        (plot.curve, ("n", "a"), {"panels": "noise", "ax": object()}, "not both"),
        (plot.heat_map, ("n", "noise", "a"), {}, "give a value for method"),
        (plot.heat_map, ("n", "noise", "path"), {"method": "a"}, "is an array"),
        (plot.heat_map, ("n", "noise", ["a", "b"]), {}, "one metric"),
    ],
)
def test_a_refusal_says_why_and_leaves_no_figure(table, draw, arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw(table, *arguments, **options)
    assert not pyplot.get_fignums()
