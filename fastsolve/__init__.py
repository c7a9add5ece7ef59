"""Fast, certified sparse estimation and Monte Carlo error probabilities."""

from fastsolve import theory
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.lda import lda_error
from fastsolve.results import ConvergenceWarning
from fastsolve.solvers.cross_validation import Selection
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.graph import Edge, Graph
from fastsolve.solvers.graphical import graphical_lasso, graphical_lasso_path
from fastsolve.solvers.graphical_cv import graphical_lasso_cv
from fastsolve.solvers.lasso import lasso, lasso_path
from fastsolve.solvers.lasso_batch import lasso_batch
from fastsolve.solvers.lasso_cv import lasso_cv

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "Edge",
    "Estimate",
    "Fit",
    "Graph",
    "Path",
    "Selection",
    "graphical_lasso",
    "graphical_lasso_cv",
    "graphical_lasso_path",
    "lasso",
    "lasso_batch",
    "lasso_cv",
    "lasso_path",
    "lda_error",
    "theory",
]
