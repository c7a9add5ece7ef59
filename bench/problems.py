"""Seeded data for the benchmarks. Nothing here imports fastsolve."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

Data = tuple[Any, np.ndarray]


class MissingDataError(Exception):
    """A real data set was asked for, and FASTSOLVE_DATA does not hold it."""


def real_data(name: str) -> dict[str, np.ndarray]:
    """Load `name`.npz from the folder in FASTSOLVE_DATA."""
    path = Path(os.environ.get("FASTSOLVE_DATA", "")) / f"{name}.npz"
    if not path.is_file():
        raise MissingDataError(f"{name}.npz is not in FASTSOLVE_DATA")
    with np.load(path) as arrays:
        return dict(arrays)


def real_regression(name: str, standardize: bool = False) -> Data:
    arrays = real_data(name)
    y = arrays["y"].astype(float)
    if "X" not in arrays:
        entries = arrays["values"].astype(float), (arrays["rows"], arrays["cols"])
        return sparse.csc_matrix(entries, shape=tuple(arrays["shape"])), y
    X = arrays["X"].astype(float)
    return np.asfortranarray((X - X.mean(0)) / X.std(0) if standardize else X), y


def _response(rng: np.random.Generator, X: Any, nonzeros: int, snr: float = 3.0) -> np.ndarray:
    truth = np.zeros(X.shape[1])
    truth[rng.choice(X.shape[1], nonzeros, replace=False)] = rng.standard_normal(nonzeros)
    signal = X @ truth
    return np.asarray(signal + signal.std() / snr * rng.standard_normal(X.shape[0]))


def gaussian(
    n: int, p: int, nonzeros: int, *, seed: int, common: float = 0.0, chain: float = 0.0
) -> Data:
    """Columns with correlation `common` between all pairs, or chain^|i − j| between i and j.

    The matrix is column-major, the order that the peers need.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((p, n)).T
    for j in range(1, p if chain else 0):
        X[:, j] = chain * X[:, j - 1] + np.sqrt(1 - chain**2) * X[:, j]
    if common:
        X = np.sqrt(1 - common) * X + np.sqrt(common) * rng.standard_normal((n, 1))
    return np.asfortranarray(X), _response(rng, X, nonzeros)


def text(n: int, p: int, entries: int, *, seed: int) -> Data:
    """Tf-idf rows of unit length, with word frequencies that follow Zipf's law."""
    rng = np.random.default_rng(seed)
    frequency = 1 / (np.arange(p) + 10.0)
    words = rng.permutation(p)[rng.choice(p, entries, p=frequency / frequency.sum())]
    X = sparse.csc_matrix((np.ones(entries), (rng.integers(n, size=entries), words)), shape=(n, p))
    X = X @ sparse.diags(np.log((1 + n) / (1 + np.diff(X.indptr))) + 1)
    lengths = np.sqrt(np.asarray(X.multiply(X).sum(axis=1)).ravel())
    X = sparse.csc_matrix(sparse.diags(1 / np.maximum(lengths, 1e-12)) @ X)
    X.sort_indices()
    return X, _response(rng, X, p // 10)


def alpha_max(X: Any, y: np.ndarray) -> float:
    """The smallest penalty at which the LASSO with an intercept is all zeros."""
    return float(np.abs(X.T @ (y - y.mean())).max() / len(y))


def graph_samples(
    n: int, p: int, *, seed: int, degree: float = 4.0
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian rows, and their precision: a random graph with this mean degree."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.5, 1, (p, p)) * rng.choice([-1, 1], (p, p))
    precision = np.triu(weights * (rng.random((p, p)) < degree / p), 1)
    precision += precision.T
    precision += (0.3 - np.linalg.eigvalsh(precision)[0]) * np.eye(p)
    root = np.linalg.cholesky(precision)
    return np.linalg.solve(root.T, rng.standard_normal((p, n))).T, precision


def stock_correlations() -> np.ndarray:
    returns = np.diff(np.log(real_data("stockdata")["X"].astype(float)), axis=0)
    return np.corrcoef(np.clip(returns, -0.2, 0.2), rowvar=False)


def photograph() -> np.ndarray:
    """The 512×512 cameraman (Lav Varshney, CC0), as PyWavelets ships it."""
    import pywt.data

    return pywt.data.camera().astype(float)


def low_rank(
    m: int, n: int, rank: int, entries: int, *, seed: int, noise: float = 0.0
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Random entries of a product of standard normal factors, and the factors."""
    rng = np.random.default_rng(seed)
    left, right = rng.standard_normal((m, rank)), rng.standard_normal((n, rank))
    rows, columns = np.divmod(np.sort(rng.choice(m * n, entries, replace=False)), n)
    values = noise * rng.standard_normal(entries)
    for k in range(rank):
        values += left[rows, k] * right[columns, k]
    return sparse.csr_array((values, (rows, columns)), shape=(m, n)), left, right


def ratings(name: str) -> Any:
    arrays = real_data(name)
    entries = arrays["values"].astype(float), (arrays["rows"], arrays["cols"])
    return sparse.csr_array(entries, shape=tuple(arrays["shape"]))
