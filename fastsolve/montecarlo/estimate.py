"""A Monte Carlo estimate with its error bars."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.montecarlo import intervals
from fastsolve.montecarlo.intervals import Interval
from fastsolve.montecarlo.summary import Summary
from fastsolve.results import Result

Streams = frozenset[bytes]


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """What independent trials say of a number, or of each entry of an array.

    ``a - b`` estimates a difference, paired by trial if both used the same random numbers.
    ``f"{a:.3f}"`` gives the mean and its standard error, and ``a[i]`` one entry of an array.

    Attributes
    ----------
    mean, stderr
        The standard error is inf where the trials cannot tell it.
    interval
        The lower and upper limits of a 95% confidence interval.
    trials
        How many trials gave a value.
    samples
        Entry i is the value of trial i, or NaN if it gave none. None if they were not kept.
    streams
        Identifies the random numbers behind it.
    """

    mean: Any
    stderr: Any
    interval: Interval
    trials: Any
    samples: Floats | None
    streams: Streams = frozenset()

    def __post_init__(self) -> None:
        for name in ("mean", "stderr", "trials"):
            object.__setattr__(self, name, _figure(getattr(self, name)))
        object.__setattr__(self, "interval", tuple(map(_figure, self.interval)))
        super().__post_init__()

    def __repr__(self) -> str:
        if np.ndim(self.mean):
            return f"Estimate(shape {self.mean.shape}, {self.trials.max()} trials, {self:.4g})"
        low, high = self.interval
        return (
            f"Estimate({self.mean:.6g} ± {self.stderr:.2g}, "
            f"95% interval {low:.6g} to {high:.6g}, {self.trials} trials)"
        )

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        if np.ndim(self.mean) == 0:
            return f"{self.mean:{spec}} ± {format(self.stderr, spec).strip(' +')}"
        places = np.arange(self.mean.size).reshape(self.mean.shape)
        shape = self.mean.shape
        entry = {"int": lambda place: format(self[np.unravel_index(place, shape)], spec)}
        return np.array2string(places, separator=", ", formatter=entry)  # type: ignore[arg-type]

    def __getitem__(self, index: Any) -> "Estimate":
        if np.ndim(self.mean) == 0:
            raise TypeError("this estimate is of one number, so it has no entries")
        index = index if isinstance(index, tuple) else (index,)
        low, high = self.interval
        samples = None if self.samples is None else self.samples[(slice(None), *index)]
        return Estimate(
            self.mean[index],
            self.stderr[index],
            (low[index], high[index]),
            self.trials[index],
            samples,
            self.streams,
        )

    def __sub__(self, other: Any) -> "Estimate":
        if isinstance(other, numbers.Real | np.ndarray):
            return _shifted(self, other)
        if not isinstance(other, Estimate):
            return NotImplemented
        if np.shape(self.mean) != np.shape(other.mean):
            raise ValueError(
                f"estimates of shapes {np.shape(self.mean)} and {np.shape(other.mean)} "
                "cannot be subtracted"
            )
        if self.streams & other.streams:
            return _paired_difference(self, other)
        return _independent_difference(self, other)

    def quantile(self, q: float) -> "Estimate":
        """The `q` quantile of the trials' values, with an interval that suits any distribution."""
        if checks.number(q, "q", high=1.0) in (0.0, 1.0):
            raise ValueError(f"q must be between 0 and 1, not {q}")
        samples = self.kept_samples("a quantile")
        value, stderr, low, high = np.apply_along_axis(intervals.quantile_figures, 0, samples, q)
        return Estimate(value, stderr, (low, high), self.trials, None, self.streams)

    def kept_samples(self, purpose: str) -> Floats:
        """`samples`, or an error that says what they were needed for."""
        if self.samples is None:
            raise ValueError(
                f"{purpose} needs each trial's value, which this estimate does not have: it is "
                "a quantile or an unpaired difference, or was run with keep_samples=False"
            )
        return self.samples


def _figure(value: Any) -> Any:
    """A Python number, or a read-only array."""
    array = np.asarray(value)
    if array.ndim == 0:
        return array.item()
    array.setflags(write=False)
    return array


