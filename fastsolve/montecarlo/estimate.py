"""A Monte Carlo mean with its error bars."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from fastsolve.arrays import Floats
from fastsolve.results import Result

_TAIL = 0.025


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """The mean of independent trials.

    Attributes
    ----------
    mean, stderr
        The standard error is inf where the trials cannot tell it.
    interval
        A 95% confidence interval for the mean.
    trials
        How many trials the mean is over.
    samples
        Their values in trial order, or None if they were not kept.
    """

    mean: float
    stderr: float
    interval: tuple[float, float]
    trials: int
    samples: Floats | None

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"Estimate({self.mean:.6g} ± {self.stderr:.2g}, "
            f"95% interval {low:.6g} to {high:.6g}, {self.trials} trials)"
        )


class Summary(NamedTuple):
    """Some trials' count, their mean, and the root of their summed squared deviations."""

    trials: int = 0
    mean: float = 0.0
    spread: float = 0.0

    @classmethod
    def of(cls, samples: Floats) -> "Summary":
        mean = float(samples.sum()) / samples.size
        deviations = samples - mean
        unit = float(np.abs(deviations).max()) or 1.0  # very small or large squares do not fit
        deviations /= unit
        return cls(
            samples.size, mean, unit * math.sqrt(np.square(deviations, out=deviations).sum())
        )

    def merged(self, other: "Summary") -> "Summary":
        trials, step = self.trials + other.trials, other.mean - self.mean
        between = step * math.sqrt(self.trials * other.trials / trials)
        mean = self.mean + step * (other.trials / trials)
        return Summary(trials, mean, math.hypot(self.spread, other.spread, between))

    @property
    def stderr(self) -> float:
        return (
            self.spread / math.sqrt(self.trials * (self.trials - 1))
            if self.trials > 1
            else math.inf
        )


def rate_interval(rate: float, draws: float) -> tuple[float, float]:
    """The Clopper–Pearson interval, which stays valid at rates of 0 and 1."""
    events, others = rate * draws, (1.0 - rate) * draws
    low = special.betaincinv(events, others + 1, _TAIL) if events > 0 else 0.0
    high = special.betaincinv(events + 1, others, 1 - _TAIL) if others > 0 else 1.0
    return float(low), float(high)


def _margin(summary: Summary) -> float:
    return float(special.stdtrit(max(summary.trials - 1, 1), 1 - _TAIL)) * summary.stderr


def mean_estimate(summary: Summary, is_rate: bool, samples: Floats | None) -> Estimate:
    """Student's interval, or that of a rate if every trial gave 0 or 1."""
    trials, mean, margin = summary.trials, summary.mean, _margin(summary)
    interval = rate_interval(mean, trials) if is_rate else (mean - margin, mean + margin)
    return Estimate(mean, summary.stderr, interval, trials, samples)


def probability_estimate(summary: Summary, draws: int | None, samples: Floats | None) -> Estimate:
    """Estimate a probability from trials that are exact, or are each a rate over `draws` events."""
    trials, mean, stderr = summary.trials, summary.mean, summary.stderr
    margin = _margin(summary)
    if draws is None and mean > 0:
        interval = max(mean - margin, 0.0), min(mean + margin, 1.0)
        return Estimate(mean, stderr, interval, trials, samples)

    # Events within a trial share its luck, so count only as many as the trials' spread supports.
    effective = float(trials * (draws or 1))
    if draws is not None and trials == 1:
        stderr = math.sqrt(mean * (1 - mean) / draws)
    elif 0 < margin < math.inf:
        effective = min(effective, mean * (1 - mean) * (special.ndtri(_TAIL) / margin) ** 2)
    return Estimate(mean, stderr, rate_interval(mean, effective), trials, samples)
