"""The documented objective of `lasso` and `logistic` in extended precision, and a search for a
better point than the one returned."""

import numpy as np
from scipy import optimize, special

from tests.audit.data import condition_number

EPSILON, COSINE = 2.0**-52, 1e-12  # the cosine is the documented one, for free columns


def extended(values):
    return np.asarray(values, np.longdouble)


class LinearModel:
    """Points are held as coefficients of centred unit columns, with the mean score last."""

    def __init__(
        self,
        X,
        y,
        logistic=False,
        l1_ratio=1.0,
        penalty_weight=None,
        sample_weight=None,
        fit_intercept=True,
        standardize=False,
        positive=False,
    ):
        n, p = X.shape
        weights = np.ones(n) if sample_weight is None else sample_weight
        rows = weights > 0
        self.weights = extended(weights[rows]) / extended(weights).sum()
        self.logistic, self.positive = logistic, positive
        self.y_origin = y[weights.argmax()] if fit_intercept and not logistic else 0.0
        self.y = extended(y[rows]) - self.y_origin

        origin = extended(X[weights.argmax()])
        shifted = X[rows] - origin
        shift = self.weights @ shifted
        deviations = np.sqrt(self.weights @ (shifted - shift) ** 2)
        constant = deviations <= 64 * EPSILON * np.abs(origin + shift)
        self.means = (origin + shift) * fit_intercept
        columns = (shifted - shift) * ~constant if fit_intercept else extended(X[rows])
        norms = np.sqrt(self.weights @ columns**2)

        v = np.ones(p) if penalty_weight is None else penalty_weight
        self.allowed = np.append((norms > 0) & np.isfinite(v), fit_intercept)
        self.norms = np.where(norms > 0, norms, 1)
        self.A = np.column_stack([columns / self.norms, np.ones(len(columns))])
        unit = (np.where(constant, 1, deviations) if standardize else 1) / self.norms
        v = np.where(np.isfinite(v), v, 0)
        self.l1 = np.append(v * l1_ratio * unit, 0)
        self.l2 = np.append(v * (1 - l1_ratio) * unit**2, 0)
        level = self.weights @ self.y * fit_intercept
        self.spread = float(np.sqrt(self.weights @ (self.y - level) ** 2))

    def point(self, coef, intercept):
        return np.append(coef * self.norms, extended(intercept) - self.y_origin + self.means @ coef)

    def alpha_scale(self):
        """About the largest useful penalty."""
        origin = self.weights @ self.y if self.allowed[-1] else 0.5 * self.logistic
        forces = np.abs((self.weights * (self.y - origin)) @ self.A)
        strength = self.l1 if self.l1.any() else self.l2
        counted = self.allowed & (strength > 0)
        return float((forces[counted] / strength[counted]).max(initial=0)) or 1.0

    def _losses(self, scores):
        """Each row's loss, its negative gradient and its curvature."""
        if not self.logistic:
            return (self.y - scores) ** 2 / 2, self.y - scores, np.ones(len(scores))
        margins = (2 * self.y - 1) * scores
        wrong = special.expit(-margins)
        return np.logaddexp(0, -margins), (2 * self.y - 1) * wrong, wrong * special.expit(margins)

    def _scores(self, point):
        support = np.flatnonzero(point)
        return self.A[:, support] @ point[support]

    def _penalty(self, point, alpha):
        return alpha * (self.l1 @ np.abs(point) + self.l2 @ point**2 / 2)

    def objective(self, point, alpha):
        return self.weights @ self._losses(self._scores(point))[0] + self._penalty(point, alpha)

    def _newton_step(self, point, alpha, entrants):
        """On the support and the worst `entrants` violators, with their signs held."""
        _, residual, curvature = self._losses(self._scores(point))
        gradient = (self.weights * residual) @ self.A - alpha * self.l2 * point
        signed = np.append(np.full(point.size - 1, self.positive), False)
        excess = np.where(signed, gradient, np.abs(gradient)) - alpha * self.l1
        excess[(point != 0) | ~self.allowed] = 0
        face = point != 0
        worst = np.argsort(-excess)[:entrants]
        face[worst[excess[worst] > 0]] = True
        signs = np.where(point != 0, np.sign(point), np.sign(gradient))

        root = np.sqrt(self.weights * curvature)[:, None] * self.A[:, face]
        root = np.vstack([root, np.diag(np.sqrt(alpha * self.l2[face]))]).astype(float)
        lengths = np.linalg.norm(root, axis=0) + 1e-150
        step = np.zeros(point.size, np.longdouble)
        if face.any():
            _, values, basis = np.linalg.svd(root / lengths, full_matrices=False)
            slope = (gradient - alpha * self.l1 * signs)[face] / lengths
            step[face] = (basis @ slope) / (values**2 + 1e-26) @ basis / lengths
        return step, signs * (signed | (alpha * self.l1 > 0))

    def improved(self, point, alpha, rounds=60):
        """The best point that an active-set Newton method finds from this one."""
        value, entrants = self.objective(point, alpha), 3
        for _ in range(rounds):
            step, signs = self._newton_step(point, alpha, entrants)
            closing = (signs * step < 0) & (point != 0)
            first_zero = (-point[closing] / step[closing]).min(initial=1) * (1 + 1e-17)
            for length in (1, first_zero, *first_zero * 0.25 ** np.arange(1, 4)):
                trial = point + length * step
                trial[signs * trial < 0] = 0
                if (lower := self.objective(trial, alpha)) < value * (1 - 1e-13):
                    point, value, entrants = trial, lower, 3
                    break
            else:
                if entrants == 0:
                    break
                entrants //= 3  # three violators, then one, then none
        return point

    def rounding(self, point, alpha):
        """How far the objective can move if every entry of X and y moves in its last few bits."""
        _, residual, curvature = self._losses(self._scores(point))
        residual_norm = np.sqrt(self.weights @ residual**2)
        size = np.abs(point[:-1]).sum() + self.spread
        # The intercept holds the means, and is one float64; at its optimum that hardly shows.
        level = np.abs(point[:-1] * self.means / self.norms).sum() + abs(point[-1] + self.y_origin)
        error = 64 * EPSILON * size
        level_error = 4 * EPSILON * level
        first_order = error * residual_norm + 256 * EPSILON * self.objective(point, alpha)
        first_order += level_error * abs(self.weights @ residual) * self.allowed[-1]
        return first_order + (error + level_error) ** 2 * (self.weights @ curvature)

    def cosine_allowance(self, point, better, alpha):
        """What the documented cosine lets the free columns hide."""
        residual = self._losses(self._scores(point))[1]
        noise = COSINE * np.sqrt(self.weights @ residual**2)
        return 2 * noise * np.abs(better - point)[alpha * self.l1 < noise].sum()

    def condition(self, point, alpha):
        """Of the columns that the solution rests on, in the loss's curvature."""
        face = self.allowed & ((point != 0) | (alpha * self.l1 == 0))
        curvature = self._losses(self._scores(point))[2]
        root = np.sqrt(self.weights * curvature)[:, None] * self.A[:, face]
        ridge = np.diag(np.sqrt(alpha * self.l2[face]))
        return condition_number(np.vstack([root, ridge]).astype(float))

    def verify(self, fit, alpha, tol, report):
        """Assert that the fit's certificate is true, and return the best value known."""
        assert np.isfinite([*fit.coef, fit.intercept, fit.objective]).all() and fit.gap >= 0
        assert not fit.coef[~self.allowed[:-1]].any(), "an excluded or constant column is used"
        assert not self.positive or (fit.coef >= 0).all()
        point = self.point(fit.coef, fit.intercept)
        value, rounding = self.objective(point, alpha), self.rounding(point, alpha)
        error = abs(value - fit.objective)
        assert error <= rounding + min(fit.gap, tol * value), f"{fit} is really at {value}"

        better = self.improved(point, alpha)
        best = self.objective(better, alpha)
        slack = (
            rounding + self.rounding(better, alpha) + self.cosine_allowance(point, better, alpha)
        )
        assert fit.objective - fit.gap <= best + slack, f"{fit}, but {best} is attained"
        if fit.converged:
            assert fit.gap <= tol * value + rounding, f"{fit} does not meet {tol}"
        else:
            report.condition = max(report.condition, self.condition(better, alpha))
        return best + slack


def separates(signed_rows):
    """Whether some direction raises a margin and lowers none.

    By Stiemke's theorem, one does unless the rows balance under some positive weights.
    """
    # Not nnls, which fails on repeated rows in SciPy 1.14.
    target = -signed_rows.sum(axis=0)
    found = optimize.lsq_linear(signed_rows.T, target, (0, np.inf), "bvls", tol=1e-14)
    return np.linalg.norm(found.fun) > 1e-9