def mean_estimate(summary: Summary, samples: Floats | None, streams: Streams) -> Estimate:
    """A mean with Student's interval, or with that of a rate where every trial gave 0 or 1."""
    trials, mean, stderr = summary.trials, summary.mean, summary.stderr
    margin = intervals.student_margin(stderr, trials - 1)
    interval = mean - margin, mean + margin
    if np.count_nonzero(summary.is_rate):
        is_rate = summary.is_rate & (trials > 0)
        interval = _either(is_rate, intervals.clopper_pearson(mean * is_rate, trials), interval)
    return Estimate(np.where(trials > 0, mean, np.nan), stderr, interval, trials, samples, streams)


def estimate_of(samples: Floats, streams: Streams) -> Estimate:
    return mean_estimate(Summary.of_metric(samples), samples, streams)


def probability_estimate(
    summary: Summary, draws: int | None, samples: Floats | None, streams: Streams
) -> Estimate:
    """Estimate a probability from trials that are exact, or are each a rate over `draws` events."""
    trials, mean, stderr = summary.trials, float(summary.mean), float(summary.stderr)
    margin = intervals.student_margin(stderr, trials - 1)
    if draws is None and mean > 0:
        interval = max(mean - margin, 0.0), min(mean + margin, 1.0)
        return Estimate(mean, stderr, interval, trials, samples, streams)

    # Events within a trial share its luck, so count only as many as the trials' spread supports.
    effective = float(trials * (draws or 1))
    if draws is not None and trials == 1:
        stderr = math.sqrt(mean * (1 - mean) / draws)
    elif 0 < margin < math.inf:
        effective = min(effective, mean * (1 - mean) * (intervals.NORMAL_POINT / margin) ** 2)
    interval = intervals.clopper_pearson(mean, effective)
    return Estimate(mean, stderr, interval, trials, samples, streams)


def _either(condition: Any, first: Interval, second: Interval) -> Interval:
    return np.where(condition, first[0], second[0]), np.where(condition, first[1], second[1])


def _shifted(estimate: Estimate, by: Any) -> Estimate:
    by = np.broadcast_to(by, np.shape(estimate.mean))
    low, high = estimate.interval
    samples = None if estimate.samples is None else estimate.samples - by
    return Estimate(
        estimate.mean - by,
        estimate.stderr,
        (low - by, high - by),
        estimate.trials,
        samples,
        estimate.streams,
    )


def _paired_difference(a: Estimate, b: Estimate) -> Estimate:
    """The mean difference over the trials in which both gave a value."""
    purpose = "a difference between estimates that share their random numbers"
    first, second = a.kept_samples(purpose), b.kept_samples(purpose)
    shared = min(len(first), len(second))
    differences = first[:shared] - second[:shared]
    summary = Summary.of_metric(differences)._replace(is_rate=False)
    found = mean_estimate(summary, differences, a.streams)

    are_rates = Summary.of_metric(first).is_rate & Summary.of_metric(second).is_rate
    pairs = np.maximum(summary.trials, 1)
    gains, losses = (differences > 0).sum(axis=0) / pairs, (differences < 0).sum(axis=0) / pairs
    of_rates = intervals.of_paired_rates(gains, losses, summary.trials)
    interval = _either(are_rates, of_rates, found.interval)
    return Estimate(found.mean, found.stderr, interval, found.trials, differences, a.streams)


def _has_student_interval(estimate: Estimate) -> Any:
    margin = intervals.student_margin(estimate.stderr, estimate.trials - 1)
    rounding = 4 * np.spacing(np.abs(estimate.mean))
    return np.isclose(estimate.interval[1] - estimate.mean, margin, rtol=1e-9, atol=rounding)


@np.errstate(invalid="ignore", divide="ignore")  # a spread may be 0 or infinite
def _independent_difference(a: Estimate, b: Estimate) -> Estimate:
    """Welch's interval for two means; for rates and quantiles, one built from their own."""
    mean, stderr = a.mean - b.mean, np.hypot(a.stderr, b.stderr)
    freedom = 1 / sum((one.stderr / stderr) ** 4 / np.maximum(one.trials - 1, 1) for one in (a, b))
    margin = intervals.student_margin(stderr, np.nan_to_num(freedom))
    interval = _either(
        _has_student_interval(a) & _has_student_interval(b),
        (mean - margin, mean + margin),
        intervals.of_difference(a.mean, a.interval, b.mean, b.interval),
    )
    trials = np.minimum(a.trials, b.trials)
    return Estimate(mean, stderr, interval, trials, None, a.streams | b.streams)
