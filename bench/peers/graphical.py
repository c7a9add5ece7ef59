"""Graphical lasso peers. The diagonal is not penalised."""

import contextlib
import io
from typing import NamedTuple

import numpy as np

from bench.peers.remote import remote
from bench.workload import Entrant, Method, local


class GraphicalCase(NamedTuple):
    S: np.ndarray
    alphas: np.ndarray


def _scikit_learn(_: GraphicalCase) -> Method:
    from sklearn.covariance import graphical_lasso

    def solve(case: GraphicalCase, tol: float) -> np.ndarray:
        try:
            return graphical_lasso(case.S, case.alphas.item(), tol=tol, enet_tol=tol)[1]
        except FloatingPointError:  # "the system is too ill-conditioned"
            return np.zeros_like(case.S)

    return Method(solve)


def _gglasso(_: GraphicalCase) -> Method:
    from gglasso.solver.single_admm_solver import block_SGL

    def solve(case: GraphicalCase, tol: float) -> np.ndarray:
        with contextlib.redirect_stdout(io.StringIO()):
            return block_SGL(case.S, case.alphas.item(), np.eye(len(case.S)), tol=tol, rtol=tol)[
                "Theta"
            ]

    solve(GraphicalCase(np.eye(2) + 1, np.array([0.1])), 0.1)  # compile
    return Method(solve)


GLASSO_FAST = remote("FASTSOLVE_GLASSO_RSCRIPT", "Rscript", "bench/peers/glassofast.R")
PEERS: dict[str, Entrant] = {
    "glassoFast": GLASSO_FAST,
    "scikit-learn": local(_scikit_learn),
    "GGLasso": local(_gglasso),
}
