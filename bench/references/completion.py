"""Matrix completion by full or partial singular value decompositions."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import svds


def shrink(Y: np.ndarray, threshold: float) -> np.ndarray:
    U, s, Vt = linalg.svd(Y, full_matrices=False)
    return U * np.maximum(s - threshold, 0) @ Vt


def soft_impute(M: np.ndarray, alpha: float, iterations: int = 3000) -> np.ndarray:
    """Fill the gaps from the last iterate and shrink, with restarted momentum."""
    X = point = np.zeros(M.shape)
    for _ in range(iterations):
        last, X = X, shrink(np.where(np.isnan(M), point, M), alpha)
        point = X + (X - last) * (np.vdot(X - point, X - last) > 0)
    return X


def least_nuclear_norm(
    project: Any, scale: float, shape: tuple[int, int], iterations: int = 3000
) -> np.ndarray:
    """Douglas–Rachford splitting; `project` maps to the nearest feasible matrix."""
    Z = np.zeros(shape)
    for _ in range(iterations):
        X = shrink(Z, scale)
        Z += project(2 * X - Z) - X
    return project(X)


def svt(M: np.ndarray, tau: float, iterations: int = 3000) -> np.ndarray:
    Y = point = np.zeros(M.shape)
    for _ in range(iterations):
        last, Y = Y, point + np.nan_to_num(M - (X := shrink(point, tau)))
        point = Y + (Y - last) * (np.vdot(Y - point, Y - last) > 0)
    return X


def entries(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    return np.einsum("ek,ek->e", left[rows], right[columns])


def svt_on_propack(M: Any, tau: float, step: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """As published: one more triplet than the last rank, and five more until one is below tau."""
    Y, rows, rank = M.copy(), M.tocoo().row, 0
    Y.data *= step * np.ceil(tau / (step * svds(M, 1, return_singular_vectors=False)[0]))
    while True:
        count = rank + 1
        while (found := svds(Y, count, solver="propack", maxiter=max(300, 10 * count), tol=1e-5))[
            1
        ].min() > tau:
            count += 5
        U, s, Vt = found
        left, right, rank = (U * (s - tau))[:, s > tau], Vt[s > tau].T, (s > tau).sum()
        residual = M.data - entries(left, right, rows, M.indices)
        if np.linalg.norm(residual) <= tol * np.linalg.norm(M.data):
            return left, right
        Y.data += step * residual


def soft_impute_objective(M: Any, alpha: float, left: np.ndarray, right: np.ndarray) -> float:
    residual = M.data - entries(left, right, M.tocoo().row, M.indices)
    nuclear = linalg.svdvals(np.linalg.qr(left, "r") @ np.linalg.qr(right, "r").T).sum()
    return residual @ residual / 2 + alpha * nuclear


def spectral_norm(M: Any) -> float:
    return np.sqrt(
        np.linalg.eigvalsh((M @ M.T if M.shape[0] < M.shape[1] else M.T @ M).toarray())[-1]
    )


def soft_impute_lower_bound(M: Any, alpha: float, left: np.ndarray, right: np.ndarray) -> float:
    """The dual objective at the residual of left·rightᵀ, shrunk until it is feasible."""
    residual = M.data - entries(left, right, M.tocoo().row, M.indices)
    norm = spectral_norm(sparse.csr_array((residual, M.indices, M.indptr), shape=M.shape))
    dual = residual * min(1, alpha / norm)
    return dual @ (M.data - dual / 2)
