"""The graphical lasso with its penalty chosen from data."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks, tables
from fastsolve.linalg.rounding import CONSTANT
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.results import warn_unconverged
from fastsolve.solvers.cross_validation import Fold, Selection, best_index, make_folds, select
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.covariance import MATRICES, NO_MATRIX, variable
from fastsolve.solvers.graphical.driver import (
    Settings,
    alpha_max,
    check_settings,
    solve,
    solve_along,
)
from fastsolve.solvers.grids import check_grid, descending

_DEFAULT_EPS = 1e-2
_LEVEL = 1e-4  # a gain in a row's log-likelihood, for each variable, that counts as none
_SETBACK = 0.1  # a loss in it that later edges are unlikely to make up for
_SMALLEST_SHARE = 1e-8  # of the largest penalty, below which a default grid stops growing
_COLLINEAR_SHARE = 3e-2  # the same for collinear columns, of a penalty that is small for every pair


class _Sample(NamedTuple):
    """A mean, the units that the penalty applies in, and the covariance in those units."""

    mean: Floats
    units: Floats
    covariance: Floats


def _check_rows(X: Any, names: tuple[Any, ...] | None) -> Floats:
    rows = checks.matrix(checks.real_array(X, "X"), "X")
    n, p = rows.shape
    if n < 2:
        raise ValueError("X must have at least two rows")
    checks.require_finite(rows, "X", names)
    if n == p > 1 and np.allclose(rows, rows.T, rtol=1e-5, atol=0):
        raise ValueError(
            "X is square and symmetric, like a covariance, but must hold one observation in each "
            "row; use graphical_lasso or graphical_lasso_path for a covariance"
        )
    spreads = np.ptp(rows, axis=0)
    spreads[spreads <= CONSTANT * np.abs(rows[0])] = 0.0  # what varies only by rounding
    if not (usable := (spreads > 1e-120) & (spreads < 1e120)).all():
        j = int(np.argmin(usable))
        cause = (
            "is too extreme to square; rescale it" if spreads[j] else "has zero variance; drop it"
        )
        raise ValueError(f"column {variable(j, names)} of X {cause}")
    return np.asarray(rows)


def _sample(rows: Floats, standardize: bool, whole: _Sample | None = None) -> _Sample:
    """Summarise `rows`. A column that is constant in them borrows its variance from `whole`."""
    centred = rows - rows[0]
    shift = centred.mean(axis=0)
    centred -= shift
    covariance = centred.T @ centred / len(rows)
    if whole is not None:
        constant = np.flatnonzero(covariance.diagonal() == 0)
        covariance[constant, constant] = (whole.covariance.diagonal() * whole.units**2)[constant]
    units = np.sqrt(covariance.diagonal()) if standardize else np.ones(len(covariance))
    covariance /= np.outer(units, units)
    return _Sample(rows[0] + shift, units, covariance)


def _held_out_losses(
    rows: Floats,
    fold: Fold,
    whole: _Sample,
    alphas: Floats,
    standardize: bool,
    settings: Settings,
    stop: StopFlag,
) -> list[tuple[float, bool]]:
    """The test rows' mean negative log-likelihood at each penalty, and whether it converged."""
    training = _sample(
        np.delete(rows, fold.test, axis=0) if fold.train is None else rows[fold.train],
        standardize,
        whole,
    )
    test = (rows[fold.test] - training.mean) / training.units
    scatter = test.T @ test / len(test)
    constant = len(scatter) * math.log(2 * math.pi) + 2 * np.log(training.units).sum()
    return [
        ((np.vdot(scatter, graph.precision) - log_det + constant) / 2, graph.converged)
        for graph, log_det in solve_along(training.covariance, alphas, settings, outer=stop)
    ]


def _extended_bics(
    n: int, whole: _Sample, alphas: Floats, gamma: float, settings: Settings
) -> list[tuple[float, bool]]:
    p, scores = len(whole.units), []
    for graph, log_det in solve_along(whole.covariance, alphas, settings):
        deviance = (
            np.vdot(whole.covariance, graph.precision) - log_det + 2 * np.log(whole.units).sum()
        )
        edges = (np.count_nonzero(graph.precision) - p) / 2
        scores.append(
            (n * deviance + edges * (math.log(n) + 4 * gamma * math.log(p)), graph.converged)
        )
    return scores


def _is_collinear(covariance: Floats, n: int) -> bool:
    """Whether the columns are more dependent than a lack of rows explains."""
    deviations = np.sqrt(covariance.diagonal())
    rank = np.linalg.matrix_rank(covariance / np.outer(deviations, deviations), hermitian=True)
    return bool(rank < min(n - 1, len(covariance)))


