"""Other data, shapes and interfaces than the main race has: python -m bench.race --survey"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import fastsolve as fs
from bench import completion, graphical, lasso, logistic, problems, proximal, pursuit
from bench.peers.lasso import PEERS, LassoCase
from bench.problems import gaussian, real_regression
from bench.references.regression import ElasticNet, basis_pursuit
from bench.workload import Method, Workload

_PATH = np.geomspace(1, 0.01, 100)
_DENSE = "LARS", "glmnet", "adelie", "scikit-learn", "pycasso", "celer"
# On these, the other peers take minutes, or no sparse input.
_PEERS_FOR = {
    "weak": ("LARS",),
    "square": ("adelie", "glmnet"),
    "huge": ("adelie", "glmnet", "LARS"),
    **dict.fromkeys(("news", "news-csr", "tall-sparse"), ("glmnet", "adelie")),
}


def _peers(*names: str) -> dict[str, Any]:
    return {name: PEERS[name] for name in names}


def _options(case: LassoCase) -> dict[str, Any]:
    given = {
        "l1_ratio": case.l1_ratio,
        "sample_weight": case.weights,
        "positive": case.positive,
        "standardize": case.standardize,
    }
    return {name: value for name, value in given.items() if value is not None}


def _stored_as(convert: Callable[[Any], Any]) -> Callable[[LassoCase], Method]:
    """Only fastsolve gets the awkward storage; the peers keep the one they like."""

    def ours(case: LassoCase) -> Method:
        X, options = convert(case.X), _options(case)
        solve = fs.logistic_path if case.logistic else fs.lasso_path
        return Method(
            lambda case, tol: solve(X, case.y, case.alphas, tol=tol, **options),
            lambda _, path: path.coefs,
        )

    return ours


_PLAIN = _stored_as(lambda X: X)


def _option_scorer(case: LassoCase) -> Callable[[np.ndarray], float]:
    """Against a much tighter solve, at every tenth penalty."""
    places = range(case.alphas.size - 1, -1, -10)
    nets = [ElasticNet(case.X, case.y, case.alphas[k], **_options(case)) for k in places]

    def objectives(coefs: np.ndarray) -> np.ndarray:
        return np.array(
            [
                net.objective(coefs[k], net.weights @ (net.y - net.X @ coefs[k]))
                for k, net in zip(places, nets, strict=True)
            ]
        )

    best = objectives(_PLAIN(case).solve(case, 1e-12).coefs)
    return lambda answer: (
        float((objectives(answer.reshape(case.alphas.size, -1)) / best).max() - 1)
        if answer.size == case.alphas.size * case.X.shape[1]
        else np.inf
    )


def _medium(seed: int, shares: Any = _PATH, **options: Any) -> LassoCase:
    X, y = gaussian(300, 2000, 30, seed=seed, chain=0.5)
    X = np.asfortranarray(X.astype(np.float32), float)
    return lasso.centred_case((X, y / y.std()), shares)._replace(
        **options
    )  # glmnet's ridge assumes unit y


def _real(name: str, standardize: bool = False) -> Callable[[int], LassoCase]:
    return lambda _: lasso.centred_case(real_regression(name, standardize), _PATH)


def _shaped(n: int, p: int, shares: Any = _PATH) -> Callable[[int], LassoCase]:
    return lambda seed: lasso.centred_case(
        gaussian(n, p, min(p, 50), seed=seed, common=0.2), shares
    )


def _text(n: int, p: int, entries: int) -> Callable[[int], LassoCase]:
    return lambda seed: lasso.centred_case(problems.text(n, p, entries, seed=seed), _PATH)


def _estimator(_: LassoCase) -> Method:
    from fastsolve.estimators import Lasso

    return Method(lambda case, tol: Lasso(case.alphas.item(), tol=tol).fit(case.X, case.y).coef_)


def _compiled(_: LassoCase) -> Method:
    import numba

    from fastsolve import compiled

    solve = numba.njit(lambda X, y, alpha, tol: compiled.lasso(X, y, alpha, tol=tol).coef)
    return Method(lambda case, tol: solve(case.X, case.y, case.alphas.item(), tol))


def _unrecoverable(seed: int) -> pursuit.PursuitCase:
    case = pursuit.gaussian_case(200, 600, 120)(seed)
    return case._replace(truth=basis_pursuit(case.A, case.y))


def _like(family: Any, model: str, key: str, title: str, make: Any) -> Workload:
    """A workload of the main race, on another input."""
    [workload] = (one for one in family.WORKLOADS if one.key == model)
    return dataclasses.replace(workload, key=key, title=title, make=make, target=None)


WORKLOADS = (
    [
        Workload(key, title, None, make, ours, lasso.scorer, _peers(*_PEERS_FOR.get(key, _DENSE)))
        for key, title, make, ours in [
            ("crime", "LASSO path, crime", _real("crime"), _PLAIN),
            ("riboflavin", "LASSO path, riboflavin", _real("riboflavin"), _PLAIN),
            ("news", "LASSO path, newsgroups", _real("news20_basehock"), _PLAIN),
            ("news-csr", "The same as CSR", _real("news20_basehock"), _stored_as(sparse.csr_array)),
            (
                "row-major",
                "LASSO path, 300×2000, C order",
                _medium,
                _stored_as(np.ascontiguousarray),
            ),
            ("float32", "The same as float32", _medium, _stored_as(lambda X: X.astype(np.float32))),
            (
                "weak",
                "LASSO, 300×2000, alpha at 1e-4 of its maximum",
                lambda seed: _medium(seed, 1e-4),
                _PLAIN,
            ),
            ("strong", "LASSO, 300×2000, alpha at 0.9", lambda seed: _medium(seed, 0.9), _PLAIN),
            ("estimator", "`Lasso.fit`, 300×2000", lambda seed: _medium(seed, 0.1), _estimator),
            ("compiled", "`compiled.lasso`, 80×60", _shaped(80, 60, 0.05), _compiled),
            ("minute", "LASSO path, 10×5", _shaped(10, 5), _PLAIN),
            ("square", "LASSO path, 2000×2000", _shaped(2000, 2000), _PLAIN),
            (
                "huge",
                "LASSO path, 1200×40000",
                _shaped(1200, 40_000, np.geomspace(1, 0.05, 100)),
                _PLAIN,
            ),
            ("thin", "LASSO path, 500000×20", _shaped(500_000, 20), _PLAIN),
            (
                "tall-sparse",
                "LASSO path, sparse 200000×300",
                _text(200_000, 300, 2_000_000),
                _PLAIN,
            ),
        ]
    ]
    + [
        Workload(
            key,
            f"LASSO path, 300×2000, {key}",
            None,
            lambda seed, options=options: _medium(seed, **options),
            _PLAIN,
            _option_scorer,
            {"glmnet": PEERS["glmnet"]},
        )
        for key, options in {
            "weighted": {"weights": 1.0 + np.arange(300) % 5},
            "positive": {"positive": True},
            "standardized": {"standardize": True},
            "elastic-net": {"l1_ratio": 0.5},
            "near-ridge": {"l1_ratio": 0.05},
        }.items()
    ]
    + [
        Workload(
            f"logistic-{key}",
            f"Logistic path, {key}",
            None,
            lambda seed, data=data: logistic.labelled_case(data(seed), _PATH),
            _PLAIN,
            logistic.scorer,
            logistic.BINARY_PEERS,
        )
        for key, data in {
            "leukemia": lambda _: real_regression("leukemia", True),
            "we8there": lambda _: real_regression("we8there"),
            "10000×200": lambda seed: gaussian(10_000, 200, 50, seed=seed),
        }.items()
    ]
    + [
        _like(
            graphical,
            "graphical-path",
            f"graph-{key.split()[-1]}",
            f"Graphical lasso, {key}",
            lambda _, S=S, alpha=alpha: graphical.GraphicalCase(S(), np.array([alpha])),
        )
        for key, S, alpha in [
            (
                "Dow Jones",
                lambda: np.corrcoef(
                    np.diff(np.log(problems.real_data("dow_jones")["X"]), axis=0).T
                ),
                0.1,
            ),
            ("300 genes", lambda: np.corrcoef(real_regression("riboflavin")[0][:, :300].T), 0.3),
            ("stocks, alpha 0.6", problems.stock_correlations, 0.6),
        ]
    ]
    + [
        _like(*row)
        for row in [
            (
                graphical,
                "graphical-path",
                "graph-3000",
                "Graphical lasso, p = 3000",
                graphical.random_graph(3000, 1000, 0.1),
            ),
            (
                logistic,
                "logistic-small",
                "logistic-tall",
                "Logistic, 50000×100, alpha at 0.001",
                lambda seed: logistic.labelled_case(gaussian(50_000, 100, 50, seed=seed), 1e-3),
            ),
            (
                proximal,
                "fista-large",
                "fista-chain",
                "FISTA, 400×1500, correlation 0.7",
                proximal.gaussian_case(400, 1500, 40, chain=0.7),
            ),
            (
                proximal,
                "fista-large",
                "fista-tall",
                "FISTA, 3000×400",
                proximal.gaussian_case(3000, 400, 100),
            ),
            (
                pursuit,
                "pursuit-matrix",
                "pursuit-dense",
                "Basis pursuit, 200×600, beyond recovery",
                _unrecoverable,
            ),
            (
                pursuit,
                "pursuit-matrix",
                "pursuit-large",
                "Basis pursuit, 800×2500, 150 nonzeros",
                pursuit.gaussian_case(800, 2500, 150),
            ),
            (
                completion,
                "impute-small",
                "impute-weak",
                "Soft-impute, 300×300, alpha at 0.05",
                completion.noisy_case(300, 5, 30_000, 0.05),
            ),
            (
                completion,
                "impute-small",
                "impute-sparse",
                "Soft-impute, 6000×6000, 1% observed",
                completion.noisy_case(6000, 3, 360_000, 0.4),
            ),
            (
                completion,
                "svt",
                "svt-200",
                "SVT, 200×200, rank 5, 35% observed",
                completion.exact_case(200, 5, 14_000),
            ),
        ]
    ]
)
