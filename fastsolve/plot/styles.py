"""Colours, markers and dashes that tell lines apart, in grey and to the colour-blind too."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastsolve.extras import require

Style = dict[str, Any]

# Okabe and Ito's palette, without the yellow that is lost on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
# Paul Tol's muted palette and black, for more categories than that.
_MORE_COLOURS = (
    *("#332288", "#cc6677", "#117733", "#88ccee", "#882255"),
    *("#999933", "#44aa99", "#aa4499", "#ddcc77", "#000000"),
)
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "p")
# Their number and that of the markers have no common factor, so the pairs repeat late.
DASHES = (
    "-",
    "--",
    ":",
    "-.",
    (0, (8, 2)),
    (0, (5, 1.5, 1, 1.5, 1, 1.5)),
    (0, (2.5, 3)),
    (0, (8, 1.5, 2.5, 1.5)),
    (0, (1, 3)),
)


def _palette(count: int, is_ordered: bool) -> Sequence[Any]:
    if count <= len(COLOURS):
        return COLOURS
    if not is_ordered:
        return _MORE_COLOURS
    shades = require("matplotlib", "plot").colormaps["viridis"](np.linspace(0, 0.88, count))
    return [tuple(shade) for shade in shades]


def _style(colour: Any, shape: int) -> Style:
    lap, marker = divmod(shape, len(_MARKERS))
    return {
        "color": colour,
        "marker": _MARKERS[marker],
        "markerfacecolor": "white" if lap % 2 else colour,
        "linestyle": DASHES[shape % len(DASHES)],
    }


def line_styles(
    lines: Sequence[tuple[int, ...]], are_ordered: Sequence[bool], skip: int = 0
) -> list[Style]:
    """A style for each line, given its place along each of the factors that tell lines apart.

    The factor with most values sets the colour, and the others the marker and dash. A lone factor
    sets all three. The first `skip` colours are taken, by lines that were drawn before.
    """
    levels = [sorted(set(column)) for column in zip(*lines, strict=True)]
    if not levels:
        return []
    sizes = [len(level) for level in levels]
    # A factor with more values than there are colours is better told by marker and dash.
    ranks = [(1 < size <= len(_MORE_COLOURS), size) for size in sizes]
    coloured = ranks.index(max(ranks))
    palette = _palette(sizes[coloured], are_ordered[coloured])
    rests = [line[:coloured] + line[coloured + 1 :] for line in lines]
    shapes = {rest: shape for shape, rest in enumerate(sorted(set(rests)))}

    styles = []
    for line, rest in zip(lines, rests, strict=True):
        place = skip + levels[coloured].index(line[coloured])
        lap, colour = divmod(place, len(palette))
        if len(shapes) > 1:
            shape = shapes[rest] + lap * len(shapes)
        else:
            # The colours and the markers would otherwise repeat together.
            shape = place if len(palette) != len(_MARKERS) else _staggered(place)
        styles.append(_style(palette[colour], shape))
    return styles


def _staggered(place: int) -> int:
    lap, marker = divmod(place, len(_MARKERS))
    return lap * len(_MARKERS) + (marker + lap) % len(_MARKERS)


def band_opacity(lines: int) -> float:
    """Lighter for more lines, so that overlapping bands do not hide them."""
    return float(np.clip(0.8 / max(lines, 1), 0.06, 0.2))
