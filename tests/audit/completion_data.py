"""Seeded hard matrices with gaps, for the audit of completion."""

import numpy as np
from scipy import sparse


def _far_different_rows(rng, M):
    units = 10 ** rng.uniform(-3, 3, (len(M), 1))
    return M * units, units.max() / units.min()


def _far_different_columns(rng, M):
    M, spread = _far_different_rows(rng, M.T)
    return M.T, spread


def _huge_mean(rng, M):
    mean = 10 ** rng.uniform(1, 9)
    return M + mean, mean


def _outlier(rng, M):
    size = 10 ** rng.uniform(2, 8)
    M[0, 0] = size
    return M, size


def _near_duplicates(rng, M):
    distance = 10 ** rng.uniform(-9, -2)
    copies = M[rng.integers(1 + len(M) // 2, size=len(M))]
    return copies + distance * rng.standard_normal(M.shape), 1.0


def _ties(rng, M):
    return np.sign(M.round()), 1.0


def _as_drawn(rng, M):
    return M, 1.0


_HARDSHIPS = [
    _as_drawn,
    _far_different_rows,
    _far_different_columns,
    _huge_mean,
    _outlier,
    _near_duplicates,
    _ties,
]


def hard_matrix(rng, report, shape, filled):
    """A matrix of nearly low rank, with NaN in its gaps.

    The condition reported is the ratio of its largest feature to its smallest.
    """
    rank = rng.integers(1, 4)
    noise = rng.choice([0, 1e-7, 1e-2, 1])
    M = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    M += noise * rng.standard_normal(shape)
    hardship = _HARDSHIPS[rng.integers(len(_HARDSHIPS))]
    M, report.condition = hardship(rng, M)
    report.notes += [f"{shape[0]}×{shape[1]}", f"noise {noise:g}", hardship.__name__.strip("_")]
    seen = rng.random(shape) < filled
    if rng.random() < 0.2:
        seen[rng.integers(shape[0])] = False
        report.notes.append("an empty row")
    seen[0, 0] = True
    if seen[seen.any(axis=1)][:, seen.any(axis=0)].all():
        report.kind += ", nothing to infer"
    report.size = seen.sum() + 50  # below that, the time is the interpreter's
    return np.where(seen, M * rng.choice([1, 1, 1e-8, 1e8]), np.nan)


def small_matrix(rng, report, longest=12):
    shape = tuple(rng.integers(1, longest + 1, 2))
    return hard_matrix(rng, report, shape, rng.choice([0.2, 0.35, 0.6, 0.9, 1]))


def disguised(rng, M):
    """M reordered, rescaled, and perhaps transposed or sparse; its unit; and how to undo that."""
    rows, columns = rng.permutation(M.shape[0]), rng.permutation(M.shape[1])
    unit = 10 ** rng.uniform(-6, 6)
    transposed = rng.random() < 0.5
    twin = unit * M[np.ix_(rows, columns)]
    twin = twin.T if transposed else twin
    if rng.random() < 0.5:
        seen = ~np.isnan(twin)
        twin = sparse.coo_array((twin[seen], np.nonzero(seen)), shape=twin.shape)

    def undo(X):
        return (X.T if transposed else X)[np.ix_(np.argsort(rows), np.argsort(columns))] / unit

    return twin, unit, undo


def hard_equations(rng, report, shape, count, density):
    """A with unit rows, a y that it can reach, and a unit for each equation."""
    A = rng.standard_normal((count, shape[0] * shape[1]))
    A *= rng.random(A.shape) < density
    A[np.arange(count), rng.permutation(A.shape[1])[:count]] += 1.0
    hardship = rng.choice(["as drawn", "near_duplicates", "a repeated row", "columns", "a mean"])
    if density < 1:
        hardship = "as drawn"
    if hardship == "near_duplicates":
        A[-1] = A[0] + 10 ** rng.uniform(-11, -2) * A[-1]
    elif hardship == "columns":
        A *= 10 ** rng.uniform(-2, 2, A.shape[1])
    elif hardship == "a mean":
        A += 10 ** rng.uniform(1, 7)
    A /= np.linalg.norm(A, axis=1, keepdims=True)
    report.condition = np.linalg.cond(A)
    if hardship == "a repeated row":
        A = np.vstack([A, A[0]])
    rank = rng.integers(1, 3)
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    # Powers of two, so that the scaled equations are exactly the same ones.
    units = 2.0 ** rng.integers(-30, 31, len(A))
    if rng.random() < 0.5:
        units[1:] = 1.0
    report.notes += [f"{shape[0]}×{shape[1]}", f"{count} equations", str(hardship)]
    report.size = A.size + 500
    return A, A @ truth.ravel(), units
