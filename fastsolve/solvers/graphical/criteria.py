"""Scores by which to choose the penalty. Lower is better."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsolve.arrays import Floats, StopFlag
from fastsolve.parallel import parallel_map
from fastsolve.solvers.cross_validation import Fold
from fastsolve.solvers.graphical.driver import solve_path
from fastsolve.solvers.graphical.inputs import Settings


class Moments(NamedTuple):
    """The mean and covariance of some rows."""

    mean: Floats
    units: Floats  # of each variable, in which the penalty applies
    covariance: Floats  # in those units


class Scores(NamedTuple):
    """Arrays with a row for each fold, and a column for each penalty."""

    values: Floats
    converged: NDArray[np.bool_]


def moments_of(rows: Floats, standardize: bool, whole: Moments | None = None) -> Moments:
    """Summarise `rows`. A column that is constant in them borrows its variance from `whole`."""
    # Measured from the first row, a constant column is exactly zero, and large means do not cancel.
    centred = rows - rows[0]
    shift = centred.mean(axis=0)
    centred -= shift
    covariance = centred.T @ centred / len(rows)
    if whole is not None:
        constant = np.flatnonzero(covariance.diagonal() == 0)
        covariance[constant, constant] = (whole.covariance.diagonal() * whole.units**2)[constant]
    units = np.sqrt(covariance.diagonal()) if standardize else np.ones(len(covariance))
    covariance /= np.outer(units, units)
    return Moments(mean=rows[0] + shift, units=units, covariance=covariance)


def held_out_losses(
    alphas: Floats,
    *,
    rows: Floats,
    folds: list[Fold],
    whole: Moments,
    standardize: bool,
    settings: Settings,
) -> Scores:
    """Each fold's mean negative log-likelihood of its test rows, at descending penalties."""

    def score_fold(fold: Fold, stop: StopFlag) -> tuple[list[float], list[bool]]:
        training = moments_of(_training_rows(rows, fold), standardize, whole)
        test_rows = (rows[fold.test] - training.mean) / training.units
        scatter = test_rows.T @ test_rows / len(test_rows)
        constant = len(scatter) * math.log(2 * math.pi) + 2 * np.log(training.units).sum()
        losses = []
        converged = []
        for graph, log_det, _ in solve_path(training.covariance, alphas, settings, outer_stop=stop):
            losses.append((np.vdot(scatter, graph.precision) - log_det + constant) / 2)
            converged.append(graph.converged)
        return losses, converged

    by_fold = parallel_map(score_fold, folds, settings.workers, brief=False)
    losses, converged = zip(*by_fold, strict=True)
    return Scores(values=np.array(losses), converged=np.array(converged))


def _training_rows(rows: Floats, fold: Fold) -> Floats:
    return np.delete(rows, fold.test, axis=0) if fold.train is None else rows[fold.train]


def extended_bics(
    alphas: Floats, *, n: int, whole: Moments, gamma: float, settings: Settings
) -> Scores:
    """The extended BIC (Foygel and Drton, 2010) of the fit to all n rows, as a single fold."""
    p = len(whole.units)
    units_term = 2 * np.log(whole.units).sum()
    cost_per_edge = math.log(n) + 4 * gamma * math.log(p)
    bics = []
    converged = []
    for graph, log_det, _ in solve_path(whole.covariance, alphas, settings):
        mean_deviance = np.vdot(whole.covariance, graph.precision) - log_det + units_term
        n_edges = (np.count_nonzero(graph.precision) - p) / 2
        bics.append(n * mean_deviance + n_edges * cost_per_edge)
        converged.append(graph.converged)
    return Scores(values=np.array([bics]), converged=np.array([converged]))
