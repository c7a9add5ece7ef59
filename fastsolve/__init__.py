"""Fast, certified sparse estimation and Monte Carlo error probabilities."""

from fastsolve import theory
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.lda import lda_error
from fastsolve.montecarlo.sweep import TrialWarning, sweep
from fastsolve.montecarlo.table import Failure, Table
from fastsolve.results import ConvergenceWarning
from fastsolve.solvers.completion.exact import complete
from fastsolve.solvers.completion.low_rank import LowRank
from fastsolve.solvers.completion.recovery import low_rank_recovery
from fastsolve.solvers.completion.soft_impute import soft_impute, soft_impute_cv, soft_impute_path
from fastsolve.solvers.completion.svt import svt
from fastsolve.solvers.constrained import basis_pursuit, constrained_lasso
from fastsolve.solvers.cross_validation import Selection
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.graph import Edge, Graph
from fastsolve.solvers.graphical import graphical_lasso, graphical_lasso_path
from fastsolve.solvers.graphical_cv import graphical_lasso_cv
from fastsolve.solvers.lasso import lasso, lasso_cv, lasso_path
from fastsolve.solvers.lasso_batch import lasso_batch
from fastsolve.solvers.logistic import logistic, logistic_cv, logistic_path
from fastsolve.solvers.penalties import L1, Box, ElasticNet, GroupL1, L1Ball, Nuclear
from fastsolve.solvers.proximal import fista, ista

__version__ = "0.1.0"

__all__ = [
    "L1",
    "Box",
    "ConvergenceWarning",
    "Edge",
    "ElasticNet",
    "Estimate",
    "Failure",
    "Fit",
    "Graph",
    "GroupL1",
    "L1Ball",
    "LowRank",
    "Nuclear",
    "Path",
    "Selection",
    "Table",
    "TrialWarning",
    "basis_pursuit",
    "complete",
    "constrained_lasso",
    "fista",
    "graphical_lasso",
    "graphical_lasso_cv",
    "graphical_lasso_path",
    "ista",
    "lasso",
    "lasso_batch",
    "lasso_cv",
    "lasso_path",
    "lda_error",
    "logistic",
    "logistic_cv",
    "logistic_path",
    "low_rank_recovery",
    "soft_impute",
    "soft_impute_cv",
    "soft_impute_path",
    "svt",
    "sweep",
    "theory",
]
