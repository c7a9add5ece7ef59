"""Let the LASSO engine finish a slow proximal solve, if the problem is one that it knows.

Proximal steps crawl on ill-conditioned columns and under tiny penalties; Newton steps do not.
"""

import numpy as np

from fastsolve.linalg.linear import forward
from fastsolve.solvers.fits import Work
from fastsolve.solvers.proximal.certificate import note_bound, offer_point
from fastsolve.solvers.proximal.intercept import evaluate
from fastsolve.solvers.proximal.losses import LOGISTIC, SQUARED, Loss
from fastsolve.solvers.proximal.prox import AS_INFINITE, BOX, ELASTIC, Penalty, prox
from fastsolve.solvers.proximal.units import Restated
from fastsolve.solvers.proximal.workspace import Workspace
from fastsolve.solvers.regression.data import Effort, Regression
from fastsolve.solvers.regression.engine.problem import Model
from fastsolve.solvers.regression.families.binomial import BINOMIAL
from fastsolve.solvers.regression.families.gaussian import GAUSSIAN
from fastsolve.solvers.regression.methods import fit_one
from fastsolve.solvers.regression.options import NOTHING


def _engine_model(problem: Restated, loss: Loss) -> Model | None:
    """The penalty as the engine's, at alpha = 1; None if the engine cannot take the problem."""
    penalty = problem.penalty
    if problem.matrix is None or type(penalty) is not Penalty or penalty.groups.size:
        return None
    if loss.width > 1 or loss.kind not in (SQUARED, LOGISTIC):
        return None
    unpenalised = Model(
        l1_weight=np.zeros(1),
        l2_weight=np.zeros(1),
        fit_intercept=loss.fit_intercept,
        standardize=False,
        positive=False,
    )
    if penalty.kind == ELASTIC:
        l1 = np.where(penalty.first < AS_INFINITE, penalty.first, np.inf)
        return unpenalised._replace(l1_weight=l1, l2_weight=penalty.second)
    if penalty.kind == BOX and (penalty.second == np.inf).all():
        if (penalty.first == 0).all():
            return unpenalised._replace(positive=True)
        if (penalty.first == -np.inf).all():
            return unpenalised
    return None


def finish_by_engine(problem: Restated, loss: Loss, work: Workspace) -> Work | None:
    """Adopt the engine's bound, and its point if that is better.

    Return what the engine did, or None if it cannot take the problem.
    """
    model = _engine_model(problem, loss)
    if model is None:
        return None
    state = work.state[0]
    is_logistic = loss.kind == LOGISTIC
    y = loss.target / 2 if is_logistic else loss.target
    family = BINOMIAL if is_logistic else GAUSSIAN
    regression = Regression(problem.matrix, problem.operator, y, NOTHING, model, None, family)
    fit = fit_one(regression, 1.0, Effort(NOTHING, state["tol"] / 2, int(state["max_iter"])))

    coef = fit.coef.copy()
    scores = np.empty(y.size)
    forward(problem.operator, coef, 1, scores)
    state["products"] += 1
    objective = evaluate(loss, scores, np.empty(y.size)) + prox(problem.penalty, coef, 0.0)
    if is_logistic:  # The loop's own bound may rest on an outlier; see `outliers`.
        state["bound"] = state["proven_bound"]
    offer_point(work, coef, scores, objective)
    state["proven_bound"] = max(state["proven_bound"], fit.objective - fit.gap)
    note_bound(work.state, state["proven_bound"])
    return fit.work or Work()
