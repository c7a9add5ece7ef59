"""The logistic regression workloads."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastsolve as fs
from bench import problems
from bench.peers.lasso import PEERS, LassoCase
from bench.references.regression import logistic_objectives
from bench.workload import Method, Workload


def labelled_case(data: problems.Data, shares: Any) -> LassoCase:
    X, response = data
    y = (response >= np.median(response) if np.unique(response).size > 2 else response).astype(
        float
    )
    return LassoCase(X, y, problems.alpha_max(X, y) * np.atleast_1d(shares), logistic=True)


def _solve(case: LassoCase, tol: float) -> Any:
    if case.alphas.size == 1:
        return fs.logistic(case.X, case.y, case.alphas.item(), tol=tol)
    return fs.logistic_path(case.X, case.y, case.alphas, tol=tol)


def _coefs(_: LassoCase, result: Any) -> np.ndarray:
    return result.coef[None] if isinstance(result, fs.Fit) else result.coefs


def scorer(case: LassoCase) -> Callable[[np.ndarray], float]:
    data = case.X, case.y, case.alphas
    bounds = logistic_objectives(*data, _coefs(case, _solve(case, 1e-11)))[1]

    def error(answer: np.ndarray) -> float:
        if answer.size != case.alphas.size * case.X.shape[1]:
            return np.inf  # the path was cut short
        return float(
            (logistic_objectives(*data, answer.reshape(case.alphas.size, -1))[0] / bounds - 1).max()
        )

    return error


_PATH = np.geomspace(1, 0.01, 100)
BINARY_PEERS = {name: PEERS[name] for name in ("glmnet", "adelie")}

WORKLOADS = [
    Workload(
        f"logistic-{key}",
        title,
        target,
        make,
        lambda _: Method(_solve, _coefs),
        scorer,
        BINARY_PEERS,
    )
    for key, title, target, make in [
        (
            "small",
            "Logistic, 100×50",
            None,
            lambda seed: labelled_case(problems.gaussian(100, 50, 5, seed=seed), 0.1),
        ),
        (
            "path",
            "Logistic path, 500×6000",
            3,
            lambda seed: labelled_case(problems.gaussian(500, 6000, 30, seed=seed), _PATH),
        ),
        (
            "text",
            "Logistic, sparse text",
            2,
            lambda seed: labelled_case(problems.text(20_000, 50_000, 1_050_000, seed=seed), 0.02),
        ),
        (
            "news",
            "Logistic path, newsgroups",
            None,
            lambda _: labelled_case(problems.real_regression("news20_basehock"), _PATH),
        ),
    ]
]


def _validation(_: LassoCase) -> Method:
    return Method(
        _solve, _coefs, lambda case, tol: fs.logistic_cv(case.X, case.y, case.alphas, tol=tol)
    )


def _gaussian(n: int, p: int) -> Callable[[int], LassoCase]:
    return lambda seed: labelled_case(problems.gaussian(n, p, 10, seed=seed), _PATH)


WORKLOADS += [
    Workload(f"logistic-{key}", title, None, make, ours, scorer, {})
    for key, title, make, ours in [
        (
            "path-small",
            "Logistic path, 100×50",
            _gaussian(100, 50),
            lambda _: Method(_solve, _coefs),
        ),
        ("cv-small", "Logistic 5-fold CV, 100×50", _gaussian(100, 50), _validation),
        ("cv-large", "Logistic 5-fold CV, 500×3000", _gaussian(500, 3000), _validation),
    ]
]
