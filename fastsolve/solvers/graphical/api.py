"""The graphical lasso, at one penalty and along a path."""

from typing import Any

from fastsolve.inputs import checks
from fastsolve.results import warn_unconverged
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.driver import alpha_max, solve, solve_path
from fastsolve.solvers.graphical.inputs import (
    MATRICES_PER_SOLVE,
    check_covariance,
    check_guess,
    check_penalty,
    check_settings,
)
from fastsolve.solvers.grids import check_grid, descending


def graphical_lasso(
    S: Any,
    alpha: Any,
    *,
    penalize_diagonal: bool = False,
    init: Any = None,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    workers: int | None = None,
) -> Graph:
    """Estimate a sparse precision matrix, with a duality gap as its certificate.

    Minimises ``−log det Θ + tr(SΘ) + Σ alphaᵢⱼ·|Θᵢⱼ|``, the sum being over i ≠ j.

    Parameters
    ----------
    S : (p, p) array or DataFrame
        A covariance or correlation matrix. It may be singular, or even indefinite, as long as some
        positive definite matrix lies within `alpha` of it.
    alpha : float or symmetric (p, p) array
        In the units of S. An entry of inf forces a zero; ``alpha=0`` is maximum likelihood.
    penalize_diagonal : bool
        Extend the sum to i = j. Otherwise the diagonal of a matrix `alpha` is ignored.
    init : Graph or (p, p) precision matrix, optional
        Where to start.
    tol : float
        Stop once ``gap <= tol * p``, or the gap is rounding error.
    max_iter : int
        The most sweeps over a connected component.
    workers : int, optional
        Threads, one component each; by default one for each core.

    Returns
    -------
    Graph

    Examples
    --------
    >>> graphical_lasso([[5, 2], [2, 1]], 0.1).covariance
    array([[5. , 1.9],
           [1.9, 1. ]])
    """
    covariance = check_covariance(S)
    p = len(covariance)
    settings = check_settings(
        S, penalize_diagonal=penalize_diagonal, tol=tol, max_iter=max_iter, workers=workers
    )
    penalty = check_penalty(alpha, p, settings.names)
    guess = check_guess(init, p, settings.names)

    graph = solve(covariance, penalty, settings, guess).graph
    warn_unconverged("graphical_lasso", not graph.converged, 1)
    return graph


def graphical_lasso_path(
    S: Any,
    alphas: Any = 20,
    *,
    eps: float = 1e-2,
    penalize_diagonal: bool = False,
    init: Any = None,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    workers: int | None = None,
) -> tuple[Graph, ...]:
    """Solve `graphical_lasso` at many penalties, each starting from the next larger.

    Parameters
    ----------
    alphas : int or (m,) array
        The penalties, answered in the order given. A count spaces them evenly in logarithm, down
        from the smallest penalty that leaves no edge.
    eps : float
        With a count, the last penalty as a share of the first.

    The other parameters are those of `graphical_lasso`.

    Returns
    -------
    tuple of Graph

    Examples
    --------
    >>> [len(graph.edges) for graph in graphical_lasso_path([[5, 2], [2, 1]], [3, 1])]
    [0, 1]
    """
    covariance = check_covariance(S)
    p = len(covariance)
    settings = check_settings(
        S, penalize_diagonal=penalize_diagonal, tol=tol, max_iter=max_iter, workers=workers
    )
    grid = check_grid(alphas, eps)
    n_matrices = MATRICES_PER_SOLVE + 2 * grid.values.size  # Each graph keeps two.
    checks.require_memory(n_matrices * p * p, f"{grid.values.size} alphas for this S")
    ordered, places = descending(grid.resolve(lambda: alpha_max(covariance)))
    guess = check_guess(init, p, settings.names)

    graphs = [solution.graph for solution in solve_path(covariance, ordered, settings, guess)]
    n_unconverged = sum(not graph.converged for graph in graphs)
    warn_unconverged("graphical_lasso_path", n_unconverged, len(graphs))
    return tuple(graphs[place] for place in places)
