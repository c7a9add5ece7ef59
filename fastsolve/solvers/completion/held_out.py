"""Score paths of `soft_impute` on held-out entries, and find the penalties worth trying."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.parallel import NEVER_STOP, parallel_map
from fastsolve.solvers.completion.limits import Limits
from fastsolve.solvers.completion.observed import Observed
from fastsolve.solvers.completion.penalised import PathSolver
from fastsolve.solvers.completion.spectrum import Factors
from fastsolve.solvers.cross_validation import Fold
from fastsolve.solvers.grids import is_still_falling

# These were tuned on the benchmark workloads.
ROUGH_TOL = 1e-2
_ROUGH_SHARES = 0.6 ** np.arange(1, 19)  # of the largest penalty, which the rough search tries
_LEAST_GAIN = 1e-4  # in the score, for the rough search to go on
_LATEST_START = 0.3  # above this share, a level score may only mean that the rank is still 0
_OVERSHOOT = 0.8  # the grid ends at this multiple of the penalty where the rough search stopped
_GROWTH_RATIOS = 0.3, 0.8  # the range of the ratio between penalties that are added to a grid

_SMALLEST_SHARE = 1e-8  # of the largest penalty, below which a default grid stops growing


class Scores(NamedTuple):
    errors: Floats  # mean squared errors, by fold and penalty
    unconverged: int  # how many of those fits fell short


class Validator:
    """Fits a fold's training entries at one penalty after another, and scores the others."""

    def __init__(self, observed: Observed, fold: Fold, center: bool, limits: Limits) -> None:
        self.observed = observed
        self.fold = fold
        self.center = center
        self.limits = limits
        self.paused_at: tuple[float, Factors] | None = None

    def scores(self, alphas: Floats, stop: StopFlag) -> Iterator[tuple[float, bool]]:
        """Each mean squared error, and whether its fit converged. A later call resumes."""
        test = self.observed.subset(self.fold.test)
        is_training = self.fold.train_weights(np.ones(self.observed.values.size)) > 0
        # Only the factors are kept between calls, so that idle folds hold no copy of the data.
        solver = PathSolver(self.observed.subset(is_training), self.center, self.limits, stop)
        if self.paused_at:
            solver.last_alpha, solver.factorisation.X = self.paused_at
        for alpha in alphas:
            if stop[0]:
                return
            fit = solver.fit(alpha)
            errors = fit.predict(test.rows, test.columns) - test.values
            yield float(np.mean(errors**2)), fit.converged
        if not stop[0]:  # a call that was stopped may be repeated
            self.paused_at = solver.last_alpha, solver.factorisation.X


def score_folds(validators: list[Validator], alphas: Floats, threads: int) -> Scores:
    """`alphas` descend, from below any that these validators have scored."""

    def score(validator: Validator, stop: StopFlag) -> list[tuple[float, bool]]:
        return list(validator.scores(alphas, stop))

    folds = parallel_map(score, validators, threads, True)
    errors = np.array([[error for error, _ in fold] for fold in folds])
    return Scores(errors, sum(not converged for fold in folds for _, converged in fold))


def useful_share(observed: Observed, fold: Fold, top: float, center: bool, limits: Limits) -> float:
    """The share of the penalty `top` at which a rough path on one fold has stopped improving."""
    rough = Validator(observed, fold, center, limits._replace(tol=max(limits.tol, ROUGH_TOL)))
    scores = rough.scores(top * _ROUGH_SHARES, NEVER_STOP)
    last_error = math.inf
    for share, (error, _) in zip(_ROUGH_SHARES, scores, strict=True):
        if error > last_error * (1 - _LEAST_GAIN) and share < _LATEST_START:
            return float(_OVERSHOOT * share)
        last_error = error
    return float(_ROUGH_SHARES[-1])


def extend_grid(
    validators: list[Validator], alphas: Floats, scores: Scores, threads: int
) -> tuple[Floats, Scores]:
    """Add smaller penalties to a descending geometric grid, while the score still falls."""
    ratio = float(np.clip(alphas[1] / alphas[0], *_GROWTH_RATIOS))
    smallest = _SMALLEST_SHARE * alphas[0]
    while is_still_falling(alphas, scores.errors.mean(axis=0)) and ratio * alphas[-1] >= smallest:
        alphas = np.append(alphas, ratio * alphas[-1])
        added = score_folds(validators, alphas[-1:], threads)
        errors = np.hstack([scores.errors, added.errors])
        scores = Scores(errors, scores.unconverged + added.unconverged)
    return alphas, scores
