"""The audit of `compiled.lasso_gram`, in exact arithmetic on the G and c that it was given."""

from fractions import Fraction

import numpy as np

from fastsolve import compiled
from tests.audit import data
from tests.audit.data import decades, pick, sometimes
from tests.audit.frame import SABOTAGES, Sabotage, auditor
from tests.audit.linear_model import EPSILON, LinearModel

exact = np.frompyfunc(Fraction, 1, 1)


def objective(G, c, alpha, ratio, w):
    w, alpha, ratio = exact(w), Fraction(alpha), Fraction(ratio)
    penalty = alpha * (ratio * np.abs(w).sum() + (1 - ratio) * (w @ w) / 2)
    return float(w @ exact(G) @ w / 2 - exact(c) @ w + penalty)


def stationary_point(G, c):
    """The exact solution of Gw = c by Gauss–Jordan elimination; 0 unless G is definite."""
    table = exact(np.column_stack([G, c]))
    for k in range(c.size):
        if table[k, k] <= 0:
            return np.zeros(c.size)
        row = table[k] / table[k, k]
        table -= np.outer(table[:, k], row)
        table[k] = row
    return table[:, -1]


def verify(fit, G, c, alpha, ratio, rivals):
    value = objective(G, c, alpha, ratio, fit.coef)
    best = min(objective(G, c, alpha, ratio, w) for w in rivals)
    rounding = 64 * EPSILON * (abs(value) + alpha * np.abs(fit.coef).sum())
    assert abs(fit.objective - value) <= rounding, f"{fit} is really at {value}"
    assert fit.objective - fit.gap <= best + rounding, f"{fit}, but {best} is attained"


@auditor(share=1, quick=60)
def lasso_on_gram(rng, report):
    n, p = rng.integers(2, 30), rng.integers(1, 12)
    X = data.plain_design(rng, report, n, p)
    y = X @ data.sparse_truth(rng, p) + data.noise_level(rng, report) * rng.standard_normal(n)
    if sometimes(rng, report, "column units"):
        X *= decades(rng, -3, 3, p)
    G, c, ratio = X.T @ X / n, X.T @ y / n, pick(rng, [1.0, 1.0, 0.5, 0.0])
    alpha = pick(rng, [0, 1, 1, 1]) * np.abs(c).max() * decades(rng, -pick(rng, [3, 12]), 0.2)
    fit = compiled.lasso_gram(G, c, alpha, ratio)
    model = LinearModel(X, y, l1_ratio=ratio, fit_intercept=False)
    rival = model.improved(model.point(fit.coef, 0.0), alpha)[:-1] / model.norms
    verify(fit, G, c, alpha, ratio, [rival.astype(float), stationary_point(G, c)])
    assert not fit.converged or fit.gap <= 1e-6 * (y @ y) / n
    # G squares the condition number. If it is singular, only the penalty limits the optimum.
    report.converged, report.condition = fit.converged, min(data.condition_number(X), 1e99) ** 2
    if (n < p or not X.any(axis=0).all()) and alpha < 1e-3 * np.abs(c).max():
        report.condition = np.inf


SABOTAGES["lasso on a Gram matrix trusts its root"] = Sabotage(
    "compiled/regression.py",
    "margin = 4.0 * charge",
    "return 0.0",
    "tests/test_audit.py tests/test_compiled.py -k gram",
)
