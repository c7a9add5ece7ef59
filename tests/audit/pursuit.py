"""The audit of `basis_pursuit` and `constrained_lasso`."""

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import aslinearoperator

import fastsolve as fs
from fastsolve import compiled
from tests.audit import data
from tests.audit.data import STORAGES, decades, pick, sometimes
from tests.audit.frame import SABOTAGES, Sabotage, auditor, route
from tests.audit.linear_model import COSINE, EPSILON, LinearModel, extended


def finished_by(method):
    """The route on which `Fit.work` says that `method` found the answer."""
    return route(
        f"pursuit by {method}",
        "fastsolve.basis_pursuit",
        lambda fit, *_: fit.work.methods[-1:] == (method,),
    )


PATH = finished_by("LASSO path")
SIMPLEX = finished_by("simplex")
MULTIPLIERS = finished_by("method of multipliers")
SPLITTING = finished_by("primal-dual splitting")


def length(vector):
    return np.sqrt(extended(vector) @ extended(vector))


def draw_matrix(rng, report, n, p):
    if sometimes(rng, report, "smooth columns", 0.15):
        rows, columns = np.ogrid[:n, :p]
        A = np.exp(-((rows * p / n - columns) ** 2) / (rng.uniform(1, 4) * (p / n) ** 2))
    else:
        A = data.plain_design(rng, report, n, p, pick(rng, [1, 1, 0.3]))
    if sometimes(rng, report, "outlier", 0.15):
        A[rng.integers(n), rng.integers(p)] = decades(rng, 2, 9)
    if sometimes(rng, report, "column units"):
        A *= decades(rng, -2, 2, p)
    return A * decades(rng, -8, 8)


def row_units(rng, report, n, chance, span=8):
    units = np.ones(n)
    if sometimes(rng, report, "row units", chance):
        chosen = data.some(rng, n)
        units[chosen] = decades(rng, -span, span, chosen.size)
    return units


def spread_of(A):
    """The condition number of A as it is, whose columns' units are part of these problems."""
    values = np.linalg.svd(A[A.any(axis=1)][:, A.any(axis=0)], compute_uv=False)
    return float(values[0] / max(values[-1], 1e-300)) if values.size else 1.0


def feasible_vertex(A, y):
    """HiGHS's answer, refined until it solves Ax = y to rounding; None if it cannot be."""
    unit = np.abs(y).max() or 1.0
    found = optimize.linprog(np.ones(2 * A.shape[1]), A_eq=np.hstack([A, -A]), b_eq=y / unit)
    if not found.success:
        return None
    x = extended(unit * np.subtract(*np.split(found.x, 2)))
    for _ in range(3):
        x += np.linalg.lstsq(A, (y - A @ x).astype(float), rcond=1e-9)[0]
    return x if length(y - A @ x) <= 16 * EPSILON * length(y) else None


