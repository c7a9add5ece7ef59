"""The FISTA workloads. No solver fits an intercept, and the data are centred."""

from typing import Any

import numpy as np

import fastsolve as fs
from bench import lasso, problems
from bench.peers.lasso import LassoCase
from bench.workload import Method, Workload, local

# These peers have no test of their own to stop on, so each is given the fewest iterations that do.
_ITERATIONS = tuple(round(8 * 1.1**k) for k in range(60))


def _step(A: np.ndarray) -> float:
    """1/‖A‖², which the peers are given for free."""
    return float(np.linalg.norm(A, 2) ** -2)


def _modopt(case: LassoCase) -> Method:
    from modopt.opt.algorithms import ForwardBackward
    from modopt.opt.gradient import GradBasic
    from modopt.opt.linear import Identity
    from modopt.opt.proximity import SparseThreshold

    A, step = case.X, _step(case.X)

    def solve(case: LassoCase, count: float) -> np.ndarray:
        solver = ForwardBackward(
            np.zeros(A.shape[1]),
            GradBasic(case.y, A.dot, A.T.dot, verbose=False),
            SparseThreshold(Identity(), case.alphas.item() * len(A)),
            cost=None,
            beta_param=1.3 * step,
            min_beta=step,
            s_greedy=1.1,
            xi_restart=0.96,
            restart_strategy="greedy",
            auto_iterate=False,
            progress=False,
        )
        solver.iterate(int(count))
        return solver.x_final

    return Method(solve)


def _pylops(case: LassoCase) -> Method:
    import pylops

    step = _step(case.X)

    def solve(case: LassoCase, count: float) -> np.ndarray:
        options = {"eps": 2 * case.alphas.item() * len(case.X), "alpha": step, "tol": 0}
        return pylops.optimization.sparsity.fista(
            pylops.MatrixMult(case.X), case.y, niter=int(count), **options
        )[0]

    return Method(solve)


def _ours(solver: Any) -> Any:
    return lambda _: Method(
        lambda case, tol: solver(case.X, case.y, fs.L1(case.alphas.item()), tol=tol),
        lambda _, fit: fit.coef,
    )


def gaussian_case(n: int, p: int, nonzeros: int, **correlation: float) -> Any:
    def make(seed: int) -> LassoCase:
        case = lasso.centred_case(problems.gaussian(n, p, nonzeros, seed=seed, **correlation), 0.05)
        return case._replace(X=np.ascontiguousarray(case.X))

    return make


_PEERS = {"modopt": local(_modopt, _ITERATIONS), "PyLops": local(_pylops, _ITERATIONS)}

WORKLOADS = [
    Workload(key, title, target, make, _ours(solver), lasso.scorer, _PEERS)
    for key, title, target, make, solver in [
        ("fista-small", "FISTA, 100×300", 4, gaussian_case(100, 300, 10), fs.fista),
        ("fista-large", "FISTA, 800×3000", 2, gaussian_case(800, 3000, 80), fs.fista),
    ]
]


def _ball(case: LassoCase) -> Method:
    """At the radius of the penalised solution, so that the two must agree."""
    radius = np.abs(fs.lasso(case.X, case.y, case.alphas.item(), tol=1e-12).coef).sum()
    return Method(
        lambda case, tol: fs.constrained_lasso(case.X, case.y, radius, tol=tol),
        lambda _, fit: fit.coef,
    )


WORKLOADS += [
    Workload(
        f"{key}-{size}",
        f"{title}, {n}×{p}",
        None,
        gaussian_case(n, p, n // 10),
        ours,
        lasso.scorer,
        {},
    )
    for key, title, ours in [("ista", "ISTA", _ours(fs.ista)), ("ball", "L1-ball LASSO", _ball)]
    for size, n, p in [("small", 100, 300), ("large", 800, 3000)]
]
