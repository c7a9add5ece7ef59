"""How well an estimator did in a simulation, with the Monte Carlo error of each measure.

The measures are those of Morris, White and Crowther (2019). Their error of the empirical standard
error assumes normal estimates; the one here does not, since a sparse estimator is far from normal.
"""

from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.montecarlo import intervals
from fastsolve.montecarlo.estimate import Estimate, Streams, estimate_of, mean_estimate
from fastsolve.montecarlo.summary import Summary
from fastsolve.results import text_table


class Performance(dict[str, Estimate]):
    """An `Estimate` of each measure, by key or as an attribute.

    Attributes
    ----------
    bias, empirical_se, rmse
        The estimates' mean error, standard deviation and root mean squared error.
    coverage, rejection
        How often the 95% normal interval holds the truth, and how often it excludes 0.
        They are None unless the trials' standard errors were given.
    """

    bias = property(lambda self: self["bias"])
    empirical_se = property(lambda self: self["empirical_se"])
    rmse = property(lambda self: self["rmse"])
    coverage = property(lambda self: self.get("coverage"))
    rejection = property(lambda self: self.get("rejection"))

    def __repr__(self) -> str:
        return text_table([[name, f"{estimate:.4g}"] for name, estimate in self.items()])


def measure(estimate: Estimate, truth: Any, stderr: Estimate | None) -> Performance:
    values, streams = estimate.kept_samples("performance"), estimate.streams
    truth = checks.real_array(truth, "truth")
    if truth.shape not in ((), values.shape[1:]) or not np.isfinite(truth).all():
        raise ValueError(f"truth must be a finite number, or an array of shape {values.shape[1:]}")
    errors = values - truth
    bias = mean_estimate(Summary.of_metric(errors)._replace(is_rate=False), errors, streams)
    bessel = np.sqrt(estimate.trials / np.maximum(estimate.trials - 1, 1))
    found = Performance(
        bias=bias,
        empirical_se=_root_mean_square(bessel * (values - estimate.mean), streams),
        rmse=_root_mean_square(errors, streams),
    )
    if stderr is None:
        return found

    margins = intervals.NORMAL_POINT * stderr.kept_samples("performance")
    if margins.shape != values.shape or (margins < 0).any():
        raise ValueError("stderr must name a metric of the same shape, with no negative value")
    missing = np.isnan(values + margins)
    found["coverage"] = estimate_of(np.where(missing, np.nan, np.abs(errors) <= margins), streams)
    found["rejection"] = estimate_of(np.where(missing, np.nan, np.abs(values) > margins), streams)
    return found


@np.errstate(over="ignore")  # the interval from two or three trials can be unbounded
def _root_mean_square(deviations: Floats, streams: Streams) -> Estimate:
    """By the delta method. The samples are the linearised values, so two such estimates pair."""
    largest = np.fmax.reduce(np.abs(deviations), axis=0)
    unit = np.where(largest > 0, largest, 1.0)  # very small or large squares do not fit
    squares = (deviations / unit) ** 2
    summary = Summary.of_metric(squares)
    mean_square = np.where(summary.mean > 0, summary.mean, 1.0)
    root = np.where(summary.trials > 0, unit * np.sqrt(summary.mean), np.nan)
    relative_error = summary.stderr / (2 * mean_square)
    # The estimate is skewed, and its logarithm much less so.
    factor = np.exp(intervals.student_margin(relative_error, summary.trials - 1))
    scale = np.where(root > 0, root, 1.0)
    interval = root / factor, np.where(factor > 1, scale * factor, root)
    linearised = root * (1 + squares / mean_square) / 2
    return Estimate(root, scale * relative_error, interval, summary.trials, linearised, streams)