def draw_equations(rng, report, most_rows):
    """A and y as the user gives them, and the same equations with rows of unit length."""
    n = rng.integers(2, most_rows)
    p = n + rng.integers(-n // 3, 3 * n)
    A = draw_matrix(rng, report, n, p)
    truth = rng.permutation(data.sparse_truth(rng, p, rng.integers(1, n + 1)))
    lengths = np.linalg.norm(A, axis=1)
    balanced = A / np.where(lengths > 0, lengths, 1)[:, None]
    A *= row_units(rng, report, n, 0.4, span=20)[:, None]
    report.size, report.condition = A.size, spread_of(balanced)
    if EPSILON * np.linalg.norm(A) * length(truth) > 1e-3 * length(A @ truth) > 0:
        report.condition = np.inf  # the rounding of one long row can exceed tol·‖y‖
    return A, A @ truth, balanced, truth


def verify_equations(fit, A, y, balanced, truth, tol):
    size = np.abs(extended(fit.coef)).sum()
    assert abs(size - fit.objective) <= 1e-13 * size and fit.gap >= 0
    violation = length(y - extended(A) @ fit.coef) / (length(y) or 1)
    rounding = 64 * EPSILON * length(np.abs(A) @ np.abs(fit.coef)) / (length(y) or 1) + 1e-14
    assert violation <= tol + rounding or fit.gap == np.inf, f"{fit} is off by {violation}"
    assert getattr(fit, "residual", np.inf) >= violation - rounding
    vertex = feasible_vertex(balanced, balanced @ truth)
    best = min(np.abs(x).sum() for x in (truth, vertex) if x is not None)
    # y itself was rounded, which moves the optimum by up to the condition number times that.
    slack = best * 64 * EPSILON * spread_of(balanced)
    assert fit.objective - fit.gap <= best + slack, f"{fit}, but {best} is attained"
    if fit.converged:
        assert fit.gap <= tol * fit.objective
        hidden = length(balanced @ extended(fit.coef - truth))
        assert hidden <= 1000 * tol * length(balanced @ truth), "a long row hid the others"
    return vertex


@auditor(share=9, quick=150, routes=[PATH, SIMPLEX, MULTIPLIERS])
def pursuit_equations(rng, report):
    A, y, balanced, truth = draw_equations(rng, report, 50)
    effort = (
        {"max_iter": int(rng.integers(1, 9))} if sometimes(rng, report, "cut short", 0.1) else {}
    )
    fit = report.solve(fs.basis_pursuit, STORAGES[pick(rng, list(STORAGES))](A), y, **effort)
    verify_equations(fit, A, y, balanced, truth, 1e-6)
    rows, columns = rng.permutation(len(A)), rng.permutation(A.shape[1])
    twin = compiled.basis_pursuit(np.ascontiguousarray(A[rows][:, columns]), y[rows])
    report.converged &= twin.converged
    if fit.converged and twin.converged and report.condition < 1e6:
        assert abs(fit.objective - twin.objective) <= 3e-6 * fit.objective


@auditor(share=1, quick=15, routes=[SPLITTING])
def pursuit_operators(rng, report):
    A, y, balanced, truth = draw_equations(rng, report, 16)
    # A first-order method is not held to converging on hard data, only to telling the truth.
    fit = report.solve(fs.basis_pursuit, aslinearoperator(A), y, tol=1e-4, max_iter=1000)
    verify_equations(fit, A, y, balanced, truth, 1e-4)


def draw_point_on_path(rng, report, most):
    """A, y, and a point near the LASSO path, found without the product."""
    n, p = rng.integers(2, most), rng.integers(1, most)
    A = draw_matrix(rng, report, n, p)
    noise = data.noise_level(rng, report) * np.median(np.abs(A).max(axis=1))
    A *= row_units(rng, report, n, 0.25)[:, None]
    y = A @ rng.permutation(data.sparse_truth(rng, p)) + noise * rng.standard_normal(n)
    model = LinearModel(A, y, fit_intercept=False)
    point, last = np.zeros(p + 1, np.longdouble), decades(rng, -pick(rng, [2, 5, 10]), -0.1)
    for share in np.geomspace(1, last, 2 - int(np.log10(last)))[1:]:
        point = model.improved(point, share * model.alpha_scale())
    report.size, report.condition = A.size, spread_of(A)
    return A, y, point[:-1] / model.norms


def in_some_form(rng, report, A):
    """A, and the options that go with its form."""
    if sometimes(rng, report, "operator", 0.1):
        report.kind += " on an operator"
        return aslinearoperator(A), {"max_iter": 500}
    cut = {"max_iter": int(rng.integers(1, 9))} if sometimes(rng, report, "cut short", 0.1) else {}
    return STORAGES[pick(rng, list(STORAGES))](A), cut


def extent(A, y, *points):
    return length(y) + sum(np.linalg.norm(A, axis=0) @ np.abs(x) for x in points)


@auditor(share=4, quick=70)
def pursuit_noisy(rng, report):
    A, y, known = draw_point_on_path(rng, report, 30)
    rounding = 64 * EPSILON * extent(A, y, known)
    sigma = float(length(y - A @ known) + 2 * rounding)  # so that `known` is safely feasible
    given, effort = in_some_form(rng, report, A)
    fit = report.solve(fs.basis_pursuit, given, y, sigma, **effort)
    misfit = length(y - extended(A) @ fit.coef)
    allowed = max(sigma, 1e-12 * length(y)) + 16 * EPSILON * extent(A, y, fit.coef)
    assert misfit <= allowed or fit.gap == np.inf, f"{fit} is off by {misfit / sigma - 1}"
    assert fit.residual * length(y) >= (misfit - allowed) * (1 - 1e-9)
    assert abs(np.abs(extended(fit.coef)).sum() - fit.objective) <= 1e-13 * fit.objective
    best = np.abs(known).sum()
    assert fit.objective - fit.gap <= best * (1 + 1e-12), f"{fit}, but {best} is attained"
    assert not fit.converged or fit.gap <= 1e-6 * fit.objective


@auditor(share=4, quick=70)
def pursuit_ball(rng, report):
    A, y, known = draw_point_on_path(rng, report, 30)
    radius = float(np.abs(known).sum()) * (1 + 4 * EPSILON)
    if sometimes(rng, report, "roomy ball"):
        radius *= decades(rng, 0, 9)
    given, effort = in_some_form(rng, report, A)
    fit = report.solve(fs.constrained_lasso, given, y, radius, **effort)
    assert np.abs(extended(fit.coef)).sum() <= radius * (1 + 64 * EPSILON)
    misfit, best = length(y - extended(A) @ fit.coef), length(y - A @ known)
    error = 64 * EPSILON * extent(A, y, fit.coef, known)
    rounding = error * (2 * misfit + 100 * error)
    assert abs(misfit**2 - fit.objective) <= rounding
    hidden = 4 * COSINE * misfit * extent(A, 0 * y, fit.coef - known)
    assert fit.objective - fit.gap <= best**2 + rounding + hidden, (
        f"{fit}, but {best**2} is attained"
    )
    assert not fit.converged or fit.gap <= 1e-6 * fit.objective + rounding


_TESTS = "tests/test_audit.py tests/test_certificates.py -k pursuit"
_CERTIFICATE = "solvers/pursuit/certificate.py"
SABOTAGES |= {
    "pursuit bound always agrees": Sabotage(
        _CERTIFICATE, "max(dual_value / dual_norm, 0.0) if", "magnitudes(x)[0] if", _TESTS
    ),
    "pursuit ball bound forgives the rounding of y": Sabotage(
        _CERTIFICATE,
        "constraint.level * dual_norm - inner",
        "constraint.level * largest_correlation(task.problem, correlations, noise) - inner",
        _TESTS,
    ),
    "pursuit trusts cosines on lopsided rows": Sabotage(
        _CERTIFICATE, "_LOPSIDED = 1e7", "_LOPSIDED = 1e300", _TESTS
    ),
    "pursuit rows are never balanced": Sabotage(
        "linalg/balancing.py", "y, BALANCED)", "y, 1e300)", _TESTS
    ),
    "pursuit simplex always gives up": Sabotage(
        "solvers/pursuit/simplex.py", "range(_MOST_ROUNDS)", "range(0)", _TESTS
    ),
    "pursuit multipliers always give up": Sabotage(
        "solvers/pursuit/multipliers.py", "found.error < best.error", "found.error < 0.0", _TESTS
    ),
    "pursuit gap is finite when infeasible": Sabotage(
        "solvers/pursuit/solve.py", "if feasible else math.inf", "if feasible else 0.0", _TESTS
    ),
    "pursuit splitting bound is not scaled": Sabotage(
        "solvers/pursuit/splitting.py",
        "dual_value / dual_norm if dual_norm",
        "dual_value if dual_norm",
        _TESTS,
    ),
    "pursuit splitting rows are never balanced": Sabotage(
        "solvers/pursuit/splitting.py",
        "if sigma == 0 and not operator.frame_bound",
        "if False",
        _TESTS,
    ),
}
