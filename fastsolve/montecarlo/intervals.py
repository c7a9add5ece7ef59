"""95% confidence intervals. Each function works entry by entry on arrays."""

from typing import Any

import numpy as np
from scipy import special

from fastsolve.arrays import Floats

Interval = tuple[Any, Any]

_TAIL = 0.025
NORMAL_POINT = float(special.ndtri(1 - _TAIL))  # 1.96


def student_margin(stderr: Any, freedom: Any) -> Any:
    return special.stdtrit(np.maximum(freedom, 1), 1 - _TAIL) * stderr


def clopper_pearson(rate: Any, draws: Any) -> Interval:
    """The interval of a rate, which stays valid at 0 and 1."""
    events, others = rate * draws, (1.0 - rate) * draws
    low = np.where(events > 0, special.betaincinv(events, others + 1, _TAIL), 0.0)
    high = np.where(others > 0, special.betaincinv(events + 1, others, 1 - _TAIL), 1.0)
    return low, high


def of_difference(
    first: Any, first_limits: Interval, second: Any, second_limits: Interval, correlation: Any = 0.0
) -> Interval:
    """The interval of ``first - second``, from intervals that need not be symmetric.

    This is the method of variance estimates recovery, of Zou and Donner (2008).
    """

    def margin(one: Any, other: Any) -> Any:
        return np.sqrt(one**2 + other**2 - 2 * correlation * np.nan_to_num(one * other))

    below = margin(first - first_limits[0], second_limits[1] - second)
    above = margin(first_limits[1] - first, second - second_limits[0])
    return first - second - below, first - second + above


def of_paired_rates(gains: Any, losses: Any, pairs: Any) -> Interval:
    """The interval of a difference of two rates, from the shares of pairs that differ each way.

    Student's interval would have no width when no pair differs.
    """
    unchanged = (1 - gains) * (1 - losses)
    correlation = -np.sqrt(gains * losses / np.where(unchanged > 0, unchanged, 1.0))
    return of_difference(
        gains, clopper_pearson(gains, pairs), losses, clopper_pearson(losses, pairs), correlation
    )


def quantile_figures(values: Floats, q: float) -> tuple[float, float, float, float]:
    """The quantile of a vector without its NaNs, its standard error, and its interval.

    The number of values below the true quantile is binomial, so two order statistics enclose it
    for any distribution. Where there are too few values, a limit is infinite.
    """
    values = np.sort(values[~np.isnan(values)])
    count = values.size
    if count == 0:
        return np.nan, np.inf, -np.inf, np.inf
    at_most = special.bdtr(np.arange(count + 1), count, q)  # P(at most k lie below)
    low_rank = int(np.searchsorted(at_most, _TAIL, "right"))
    high_rank = int(np.searchsorted(at_most, 1 - _TAIL)) + 1
    low = values[low_rank - 1] if low_rank > 0 else -np.inf
    high = values[high_rank - 1] if high_rank <= count else np.inf
    # The spacing of those two gives the slope of the quantile function (McKean and Schrader).
    slope = (high - low) * (count + 1) / (high_rank - low_rank)
    return float(np.quantile(values, q)), slope * np.sqrt(q * (1 - q) / count), low, high
