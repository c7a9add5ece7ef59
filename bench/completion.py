"""The matrix completion workloads. An answer is the left factor above the right one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import svds

import fastsolve as fs
from bench import problems
from bench.peers.remote import remote
from bench.references import completion as references
from bench.workload import Method, Workload, local


class NoisyCase(NamedTuple):
    M: Any
    alpha: float
    rank: int  # of the solution; only the peers are told


class ExactCase(NamedTuple):
    M: Any
    left: np.ndarray
    right: np.ndarray


def _stacked(_: Any, fit: fs.LowRank) -> np.ndarray:
    return np.vstack([fit.U * fit.s, fit.Vt.T])


def _factors(answer: np.ndarray, shape: tuple[int, int]) -> list[np.ndarray]:
    return np.split(answer.reshape(sum(shape), -1), [shape[0]])


def _noisy(M: Any, share: float) -> NoisyCase:
    alpha = share * float(svds(M, 1, return_singular_vectors=False, v0=np.ones(min(M.shape)))[0])
    return NoisyCase(M, alpha, fs.soft_impute(M, alpha).rank)


def noisy_case(size: int, rank: int, entries: int, share: float) -> Callable[[int], NoisyCase]:
    return lambda seed: _noisy(
        problems.low_rank(size, size, rank, entries, seed=seed, noise=1)[0], share
    )


def _ratings(name: str) -> Callable[[int], NoisyCase]:
    def make(_: int) -> NoisyCase:
        M = problems.ratings(name)
        M.data -= M.data.mean()
        return _noisy(M, 0.3)

    return make


def _soft_impute(_: NoisyCase) -> Method:
    return Method(lambda case, tol: fs.soft_impute(case.M, case.alpha, tol=tol), _stacked)


def _excess(case: NoisyCase) -> Callable[[np.ndarray], float]:
    best = fs.soft_impute(case.M, case.alpha, tol=1e-9)
    bound = references.soft_impute_lower_bound(case.M, case.alpha, best.U * best.s, best.Vt.T)
    return lambda answer: (
        references.soft_impute_objective(case.M, case.alpha, *_factors(answer, case.M.shape))
        / bound
        - 1
    )


def exact_case(size: int, rank: int, entries: int) -> Callable[[int], ExactCase]:
    return lambda seed: ExactCase(*problems.low_rank(size, size, rank, entries, seed=seed))


def _distance(case: ExactCase) -> Callable[[np.ndarray], float]:
    truth = case.left @ case.right.T

    def error(answer: np.ndarray) -> float:
        left, right = _factors(answer, truth.shape)
        return float(np.linalg.norm(left @ right.T - truth) / np.linalg.norm(truth))

    return error


def _published(case: ExactCase) -> dict[str, float]:
    return {"tau": 5.0 * case.M.shape[0], "step": 1.2 * np.prod(case.M.shape) / case.M.nnz}


def _propack(_: ExactCase) -> Method:
    return Method(
        lambda case, tol: np.vstack(references.svt_on_propack(case.M, **_published(case), tol=tol))
    )


def _exactly(solve: Callable[[ExactCase, float], fs.LowRank]) -> Callable[[ExactCase], Method]:
    return lambda _: Method(solve, _stacked)


_PROPACK = {"SVT on PROPACK": local(_propack)}
_SOFT_IMPUTE = {
    f"softImpute ({method})": remote(
        "FASTSOLVE_RSCRIPT", "Rscript", "bench/peers/softimpute.R", method
    )
    for method in ("als", "svd")
}
_SVT, _COMPLETE = (
    _exactly(lambda case, tol: fs.svt(case.M, tol=tol)),
    _exactly(lambda case, tol: fs.complete(case.M, tol=tol)),
)

WORKLOADS = [
    Workload(key, title, target, make, ours, _distance, _PROPACK, 2e-4)
    for key, title, target, make, ours in [
        ("svt", "SVT, 1000×1000, rank 10, 12% observed", 15, exact_case(1000, 10, 119_400), _SVT),
        (
            "svt-published",
            "SVT, the same, published step",
            None,
            exact_case(1000, 10, 119_400),
            _exactly(lambda case, tol: fs.svt(case.M, **_published(case), tol=tol)),
        ),
        ("complete", "Exact completion, the same", None, exact_case(1000, 10, 119_400), _COMPLETE),
    ]
] + [
    Workload(
        f"impute-{key}", f"Soft-impute, {title}", target, make, _soft_impute, _excess, _SOFT_IMPUTE
    )
    for key, title, target, make in [
        ("small", "30×30", None, noisy_case(30, 3, 500, 0.2)),
        ("synthetic", "2000×2000, rank 10, 7.5% observed", 15, noisy_case(2000, 10, 300_000, 0.2)),
        ("rank-50", "1000×1000, rank 50, 39% observed", None, noisy_case(1000, 50, 390_000, 0.1)),
        ("movielens", "MovieLens", 5, _ratings("movielens_small")),
        ("jester", "Jester", None, _ratings("jester5k")),
    ]
]


def _path(_: NoisyCase) -> Method:
    return Method(
        lambda case, tol: fs.soft_impute_path(case.M, case.alpha * np.geomspace(5, 1, 6), tol=tol),
        lambda case, fits: _stacked(case, fits[-1]),
    )


def _validation(case: NoisyCase) -> Method:
    return _path(case)._replace(
        timed=lambda case, tol: fs.soft_impute_cv(
            case.M, case.alpha * np.geomspace(5, 1, 6), tol=tol
        )
    )


def _recovery(case: ExactCase) -> Method:
    A = np.random.default_rng(0).standard_normal((case.M.nnz, np.prod(case.M.shape)))
    y = A @ (case.left @ case.right.T).ravel()
    return Method(lambda case, tol: fs.low_rank_recovery(A, y, case.M.shape, tol=tol), _stacked)


WORKLOADS += [
    Workload(key, key, None, make, ours, _distance, {}, 1e-5)
    for key, make, ours in [
        ("svt-small", exact_case(60, 2, 2400), _SVT),
        ("complete-small", exact_case(60, 2, 2400), _COMPLETE),
        ("recovery-small", exact_case(12, 2, 110), _recovery),
        ("recovery-large", exact_case(45, 3, 800), _recovery),
    ]
] + [
    Workload(f"impute-{kind}-{size}", f"Soft-impute {kind}, {size}", None, make, ours, _excess, {})
    for kind, ours in (("path", _path), ("cv", _validation))
    for size, make in (
        ("small", noisy_case(30, 3, 500, 0.2)),
        ("large", noisy_case(600, 5, 60_000, 0.2)),
    )
]
