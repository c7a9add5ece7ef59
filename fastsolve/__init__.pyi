from . import (
    compiled as compiled,
    estimators as estimators,
    imaging as imaging,
    plot as plot,
    studies as studies,
    theory as theory,
)
from .montecarlo.estimate import Estimate as Estimate
from .montecarlo.lda import lda_error as lda_error
from .montecarlo.performance import Performance as Performance
from .montecarlo.sweep import TrialWarning as TrialWarning, sweep as sweep
from .montecarlo.table import Failure as Failure, Table as Table, WarningCount as WarningCount
from .results import ConvergenceWarning as ConvergenceWarning
from .solvers.completion.exact import complete as complete
from .solvers.completion.low_rank import LowRank as LowRank
from .solvers.completion.recovery import low_rank_recovery as low_rank_recovery
from .solvers.completion.soft_impute import (
    soft_impute as soft_impute,
    soft_impute_cv as soft_impute_cv,
    soft_impute_path as soft_impute_path,
)
from .solvers.completion.svt import svt as svt
from .solvers.cross_validation import Selection as Selection
from .solvers.fits import Fit as Fit, Path as Path, Work as Work
from .solvers.graph import Edge as Edge, Graph as Graph
from .solvers.graphical.api import (
    graphical_lasso as graphical_lasso,
    graphical_lasso_path as graphical_lasso_path,
)
from .solvers.graphical.cross_validation import graphical_lasso_cv as graphical_lasso_cv
from .solvers.proximal.api import fista as fista, ista as ista
from .solvers.proximal.penalties import (
    L1 as L1,
    Box as Box,
    ElasticNet as ElasticNet,
    GroupL1 as GroupL1,
    L1Ball as L1Ball,
    Nuclear as Nuclear,
)
from .solvers.pursuit.api import (
    basis_pursuit as basis_pursuit,
    constrained_lasso as constrained_lasso,
)
from .solvers.regression.batch import lasso_batch as lasso_batch
from .solvers.regression.lasso import lasso as lasso, lasso_cv as lasso_cv, lasso_path as lasso_path
from .solvers.regression.logistic import (
    logistic as logistic,
    logistic_cv as logistic_cv,
    logistic_path as logistic_path,
)

__version__: str
