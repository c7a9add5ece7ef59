"""The basis pursuit workloads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import fastsolve as fs
from bench import problems
from bench.references import regression as references
from bench.workload import Method, Workload, local


class PursuitCase(NamedTuple):
    A: Any
    y: np.ndarray
    truth: np.ndarray | None  # if it is the solution


def gaussian_case(n: int, p: int, nonzeros: int) -> Callable[[int], PursuitCase]:
    def make(seed: int) -> PursuitCase:
        rng = np.random.default_rng(seed)
        A = rng.standard_normal((n, p)) / np.sqrt(n)
        truth = rng.permutation(np.r_[rng.standard_normal(nonzeros), np.zeros(p - nonzeros)])
        return PursuitCase(A, A @ truth, truth)

    return make


def _image(fourier: bool, kept: float = 1.0) -> Callable[[int], PursuitCase]:
    """Samples of a photograph, or of the share `kept` of its Haar terms."""

    def make(seed: int) -> PursuitCase:
        from fastsolve import imaging

        image = problems.photograph()[:256, : 496 if kept == 1 else 256]
        wavelet, draws = (
            imaging.Wavelet(image.shape),
            np.random.default_rng(seed).random(image.shape),
        )
        terms = wavelet.rmatvec(image.ravel())
        terms[np.abs(terms) < np.quantile(np.abs(terms), 1 - kept)] = 0
        frequency = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"))
        odds = 0.25 + np.exp(-((frequency / 0.1) ** 2))
        A = (imaging.Fourier(draws < odds) if fourier else imaging.Pixels(draws < 0.5)) @ wavelet
        return PursuitCase(A, A @ terms, terms if kept < 1 else None)

    return make


def _solve(case: PursuitCase, tol: float) -> Any:
    return fs.basis_pursuit(case.A, case.y, tol=tol)


def _scorer(case: PursuitCase) -> Callable[[np.ndarray], float]:
    """Relative error; or else the excess objective, and 1000 times the relative residual."""
    norm = np.linalg.norm
    if case.truth is not None:
        return lambda x: float(norm(x - case.truth) / norm(case.truth))
    best = _solve(case, 1e-4)
    return lambda x: float(
        max(
            norm(x, 1) / (best.objective - best.gap) - 1,
            1e3 * norm(case.A @ x - case.y) / norm(case.y),
        )
    )


def _lars(_: PursuitCase) -> Method:
    from sklearn.linear_model import lars_path

    def solve(case: PursuitCase, _: float) -> np.ndarray:
        # LARS stops at an absolute penalty of 1e-7, which large units put out of the way.
        return (
            1e-4
            * lars_path(case.A, 1e4 * case.y, method="lasso", max_iter=10**5, return_path=False)[2]
        )

    return Method(solve)


def _spgl1(_: PursuitCase) -> Method:
    from spgl1 import spg_bp

    return Method(
        lambda case, tol: spg_bp(
            case.A,
            case.y,
            opt_tol=tol,
            bp_tol=tol,
            iter_lim=3000,
            iscomplex=np.iscomplexobj(case.y),
        )[0]
    )


_SPGL1 = {"SPGL1": local(_spgl1, tuple(10.0**-k for k in range(1, 10)))}
_ON_MATRICES = {
    "LARS": local(_lars, (0.0,)),
    **_SPGL1,
    "HiGHS": local(
        lambda _: Method(lambda case, _: references.basis_pursuit(case.A, case.y)), (0.0,)
    ),
}

WORKLOADS = [
    Workload(
        f"pursuit-{key}",
        f"Basis pursuit, {title}",
        target,
        make,
        lambda _: Method(_solve, lambda _, fit: fit.coef),
        _scorer,
        peers,
        accuracy,
        tol=accuracy if accuracy > 1e-6 else 1e-7,
    )
    for key, title, target, make, peers, accuracy in [
        ("small", "40×100", None, gaussian_case(40, 100, 5), _ON_MATRICES, 1e-6),
        ("matrix", "350×1000, 70 nonzeros", 4, gaussian_case(350, 1000, 70), _ON_MATRICES, 1e-6),
        ("pixels", "256×496 image from pixels", 2, _image(False), _SPGL1, 1e-3),
        ("fourier", "256×496 image from Fourier samples", 2, _image(True), _SPGL1, 1e-3),
        ("sparse-image", "exactly sparse 256×256 image", None, _image(True, 0.03), _SPGL1, 1e-6),
    ]
]
