"""Seeded hard data. Each generator notes in the report what it did."""

import numpy as np
from scipy import sparse

STORAGES = {"C": np.ascontiguousarray, "F": np.asfortranarray, "csc": sparse.csc_array}


def sometimes(rng, report, note, chance=0.2):
    taken = rng.random() < chance
    if taken:
        report.notes.append(note)
    return taken


def decades(rng, low, high, size=None):
    return 10.0 ** rng.uniform(low, high, size)


def pick(rng, options):
    return options[rng.integers(len(options))]


def some(rng, count):
    """One of `count` positions, a few of them, or all."""
    return rng.permutation(count)[: pick(rng, [1, 1, 3, count])]


def plain_design(rng, report, n, p, density=1.0):
    """Columns of like size, which may be correlated, trending or all but copies of each other."""
    X = rng.standard_normal((n, p))
    if sometimes(rng, report, "correlated"):
        X += decades(rng, -0.5, 1) * rng.standard_normal((n, 1))
    if sometimes(rng, report, "trending"):
        X[:, some(rng, p)] += np.linspace(0, decades(rng, 0, 3), n)[:, None]
    if sometimes(rng, report, "whole numbers", 0.1):
        X = X.round()
    X *= rng.random((n, p)) < density
    if p > 2 and sometimes(rng, report, "near-duplicates"):
        X[:, 1] = X[:, 0] + pick(rng, [0, 1, 1, 1]) * decades(rng, -9, -1) * X[:, 1]
    return X


def in_odd_units(rng, report, X, rows=True, means=True):
    """X with outliers and huge means, and with rows and columns in far different units."""
    X = X.copy()
    n, p = X.shape
    if sometimes(rng, report, "outlier", 0.15):
        X[rng.integers(n), rng.integers(p)] = pick(rng, [-1, 1]) * decades(rng, 3, 12)
    if rows and sometimes(rng, report, "row units", 0.15):
        chosen = some(rng, n)
        X[chosen] *= decades(rng, -8, 8, (chosen.size, 1))
    if means and sometimes(rng, report, "huge means"):
        chosen = some(rng, p)
        X[:, chosen] += decades(rng, 2, 13, chosen.size)
    if sometimes(rng, report, "column units", 0.3):
        X *= decades(rng, -8, 8, p)
    return X


def sparse_truth(rng, p, most=8):
    truth = np.zeros(p)
    truth[: min(p, most)] = rng.standard_normal(min(p, most))
    return truth


def noise_level(rng, report):
    near_perfect = sometimes(rng, report, "near-perfect fit")
    return pick(rng, [0, 1, 1]) * decades(rng, -12, -3) if near_perfect else decades(rng, -1, 0.5)


def row_weights(rng, report, n):
    """None, or weights over as many as twenty decades, which may be sorted and hold zeros."""
    if not sometimes(rng, report, "weights", 0.5):
        return None
    weights = decades(rng, -pick(rng, [1, 6, 20]), 0, n)
    if sometimes(rng, report, "sorted weights", 0.5):
        weights.sort()
    if sometimes(rng, report, "zero weights"):
        weights[rng.permutation(n)[: n // 4]] = 0.0
    return weights


def condition_number(A):
    """Of the nonzero columns at unit length, counting only as many as the shorter side allows."""
    norms = np.linalg.norm(A, axis=0)
    A = A[:, norms > 0] / norms[norms > 0]
    values = np.linalg.svd(A[A.any(axis=1)], compute_uv=False)
    return float(values[0] / max(values[-1], 1e-300)) if values.size else 1.0
