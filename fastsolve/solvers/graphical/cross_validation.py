"""The graphical lasso with its penalty chosen from data."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks, tables
from fastsolve.parallel import one_blas_thread
from fastsolve.results import warn_unconverged
from fastsolve.solvers.cross_validation import Selection, best_index, make_folds, select
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.criteria import Scores, extended_bics, held_out_losses, moments_of
from fastsolve.solvers.graphical.driver import alpha_max, solve
from fastsolve.solvers.graphical.inputs import (
    MATRICES_PER_SOLVE,
    check_observations,
    check_settings,
)
from fastsolve.solvers.grids import check_grid, descending

_DEFAULT_EPS = 1e-2
_MATRICES_PER_FOLD = MATRICES_PER_SOLVE + 5  # with its covariances and its last solution

# The rest say how a default grid grows, and were tuned on the benchmark workloads.
_GROWTH = 0.3  # Each extension reaches down to this share of the last penalty,
_FINEST_RATIO = 0.8  # in steps no finer than this.
_NEGLIGIBLE_GAIN = 1e-4  # a gain in a row's log-likelihood, for each variable, that counts as none
_DECISIVE_LOSS = 0.1  # a loss in it that later edges are unlikely to make up for
_SMALLEST_SHARE = 1e-8  # of the largest penalty, below which the grid stops growing
_COLLINEAR_SHARE = 3e-2  # the same for collinear columns, of a penalty that is small for every pair


def _is_collinear(covariance: Floats, n: int) -> bool:
    """Whether the columns are more dependent than a lack of rows explains."""
    deviations = np.sqrt(covariance.diagonal())
    rank = np.linalg.matrix_rank(covariance / np.outer(deviations, deviations), hermitian=True)
    return bool(rank < min(n - 1, len(covariance)))


def _grow_grid(
    alphas: Floats,
    scores: Scores,
    score: Callable[[Floats], Scores],
    covariance: Floats,
    n: int,
    score_unit: float,
) -> tuple[Floats, Scores]:
    """Carry a descending grid on until the score turns, or levels off.

    The score changes by `score_unit` when a row's log-likelihood changes by 1 for each variable.
    """
    ratio = min(max(alphas[1] / alphas[0], _GROWTH), _FINEST_RATIO)
    shares = ratio ** np.arange(1, 1 + math.ceil(math.log(_GROWTH, ratio)))
    small_for_every_pair = _DEFAULT_EPS * np.sqrt(np.sort(covariance.diagonal())[:2]).prod()
    while alphas[-1] * shares[-1] >= _SMALLEST_SHARE * alphas[0]:
        means = scores.values.mean(axis=0)
        gain = means[:-1].min() - means[-1]
        # In mixed units the score can rest, or rise a little, before the variables of small
        # variance gain their first edges.
        least_gain = _NEGLIGIBLE_GAIN if alphas[-1] <= small_for_every_pair else -_DECISIVE_LOSS
        if gain <= score_unit * least_gain:
            break
        # Collinear columns raise the likelihood without limit, and the solves grow ever slower.
        if alphas[-1] < _COLLINEAR_SHARE * small_for_every_pair and _is_collinear(covariance, n):
            break
        new_alphas = alphas[-1] * shares
        new_scores = score(new_alphas)
        alphas = np.concatenate([alphas, new_alphas])
        scores = Scores(
            values=np.hstack([scores.values, new_scores.values]),
            converged=np.hstack([scores.converged, new_scores.converged]),
        )
    return alphas, scores


def _in_units(graph: Graph, units: Floats) -> Graph:
    pair_units = np.outer(units, units)
    return dataclasses.replace(
        graph, precision=graph.precision / pair_units, covariance=graph.covariance * pair_units
    )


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
    settings = check_settings(
        X, penalize_diagonal=penalize_diagonal, tol=tol, max_iter=max_iter, workers=workers
    )
    rows = check_observations(X, settings.names)
    n, p = rows.shape
    grid = check_grid(alphas, _DEFAULT_EPS if eps is None else eps)
    tables.require_same_rows(cv, "cv", X, "X")
    gamma = checks.number(gamma, "gamma")
    checks.choice(criterion, "criterion", ("likelihood", "ebic"))
    standardize = checks.flag(standardize, "standardize")
    folds = make_folds(cv, np.ones(n), seed) if criterion == "likelihood" else []
    at_once = max(1, min(settings.workers, len(folds)))
    checks.require_memory(
        at_once * _MATRICES_PER_FOLD * p * p, f"X, with {p} columns and {at_once} workers,"
    )

    with one_blas_thread():
        whole = moments_of(rows, standardize)
        if folds:
            score = functools.partial(
                held_out_losses, rows=rows, folds=folds, standardize=standardize
            )
            score_unit = p
        else:
            score = functools.partial(extended_bics, n=n, gamma=gamma)
            score_unit = 2 * n * p  # The extended BIC is a deviance.
        score = functools.partial(score, whole=whole, settings=settings)

        penalties = grid.resolve(lambda: alpha_max(whole.covariance))
        ordered, places = descending(penalties)
        scores = score(ordered)
        if grid.relative and eps is None and penalties.size > 1:
            penalties, scores = _grow_grid(ordered, scores, score, whole.covariance, n, score_unit)
            places = np.arange(penalties.size)
        fold_scores = scores.values[:, places]
        best_alpha = float(penalties[best_index(penalties, fold_scores)])
        best = solve(whole.covariance, best_alpha, settings).graph

    n_unconverged = int((~scores.converged).sum()) + int(not best.converged)
    warn_unconverged("graphical_lasso_cv", n_unconverged, fold_scores.size + 1)
    return select(penalties, fold_scores, _in_units(best, whole.units))
