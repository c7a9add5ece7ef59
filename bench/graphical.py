"""The graphical lasso workloads."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastsolve as fs
from bench import problems
from bench.peers.graphical import GLASSO_FAST, PEERS, GraphicalCase
from bench.references import graphical as references
from bench.workload import Method, Workload


def _solve(case: GraphicalCase, tol: float) -> Any:
    if case.alphas.size == 1:
        return [fs.graphical_lasso(case.S, case.alphas.item(), tol=tol)]
    return fs.graphical_lasso_path(case.S, case.alphas, tol=tol)


def _ours(_: GraphicalCase) -> Method:
    return Method(_solve, lambda _, graphs: np.array([graph.precision for graph in graphs]))


def _scorer(case: GraphicalCase) -> Callable[[np.ndarray], float]:
    S, off_diagonal = case.S, 1 - np.eye(len(case.S))
    bounds = [
        references.graphical_lower_bound(S, graph.covariance, graph.alpha * off_diagonal)
        for graph in _solve(case, 1e-11)
    ]

    def error(answer: np.ndarray) -> float:
        triples = zip(answer.reshape(-1, *S.shape), case.alphas, bounds, strict=True)
        return max(
            (references.graphical_objective(S, (one + one.T) / 2, alpha * off_diagonal) - bound)
            / abs(bound)
            for one, alpha, bound in triples
        )

    return error


def random_graph(p: int, n: int, alpha: float) -> Callable[[int], GraphicalCase]:
    return lambda seed: GraphicalCase(
        np.corrcoef(problems.graph_samples(n, p, seed=seed)[0].T), np.array([alpha])
    )


def _stocks(alphas: Any) -> Callable[[int], GraphicalCase]:
    return lambda _: GraphicalCase(problems.stock_correlations(), np.array(alphas))


WORKLOADS = [
    Workload(
        f"graphical-{key}",
        f"Graphical lasso{title}",
        target,
        make,
        _ours,
        _scorer,
        peers,
        patience=30.0,
    )
    for key, title, target, make, peers in [
        ("100", ", p = 100", 2, random_graph(100, 200, 0.15), PEERS),
        ("1000", ", p = 1000", 3, random_graph(1000, 500, 0.11), PEERS),
        ("stocks", ", 452 stocks, alpha 0.1", 6, _stocks([0.1]), PEERS),
        (
            "path",
            " path, 452 stocks, 20 penalties",
            None,
            _stocks(np.geomspace(0.8, 0.08, 20)),
            {"glassoFast": GLASSO_FAST},
        ),
    ]
]


def _tracked(size: str, p: int) -> list[Workload]:
    def make(seed: int) -> GraphicalCase:
        return random_graph(p, 3 * p, 0.0)(seed)._replace(alphas=np.geomspace(0.5, 0.1, 8))

    def validation(case: GraphicalCase) -> Method:
        rows = problems.graph_samples(3 * p, p, seed=0)[0]
        return _ours(case)._replace(
            timed=lambda case, tol: fs.graphical_lasso_cv(rows, case.alphas, tol=tol)
        )

    return [
        Workload(
            f"graphical-{key}-{size}",
            f"Graphical lasso {key}, p = {p}",
            None,
            make,
            ours,
            _scorer,
            {},
        )
        for key, ours in (("path", _ours), ("cv", validation))
    ]


WORKLOADS += _tracked("small", 30) + _tracked("large", 300)