def _extended(
    alphas: Floats,
    outcomes: Floats,
    evaluate: Callable[[Floats], Floats],
    covariance: Floats,
    n: int,
    unit: float,
) -> tuple[Floats, Floats]:
    """Carry a descending grid on until the score turns, or levels off.

    `unit` is the change in the score when a row's log-likelihood changes by 1 for each variable.
    """
    ratio = min(max(alphas[1] / alphas[0], 0.3), 0.8)
    shares = ratio ** np.arange(1, 1 + math.ceil(math.log(0.3, ratio)))
    # In mixed units the score can rest, or rise a little, before the variables of small variance
    # gain their first edges.
    small_for_all = _DEFAULT_EPS * np.sqrt(np.sort(covariance.diagonal())[:2]).prod()
    while alphas[-1] * shares[-1] >= _SMALLEST_SHARE * alphas[0]:
        scores = outcomes[:, :, 0].mean(axis=0)
        gain = scores[:-1].min() - scores[-1]
        if gain <= unit * (_LEVEL if alphas[-1] <= small_for_all else -_SETBACK):
            break
        # Collinear columns raise the likelihood without limit, and the solves grow ever slower.
        if alphas[-1] < _COLLINEAR_SHARE * small_for_all and _is_collinear(covariance, n):
            break
        further = alphas[-1] * shares
        alphas = np.concatenate([alphas, further])
        outcomes = np.hstack([outcomes, evaluate(further)])
    return alphas, outcomes


def graphical_lasso_cv(
    X: Any,
    alphas: Any = 20,
    *,
    cv: Any = 5,
    criterion: str = "likelihood",
    gamma: float = 0.5,
    standardize: bool = True,
    seed: int | None = 0,
    workers: int | None = None,
    eps: float | None = None,
    penalize_diagonal: bool = False,
    tol: float = 1e-6,
    max_iter: int = 10_000,
) -> Selection[Graph]:
    """Choose the penalty of `graphical_lasso` from observations.

    Parameters
    ----------
    X : (n, p) array or DataFrame
        One observation in each row. Covariances divide by the number of rows.
    cv, seed, workers
        As in `lasso_cv`.
    criterion : {"likelihood", "ebic"}
        The held-out rows' mean negative log-likelihood, or the extended BIC of the fit to all rows,
        ``n·(tr(SΘ) − log det Θ) + edges·(ln n + 4·gamma·ln p)``, which uses no folds.
    gamma : float
        The extended BIC's extra charge for an edge; 0 gives the ordinary BIC.
    standardize : bool
        Penalise correlations, so that the graph does not depend on units. `alphas`, `objective` and
        `gap` are then the correlations'; the precision and covariance stay in the data's units.
    eps : float, optional
        With a count, the last penalty as a share of the first. By default the count ends at 0.01,
        and the grid grows from there until the score turns or levels off.

    The other parameters are those of `graphical_lasso_path`.

    Returns
    -------
    Selection

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((500, 4))
    >>> X[:, 1] += X[:, 0]
    >>> graphical_lasso_cv(X, criterion="ebic").best.edges[0][:2]
    (0, 1)
    """
    settings = check_settings(X, penalize_diagonal, tol, max_iter, workers)
    rows = _check_rows(X, settings.names)
    grid = check_grid(alphas, _DEFAULT_EPS if eps is None else eps)
    tables.require_same_rows(cv, "cv", X, "X")
    (n, p), gamma = rows.shape, checks.number(gamma, "gamma")
    checks.choice(criterion, "criterion", ("likelihood", "ebic"))
    folds = make_folds(cv, np.ones(n), seed) if criterion == "likelihood" else []
    at_once = max(1, min(settings.workers, len(folds)))
    checks.require_memory(
        at_once * (MATRICES + 5) * p * p, f"X, with {p} columns and {at_once} workers,"
    )

    with one_blas_thread():
        whole = _sample(rows, checks.flag(standardize, "standardize"))
        penalties = grid.resolve(lambda: alpha_max(whole.covariance))

        def evaluate(ordered: Floats) -> Floats:
            """A score and a flag for convergence, by fold and penalty."""

            def score(fold: Fold, stop: StopFlag) -> list[tuple[float, bool]]:
                return _held_out_losses(rows, fold, whole, ordered, standardize, settings, stop)

            if folds:
                return np.array(parallel_map(score, folds, settings.workers, brief=False))
            return np.array([_extended_bics(n, whole, ordered, gamma, settings)])

        ordered, places = descending(penalties)
        outcomes = evaluate(ordered)
        if grid.relative and eps is None and penalties.size > 1:
            unit = p * (1 if folds else 2 * n)  # the extended BIC is a deviance
            penalties, outcomes = _extended(ordered, outcomes, evaluate, whole.covariance, n, unit)
            places = np.arange(penalties.size)
        scores, converged = outcomes[:, places, 0], outcomes[..., 1]
        alpha = float(penalties[best_index(penalties, scores)])
        best, _ = solve(whole.covariance, alpha, (NO_MATRIX, NO_MATRIX), settings)
    units = np.outer(whole.units, whole.units)
    best = dataclasses.replace(
        best, precision=best.precision / units, covariance=best.covariance * units
    )
    warn_unconverged(
        "graphical_lasso_cv", int((converged == 0).sum()) + (not best.converged), scores.size + 1
    )
    return select(penalties, scores, best)
