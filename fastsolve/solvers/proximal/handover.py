"""Let the LASSO engine finish a slow proximal solve, if the problem is one that it knows.

Proximal steps crawl on ill-conditioned columns and under tiny penalties; Newton steps do not.
"""

import numpy as np

from fastsolve.linalg.linear import forward
from fastsolve.solvers.proximal import loop, losses
from fastsolve.solvers.proximal.penalties import EXCLUDING
from fastsolve.solvers.proximal.prox import BOX, ELASTIC, Penalty, prox
from fastsolve.solvers.proximal.units import Restated
from fastsolve.solvers.regression.data import NOTHING, Effort, Regression
from fastsolve.solvers.regression.engine.problem import Model
from fastsolve.solvers.regression.families.binomial import BINOMIAL
from fastsolve.solvers.regression.families.gaussian import GAUSSIAN
from fastsolve.solvers.regression.methods import fit_one

HAND_OVER_AFTER = 2000  # proximal iterations before the engine is called


def _engine_model(problem: Restated, loss: losses.Loss) -> Model | None:
    """The penalty as the engine's, at alpha = 1; None if the engine cannot take the problem."""
    penalty = problem.penalty
    if problem.matrix is None or type(penalty) is not Penalty or penalty.groups.size:
        return None
    if loss.width > 1 or loss.kind not in (losses.SQUARED, losses.LOGISTIC):
        return None
    if penalty.kind == ELASTIC:
        l1 = np.where(penalty.first < EXCLUDING, penalty.first, np.inf)
        return Model(l1, penalty.second, loss.fit_intercept, False, False)
    if penalty.kind == BOX and (penalty.second == np.inf).all():
        for lower in (0.0, -np.inf):
            if (penalty.first == lower).all():
                return Model(np.zeros(1), np.zeros(1), loss.fit_intercept, False, lower == 0)
    return None


def finish_by_engine(problem: Restated, loss: losses.Loss, work: loop.Work) -> None:
    """If the engine takes the problem, adopt its bound, and its point if that is better."""
    if (model := _engine_model(problem, loss)) is None:
        return
    state, logistic = work.state[0], loss.kind == losses.LOGISTIC
    y, family = (loss.target / 2, BINOMIAL) if logistic else (loss.target, GAUSSIAN)
    regression = Regression(problem.matrix, problem.operator, y, NOTHING, model, None, family)
    fit = fit_one(regression, 1.0, Effort(NOTHING, state["tol"] / 2, int(state["max_iter"])))
    coef, scores = fit.coef.copy(), np.empty(y.size)
    forward(problem.operator, coef, 1, scores)
    objective = losses.evaluate(loss, scores, np.empty(y.size)) + prox(problem.penalty, coef, 0.0)
    if logistic:  # the loop's own bound may rest on an outlier; see `saturation`
        state["lower"] = state["proven"]
    loop.offer(work, coef, scores, objective)
    state["proven"] = max(state["proven"], fit.objective - fit.gap)
    loop.note_bound(work, state["proven"])
