import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

from bench.references.regression import ElasticNet

ROOT = Path(__file__).parents[1]
STORAGES = {"C": np.ascontiguousarray, "F": np.asfortranarray, "csc": sparse.csc_array}


def regression(n, p, seed=0, density=1.0, common=0.0, noise=0.3):
    """A design with nonzero means and unequal scales, and a response to a few of its columns."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - common) * rng.standard_normal((n, p)) + np.sqrt(common) * rng.standard_normal(
        (n, 1)
    )
    X = (X + 1) * rng.uniform(0.5, 2, p) * (rng.random((n, p)) < density)
    return X, X[:, :8] @ rng.standard_normal(min(p, 8)) + 3 + noise * rng.standard_normal(n)


def kkt_violation(X, y, alpha, fit, **options):
    """The worst breach of the optimality conditions, relative to ‖column‖·‖y‖."""
    net = ElasticNet(X, y, alpha, **options)
    centred = net.X - net.fit_intercept * (net.weights @ net.X)
    residual = net.weights * (net.y - net.X @ fit.coef - fit.intercept)
    force = centred.T @ residual - net.l2 * fit.coef
    at_zero = np.maximum((force if net.positive else np.abs(force)) - net.l1, 0)
    breach = np.where(fit.coef == 0, at_zero, np.abs(force - net.l1 * np.sign(fit.coef)))
    norms = np.sqrt(net.weights @ centred**2)
    counted = ~net.excluded & (norms > 0) & ~(net.constant & net.fit_intercept)
    worst = (breach[counted] / norms[counted]).max(initial=abs(residual.sum()) * net.fit_intercept)
    return worst / (np.sqrt(net.weights @ net.y**2) or 1.0)


def run_python(code, **options):
    """Run `code` in a new interpreter and return what it prints."""
    options.setdefault("cwd", ROOT)
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
