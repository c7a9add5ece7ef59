"""Regression peers. Dense LASSO cases arrive centred and column-major, and need no intercept.

Run as a program, this module is the worker for adelie's own environment.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bench.peers.remote import read_array, remote
from bench.workload import Entrant, Method, local

PathSolver = Callable[[Any, np.ndarray, np.ndarray, float], Any]  # → coefficients, a row a penalty


class LassoCase(NamedTuple):
    """A path; with `folds`, a cross-validation; with a row of `y` for each penalty, a batch."""

    X: Any
    y: np.ndarray
    alphas: np.ndarray
    folds: np.ndarray | None = None
    logistic: bool | None = None
    l1_ratio: float | None = (
        None  # this and the rest are raced only against glmnet and scikit-learn
    )
    weights: np.ndarray | None = None
    positive: bool | None = None
    standardize: bool | None = None


def _dense(_: LassoCase, coefs: Any) -> np.ndarray:
    parts = coefs if isinstance(coefs, list) else [coefs]
    return np.vstack([part.toarray() if sparse.issparse(part) else part for part in parts])


def _method(case: LassoCase, path: PathSolver, validate: Any = None) -> Method:
    """Turn a path solver into what the case needs, by a loop if it has nothing of its own."""

    def batch(case: LassoCase, tol: float) -> list[Any]:
        return [
            path(X, y, a, tol)
            for X, y, a in zip(designs, case.y, case.alphas[:, None], strict=True)
        ]

    def validate_by_loop(case: LassoCase, tol: float) -> Any:
        errors = np.zeros(len(case.alphas))
        for fold in np.unique(case.folds):
            test = case.folds == fold
            X, y = case.X.T.compress(~test, axis=1).T, case.y[~test]
            means, mean = X.mean(axis=0), y.mean()
            X -= means
            predictions = path(X, y - mean, case.alphas, tol) @ (case.X[test] - means).T + mean
            errors += ((predictions - case.y[test]) ** 2).mean(axis=1)
        return path(case.X, case.y, case.alphas[[errors.argmin()]], tol)

    if case.y.ndim == 2:
        designs = (
            [np.asfortranarray(X) for X in case.X] if case.X.ndim == 3 else [case.X] * len(case.y)
        )
        return Method(batch, _dense)
    timed = None if case.folds is None else validate or validate_by_loop
    return Method(lambda case, tol: path(case.X, case.y, case.alphas, tol), _dense, timed)


def _centring(X: Any) -> dict[str, np.ndarray]:
    if not sparse.issparse(X):
        return {}
    return {"X_offset": np.asarray(X.mean(axis=0)).ravel(), "X_scale": np.ones(X.shape[1])}


def _scikit_learn(case: LassoCase) -> Method:
    from sklearn.linear_model import LassoCV, lasso_path
    from sklearn.model_selection import PredefinedSplit

    def path(X: Any, y: np.ndarray, alphas: np.ndarray, tol: float) -> np.ndarray:
        y = y - y.mean() if sparse.issparse(X) else y
        options = {"tol": tol, "max_iter": 10**5, "copy_X": False, **_centring(X)}
        return lasso_path(X, y, alphas=alphas, **options)[1].T

    def validate(case: LassoCase, tol: float) -> Any:
        folds, jobs = PredefinedSplit(case.folds), _threads()
        search = LassoCV(alphas=case.alphas, cv=folds, tol=tol, max_iter=10**5, n_jobs=jobs)
        return search.fit(case.X, case.y)

    return _method(case, path, validate)


def _lars(case: LassoCase) -> Method:
    from sklearn.linear_model import lars_path

    def path(X: np.ndarray, y: np.ndarray, alphas: np.ndarray, _: float) -> np.ndarray:
        gram = "auto" if X.shape[0] > X.shape[1] else None
        options = {"Gram": gram, "method": "lasso", "max_iter": 10**5}
        knots, _, coefs = lars_path(X, y, alpha_min=alphas[-1], **options)
        place = np.interp(-alphas, -knots, np.arange(knots.size))
        below, share = place.astype(int), (place % 1)[:, None]
        return (1 - share) * coefs.T[below] + share * coefs.T[np.minimum(below + 1, knots.size - 1)]

    return _method(case, path)


def _celer(case: LassoCase) -> Method:
    from celer import celer_path

    def path(X: Any, y: np.ndarray, alphas: np.ndarray, tol: float) -> np.ndarray:
        options = {"tol": tol, "prune": True, "max_iter": 100, **_centring(X)}
        return celer_path(X, y - y.mean(), "lasso", alphas=alphas, **options)[1].T

    return _method(case, path)


def _skglm(case: LassoCase) -> Method:
    from skglm import Lasso

    def path(X: Any, y: np.ndarray, alphas: np.ndarray, tol: float) -> np.ndarray:
        model = Lasso(tol=tol, fit_intercept=sparse.issparse(X))
        return model.path(X, y, alphas)[1][: X.shape[1]].T

    X, y = case.X[0] if case.X.ndim == 3 else case.X, np.atleast_2d(case.y)[0]
    path(X if sparse.issparse(X) else np.asfortranarray(X), y, case.alphas[:1], 0.1)  # compile
    return _method(case, path)


def _pycasso(case: LassoCase) -> Method:
    from pycasso import Solver

    def path(X: np.ndarray, y: np.ndarray, alphas: np.ndarray, tol: float) -> np.ndarray:
        solver = Solver(
            X, y, alphas, useintercept=False, standardize=False, prec=tol, max_ite=10**5
        )
        solver.train()
        return solver.coef()["beta"]

    return _method(case, path)


def _adelie(case: LassoCase) -> Method:
    import adelie

    def path(X: Any, y: np.ndarray, alphas: np.ndarray, tol: float) -> Any:
        options = {"tol": tol, "early_exit": False, "progress_bar": False, "n_threads": _threads()}
        is_sparse = sparse.issparse(X)
        design = adelie.matrix.sparse(X) if is_sparse else X
        if case.logistic:
            glm, outer = adelie.glm.binomial(y), {"irls_tol": tol}
            return adelie.grpnet(design, glm, lmda_path=alphas, **outer, **options).betas
        if not is_sparse and X.shape[0] > 3 * X.shape[1]:
            gram = np.asfortranarray(X.T @ X / len(y))
            return adelie.solver.gaussian_cov(
                gram, X.T @ y / len(y), lmda_path=alphas, **options
            ).betas
        glm = adelie.glm.gaussian(y)
        return adelie.grpnet(design, glm, lmda_path=alphas, intercept=is_sparse, **options).betas

    return _method(case, path)


def _threads() -> int:
    return int(os.environ.get("OMP_NUM_THREADS", "1"))


PEERS: dict[str, Entrant] = {
    "adelie": remote("FASTSOLVE_ADELIE_PYTHON", ".venv-adelie/bin/python", "-m", __spec__.name),
    "glmnet": remote("FASTSOLVE_RSCRIPT", "Rscript", "bench/peers/glmnet.R"),
    "LARS": local(_lars, tolerances=(0.0,)),
    "celer": local(_celer),
    "pycasso": local(_pycasso),
    "scikit-learn": local(_scikit_learn),
    "skglm": local(_skglm),
}
DENSE_ONLY = {"LARS", "pycasso"}


def _serve_adelie(folder: Path) -> None:
    with local(_adelie).start(
        LassoCase(*(read_array(folder, n) for n in LassoCase._fields))
    ) as own:
        print("ready", flush=True)
        for line in sys.stdin:
            request, tol = line.split()
            if request == "answer":
                coefs, seconds = own.answer(float(tol))
                coefs.tofile(folder / "answer")
            else:
                seconds = own.seconds(float(tol))
            print(seconds, flush=True)


if __name__ == "__main__":
    _serve_adelie(Path(sys.argv[1]))
