"""The LASSO workloads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import fastsolve as fs
from bench import problems
from bench.peers.lasso import DENSE_ONLY, PEERS, LassoCase
from bench.problems import gaussian, real_regression
from bench.references import regression as references
from bench.workload import Method, Workload

Make = Callable[[int], LassoCase]


def centred_case(data: problems.Data, shares: Any) -> LassoCase:
    X, y = data
    if not sparse.issparse(X):
        X, y = np.asfortranarray(X - X.mean(axis=0)), y - y.mean()
    return LassoCase(X, y, problems.alpha_max(X, y) * np.atleast_1d(shares))


def _path(data: problems.Data, last_share: float) -> LassoCase:
    return centred_case(data, np.geomspace(1, last_share, 100))


def _validation(case: LassoCase, seed: int, count: int = 5) -> LassoCase:
    return case._replace(folds=np.random.default_rng(seed).permutation(len(case.y)) % count)


def _batch(seed: int, shared: bool, count: int = 10_000, n: int = 50, p: int = 100) -> LassoCase:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((1 if shared else count, n, p))
    X -= X.mean(axis=1, keepdims=True)
    Y = (X[:, :, :5] @ rng.standard_normal((count, 5, 1)))[..., 0] + 0.5 * rng.standard_normal(
        (count, n)
    )
    Y -= Y.mean(axis=1, keepdims=True)
    alphas = 0.1 * np.abs(Y[:, None] @ X).max(axis=(1, 2)) / n
    return LassoCase(np.asfortranarray(X[0]) if shared else X, Y, alphas)


def _solve(case: LassoCase, tol: float) -> Any:
    if case.y.ndim == 2:
        return fs.lasso_batch(
            case.X, case.y if case.X.ndim == 3 else case.y.T, case.alphas, tol=tol
        )
    if case.alphas.size == 1:
        return fs.lasso(case.X, case.y, case.alphas.item(), tol=tol)
    return fs.lasso_path(case.X, case.y, case.alphas, tol=tol)


def _validate(case: LassoCase, tol: float) -> Any:
    return fs.lasso_cv(case.X, case.y, case.alphas, cv=case.folds, tol=tol)


def _coefs(_: LassoCase, result: Any) -> np.ndarray:
    return result.coef[None] if isinstance(result, fs.Fit) else result.coefs


def _ours(case: LassoCase) -> Method:
    return Method(_solve, _coefs, None if case.folds is None else _validate)


def scorer(case: LassoCase) -> Callable[[np.ndarray], float]:
    """Score against a dual bound that the harness works out, so that it holds whoever is right."""
    data = case.X, case.y, case.alphas
    bounds = references.lasso_lower_bounds(*data, _coefs(case, _solve(case, 1e-11)))

    def error(answer: np.ndarray) -> float:
        if answer.size != case.alphas.size * case.X.shape[-1]:
            return np.inf  # the path was cut short
        coefs = answer.reshape(case.alphas.size, -1)
        return float((references.lasso_objectives(*data, coefs) / bounds - 1).max())

    return error


def _workload(
    key: str, title: str, target: float, make: Make, first: str, is_sparse: bool = False
) -> Workload:
    names = sorted(PEERS, key=lambda name: name != first)
    peers = {name: PEERS[name] for name in names if not (is_sparse and name in DENSE_ONLY)}
    return Workload(f"lasso-{key}", title, target, make, _ours, scorer, peers)


def _wide(seed: int) -> LassoCase:
    return _path(gaussian(400, 12_000, 40, seed=seed, common=0.6), 1e-2)


def _tall(seed: int) -> LassoCase:
    return _path(gaussian(30_000, 400, 100, seed=seed), 1e-3)


def _text(seed: int) -> problems.Data:
    return problems.text(20_000, 50_000, 1_050_000, seed=seed)


WORKLOADS = [
    _workload(
        "tiny",
        "LASSO, 50×100",
        3,
        lambda seed: centred_case(gaussian(50, 100, 10, seed=seed), 0.1),
        "pycasso",
    ),
    _workload(
        "single",
        "LASSO, 600×8000, about 500 nonzeros",
        3,
        lambda seed: centred_case(gaussian(600, 8000, 200, seed=seed), 0.04),
        "celer",
    ),
    _workload("wide", "LASSO path, 400×12000, correlation 0.6", 6, _wide, "adelie"),
    _workload(
        "collinear",
        "LASSO path, 500×1500, correlation 0.97",
        6,
        lambda seed: _path(gaussian(500, 1500, 40, seed=seed, chain=0.97), 1e-3),
        "LARS",
    ),
    _workload(
        "leukemia",
        "LASSO path, leukemia",
        6,
        lambda _: _path(real_regression("leukemia", standardize=True), 1e-2),
        "LARS",
    ),
    _workload("tall", "LASSO path, 30000×400", 1.3, _tall, "scikit-learn"),
    _workload(
        "text",
        "LASSO, sparse text, 1M entries",
        2,
        lambda seed: centred_case(_text(seed), 0.009),
        "glmnet",
        True,
    ),
    _workload(
        "text-path",
        "LASSO path, sparse text",
        2,
        lambda seed: _path(_text(seed), 0.009),
        "glmnet",
        True,
    ),
    _workload(
        "we8there",
        "LASSO path, we8there",
        2,
        lambda _: _path(real_regression("we8there"), 1e-2),
        "glmnet",
        True,
    ),
    _workload(
        "cv-wide",
        "LASSO 5-fold CV, 400×12000",
        5,
        lambda seed: _validation(_wide(seed), seed),
        "adelie",
    ),
    _workload(
        "cv-tall",
        "LASSO 5-fold CV, 30000×400",
        5,
        lambda seed: _validation(_tall(seed), seed),
        "scikit-learn",
    ),
    _workload(
        "stack", "10,000 LASSOs of 50×100", 8, lambda seed: _batch(seed, shared=False), "pycasso"
    ),
    _workload(
        "shared",
        "10,000 LASSOs on one 50×100 design",
        8,
        lambda seed: _batch(seed, shared=True),
        "pycasso",
    ),
]


def _small(seed: int) -> LassoCase:
    return _path(gaussian(50, 100, 10, seed=seed), 1e-2)


WORKLOADS += [
    Workload(f"lasso-{key}", title, None, make, _ours, scorer, {})
    for key, title, make in [
        ("path-small", "LASSO path, 50×100", _small),
        ("cv-small", "LASSO 5-fold CV, 50×100", lambda seed: _validation(_small(seed), seed)),
        ("batch-small", "100 LASSOs of 50×100", lambda seed: _batch(seed, False, 100)),
    ]
]
