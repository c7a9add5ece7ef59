"""Room for a legend on a figure that has no layout engine."""

from typing import Any

from fastsolve.extras import require


class RoomForLegend:
    """An axes locator that leaves a strip of the axes' own place to their legend.

    Matplotlib asks it at each drawing, so the room outlasts resizing and `subplots_adjust`, and is
    given back if the legend goes. No other axes move. Lengths are in inches, and `depth` is that
    of the labels between the axes and a legend below them.
    """

    def __init__(self, ax: Any, right: float, bottom: float, depth: float) -> None:
        earlier = ax.get_axes_locator()
        self.earlier: Any = earlier.earlier if isinstance(earlier, RoomForLegend) else earlier
        self.ax = ax
        self.legend = ax.get_legend()
        self.right = right
        self.bottom = bottom
        self.depth = depth

    def get_subplotspec(self) -> Any:
        """`tight_layout` asks a locator for this."""
        return self.ax.get_subplotspec()

    def __call__(self, _ax: Any, renderer: Any) -> Any:
        ax = self.ax
        place = self.earlier(ax, renderer) if self.earlier else ax.get_position(original=True)
        self._share_with_twins()
        if ax.get_legend() is not self.legend or not self.legend.get_visible():
            return place
        width, height = ax.figure.bbox.size / ax.figure.dpi
        # If the labels already overhang the figure's edge, the legend must not follow them.
        overhang = max(self.depth / height - place.y0, 0)
        right = min(self.right / width, 0.9 * place.width)
        bottom = min(self.bottom / height + overhang, 0.9 * place.height)
        box = require("matplotlib.transforms", "plot").Bbox
        return box.from_extents(place.x0, place.y0 + bottom, place.x1 - right, place.y1)

    def _share_with_twins(self) -> None:
        """Axes from `twinx` or `twiny` must keep lying exactly over these."""
        place = self.ax.get_position(original=True).bounds
        for shared in (self.ax.get_shared_x_axes(), self.ax.get_shared_y_axes()):
            for other in shared.get_siblings(self.ax):
                is_twin = other.get_position(original=True).bounds == place
                if is_twin and other.figure is self.ax.figure and not other.get_axes_locator():
                    other.set_axes_locator(self)
