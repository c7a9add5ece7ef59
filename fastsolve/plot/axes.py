"""What all figures share."""

from typing import Any

from fastsolve.extras import require

POSITIVE, NEGATIVE = "#2166ac", "#b2182b"
AS_TEXT = {"parse_math": False, "usetex": False}  # a "$" in a user's label is a dollar sign


def new_axes(ax: Any, size: tuple[float, float]) -> Any:
    return (
        ax or require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
    )
