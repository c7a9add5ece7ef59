"""The audit of the graphical lasso: each gap worked out again in extended precision."""

import numpy as np

import fastsolve as fs
from fastsolve.parallel import one_blas_thread
from fastsolve.solvers.graphical import driver, inputs, methods
from tests.audit.compiled_calls import solve_compiled
from tests.audit.frame import SABOTAGES, Sabotage, auditor, route

EPS = np.finfo(float).eps
_DRIVER = "fastsolve.solvers.graphical.driver"


def _route_of(name, method):
    """Taken by a solve that converged, and for which this was the last method needed."""

    def taken(solution, *_):
        return solution.graph.converged and solution.method == method

    return route(name, f"{_DRIVER}._solve_by", taken)


FIRST = _route_of("graphical first attempt", methods.FIRST_ATTEMPT)
SECOND = _route_of("graphical second attempt", methods.SECOND_ATTEMPT)
REFIT = _route_of("graphical refit", methods.REFIT)
UNPENALISED = route("graphical alpha=0", f"{_DRIVER}.maximum_likelihood")


def solve_by(method, S, alpha, tol=1e-6, max_iter=10_000):
    """The driver's `Solution`, with one method forced."""
    settings = inputs.Settings(
        penalize_diagonal=False, tol=tol, max_iter=max_iter, workers=1, names=None, method=method
    )
    return driver.solve(inputs.check_covariance(S), alpha, settings)


def log_det(matrix):
    """By elimination in the matrix's own precision; −inf unless it is positive definite."""
    rest, total = matrix.copy(), 0
    for j in range(len(rest)):
        if not rest[j, j] > 0:
            return -np.inf
        total += np.log(rest[j, j])
        rest[j + 1 :, j + 1 :] -= np.outer(rest[j + 1 :, j] / rest[j, j], rest[j, j + 1 :])
    return total


def penalties_of(alpha, p, diagonal=False):
    return np.where(np.eye(p, dtype=bool) & (not diagonal), 0.0, alpha)


def objective_at(S, penalties, precision):
    precision = precision.astype(np.longdouble)
    linked = precision != 0
    return (S * precision).sum() - log_det(precision) + penalties[linked] @ abs(precision[linked])


def check_graph(S, penalties, graph, tol=1e-6):
    """Prove the gap, and return the objective. Any definite W within alpha of S bounds it below."""
    S = (S.astype(np.longdouble) + S.T) / 2
    p = len(S)
    assert (graph.precision == graph.precision.T).all()
    objective = objective_at(S, penalties, graph.precision)
    dual = np.clip(graph.covariance, S - penalties, S + penalties)
    lower = log_det(dual) + p
    deviations = np.sqrt(graph.covariance.diagonal())
    units = np.outer(deviations, deviations)
    assert (abs(dual - graph.covariance) <= 1e-13 * units).all()
    assert np.isfinite(objective) and np.isfinite(graph.gap)

    # The gap has to pay for the rounding of Θ; only that of the logarithms is excused.
    logarithms = 8 * EPS * (p + 2 * abs(np.log(deviations)).sum() + abs(objective))
    rounding = 4 * EPS * abs(graph.precision * units).sum()
    assert abs(graph.objective - objective) <= rounding + logarithms
    assert graph.objective - graph.gap <= lower + logarithms
    assert graph.gap <= max(tol * p, 2 * rounding) * (1 + 1e-9) or not graph.converged
    return objective


def _condition(graph):
    deviations = np.sqrt(graph.covariance.diagonal())
    return np.linalg.cond(graph.covariance / np.outer(deviations, deviations))


def hard_rows(rng, report, n, p):
    X = rng.standard_normal((n, p)) @ (np.eye(p) + (rng.random((p, p)) < 2 / p))
    hardship = rng.choice(["as drawn", "common factor", "near-duplicates", "outlier", "trend"])
    if hardship == "common factor":
        X += 10 ** rng.uniform(0, 3) * rng.standard_normal((n, 1))
    elif hardship == "near-duplicates":
        X = X[:, rng.integers(p, size=p)] + rng.choice([0, 1e-7, 1e-3]) * X
    elif hardship == "outlier":
        X[0] *= 10 ** rng.uniform(1, 4)
    elif hardship == "trend":
        X = X.cumsum(axis=0).cumsum(axis=1)
    report.notes += [f"{n}×{p}", str(hardship)]
    if rng.random() < 0.3:
        X *= 10 ** rng.uniform(-3, 3, p)
        report.notes.append("far different units")
    report.size = p**2 + 100  # below that, the time is the interpreter's
    return X * rng.choice([1, 1, 1e-30, 1e30])


def _symmetric_draw(rng, values, p):
    upper = np.triu(rng.choice(values, (p, p)))
    return upper + np.triu(upper, 1).T


def hard_problem(rng, report, decades, matrices=True):
    """S, and a penalty that leaves it a solution."""
    p = int(rng.integers(2, rng.choice([8, 20, 36])))
    S = np.cov(hard_rows(rng, report, int(rng.choice([2, 2 + p // 2, p + 1, 5 * p])), p).T)
    share = 10 ** rng.uniform(-decades[1], -decades[0])
    report.notes.append(f"alpha {share:.0e} of the largest")
    report.kind += f", alpha near 1e{2 * round(np.log10(share) / 2)}"
    alpha = share * abs(S - np.diag(S.diagonal())).max()
    units = np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    form = rng.choice(["number", "matrix", "indefinite"], p=[0.5, 0.3, 0.2]) if matrices else ""
    if form == "matrix":
        # A free entry needs a definite S; elsewhere, shrinking towards the diagonal makes it so.
        S = S + share * np.diag(S.diagonal())
        alpha = share * units * _symmetric_draw(rng, [0, 0.1, 1, 1, np.inf], p)
        np.fill_diagonal(alpha, share * S.diagonal())
    elif form == "indefinite":
        alpha = share * units
        S = S + np.where(np.eye(p), 0, alpha * _symmetric_draw(rng, [-0.8, 0.8], p))
    report.notes.append(str(form) or "number")
    return S, alpha


def limits(rng, report):
    """Mostly the defaults; otherwise a loose or tight tolerance, or a solve that is cut short."""
    options = [
        {},
        {},
        {},
        {"tol": 10 ** rng.uniform(-4, 0)},
        {"tol": 1e-11},
        {"max_iter": int(rng.choice([1, 2, 3, 8, 45]))},
    ][rng.integers(6)]
    report.notes += [f"{name}={value:g}" for name, value in options.items()]
    return options


def _audit_one(rng, report, S, alpha, options):
    """Check a solve, and another of the same problem with its variables reordered and rescaled."""
    p = len(S)
    diagonal = bool(rng.random() < 0.2)
    penalties = penalties_of(alpha, p, diagonal)
    graph = report.solve(fs.graphical_lasso, S, alpha, penalize_diagonal=diagonal, **options)
    report.condition = _condition(graph)
    objective = check_graph(S, penalties, graph, options.get("tol", 1e-6))

    order = np.ix_(*[rng.permutation(p)] * 2)
    scales = 2.0 ** rng.integers(-20, 21, p)  # powers of two, so that the problem is the same
    units = np.outer(scales, scales)
    S, penalties = S[order] * units, penalties[order] * units
    twin = report.solve(fs.graphical_lasso, S, penalties, penalize_diagonal=True)
    report.condition = max(report.condition, _condition(twin))
    # The gap is of second order, so a hundredth of the tolerance asks for one more digit.
    report.condition *= np.sqrt(1e-6 / min(options.get("tol", 1), 1e-6))
    shift = 2 * np.log(scales).sum()
    other = check_graph(S, penalties, twin) - shift
    assert graph.objective - graph.gap <= other + 1e-11
    assert twin.objective - twin.gap - shift <= objective + 1e-11


@auditor(6, 250, [FIRST, SECOND])
def graphical_lasso(rng, report):
    S, alpha = hard_problem(rng, report, (-0.5, rng.choice([2, 6])))
    _audit_one(rng, report, S, alpha, limits(rng, report))


def tiny_penalty_problem(rng, report):
    """The solution is all but singular, and near the limit of float64."""
    p = int(rng.integers(6, 20))
    X = rng.standard_normal((int(rng.integers(2, 6)), p)) * np.logspace(0, rng.uniform(0, 6), p)
    S = np.cov(X.T)
    report.size = p**2
    return S, S.max() * 10 ** rng.uniform(-11, -8)


@auditor(1, 30, [REFIT])
def graphical_tiny_penalty(rng, report):
    _audit_one(rng, report, *tiny_penalty_problem(rng, report), {})


@auditor(2, 60, [FIRST, SECOND, REFIT])
def graphical_forced_methods(rng, report):
    """Each method gives a true gap, even on a problem that would not have reached it."""
    S, alpha = hard_problem(rng, report, (-0.5, 4))
    options = limits(rng, report)
    penalties = penalties_of(alpha, len(S))
    objectives, bounds = [], []
    for method in (methods.FIRST_ATTEMPT, methods.SECOND_ATTEMPT, methods.REFIT):
        graph = solve_by(method, S, alpha, **options).graph
        if graph.converged or method != methods.FIRST_ATTEMPT:  # which has no answer if it fails
            objectives.append(check_graph(S, penalties, graph, options.get("tol", 1e-6)))
            bounds.append(graph.objective - graph.gap)
    assert max(bounds) <= min(objectives) + 1e-11


@auditor(1, 200, [UNPENALISED])
def graphical_no_penalty(rng, report):
    p = int(rng.integers(1, 25))
    S = np.cov(hard_rows(rng, report, p + int(rng.integers(1, 40)), p).T).reshape(p, p)
    report.condition = np.linalg.cond(S / np.sqrt(np.outer(S.diagonal(), S.diagonal())))
    try:
        graph = report.solve(fs.graphical_lasso, S, 0 if p % 2 else np.zeros((p, p)))
    except ValueError as error:
        assert "singular" in str(error) and report.condition > 1e11
    else:
        check_graph(S, np.zeros((p, p)), graph)


@auditor(2, 40)
def graphical_path(rng, report):
    S, alpha = hard_problem(rng, report, (0, 4), matrices=False)
    options = limits(rng, report)
    alphas = rng.permutation(alpha * np.array([1, 1, 2, 10, 1e3]))
    graphs = report.solve(fs.graphical_lasso_path, S, alphas, **options)
    report.condition = max(map(_condition, graphs))
    assert [graph.alpha for graph in graphs] == alphas.tolist()
    for graph in graphs:
        check_graph(S, penalties_of(graph.alpha, len(S)), graph, options.get("tol", 1e-6))
    last = graphs[int(np.argmin(alphas))]
    init = graphs[0] if rng.random() < 0.5 else None
    single = report.solve(fs.graphical_lasso, S, alpha, init=init)
    assert last.objective - last.gap <= check_graph(S, penalties_of(alpha, len(S)), single) + 1e-11


@auditor(1, 25)
def graphical_cv(rng, report):
    """The refit is certified for the rows as they were given, however large their means."""
    p = int(rng.integers(2, 9))
    X = hard_rows(rng, report, int(rng.integers(8, 60)), p)
    X += X.std(axis=0) * rng.choice([0, 1e4, 1e9])
    criterion = rng.choice(["likelihood", "ebic"])
    standardize = bool(rng.random() < 0.7)
    options = {"cv": 3, "criterion": criterion, "standardize": standardize, "workers": 1}

    def choose():
        chosen = fs.graphical_lasso_cv(X, 6, **options)
        assert np.isfinite(chosen.fold_scores).all()
        assert chosen.best.alpha == chosen.alphas[np.argmin(chosen.scores)]
        return chosen.best

    graph = report.solve(choose)
    report.condition = _condition(graph)
    centred = X.astype(np.longdouble) - X[0]
    centred -= centred.mean(axis=0)
    S = centred.T @ centred / len(X)
    units = np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    penalties = penalties_of(graph.alpha, p) * (units if standardize else 1)
    shift = np.log(S.diagonal()).sum() if standardize else 0
    objective = objective_at(S, penalties, graph.precision) - shift
    lower = log_det(np.clip(graph.covariance, S - penalties, S + penalties)) + p - shift
    # Forming S in float64 moves each correlation by a few roundings.
    rounding = 1e-11 + 16 * EPS * abs(graph.precision * units).sum()
    assert abs(graph.objective - objective) <= rounding
    assert graph.objective - graph.gap <= lower + rounding
    assert graph.gap <= 1e-6 * p + rounding or not graph.converged


def _compare_interfaces(report, S, alpha, options):
    """Both call one driver, so they take the same steps. The spies see the steps of Python's."""
    S = (S + S.T) / 2
    with one_blas_thread():  # or the refit's rounding could depend on the count
        graph = solve_compiled(report, fs.compiled.graphical_lasso, S, alpha, **options)
        expected = report.solve(fs.graphical_lasso, S, alpha, **options)
    report.condition = _condition(graph)
    penalties = penalties_of(alpha, len(S))
    check_graph(S, penalties, graph, options.get("tol", 1e-6))
    assert (graph.converged, graph.n_iter) == (expected.converged, expected.n_iter)
    assert (graph.precision == expected.precision).all()
    assert (graph.covariance == expected.covariance).all()
    assert np.isclose(graph.gap, expected.gap, rtol=1e-12, atol=0)
    best = report.solve(fs.graphical_lasso, S, alpha) if options else expected
    assert graph.objective - graph.gap <= objective_at(S, penalties, best.precision) + 1e-11


@auditor(2, 60, [FIRST, SECOND])
def compiled_graphical_lasso(rng, report):
    S, alpha = hard_problem(rng, report, (-0.5, 5), matrices=False)
    _compare_interfaces(report, S, alpha, limits(rng, report))


@auditor(1, 30, [SECOND, REFIT])
def compiled_graphical_tiny_penalty(rng, report):
    _compare_interfaces(report, *tiny_penalty_problem(rng, report), {})


_AUDIT = "tests/test_audit.py::test_certificates_hold_on_every_route -k graphical"


def _sabotage(name, file, old, new, tests=_AUDIT):
    SABOTAGES[f"graphical: {name}"] = Sabotage(f"solvers/graphical/{file}", old, new, tests)


_ROUTE_TESTS = "tests/test_graphical_routes.py"
_sabotage(
    "the gap is a tenth of the truth",
    "certificate.py",
    "gap=abs(total(linear)",
    "gap=0.1 * abs(total(linear)",
)
_sabotage(
    "the dual point may leave its box",
    "certificate.py",
    "dual = where_positive(high - dual, dual, high)",
    "dual = load(component.covariance, row + i)",
)
_sabotage(
    "rounding is not charged",
    "methods.py",
    "gap=certificate.gap + certificate.rounding",
    "gap=certificate.gap",
)
_sabotage(
    "every solve counts as converged",
    "methods.py",
    "CONVERGED if passed else UNCONVERGED",
    "CONVERGED",
)
_sabotage(
    "components are split at edges",
    "problem.py",
    "abs(problem.sample[entry]) > penalty",
    "abs(problem.sample[entry]) > 1.05 * penalty",
)
_sabotage(
    "the first attempt always gives up",
    "methods.py",
    "min(effort.max_iter, _FIRST_ATTEMPT_SWEEPS)",
    "0",
    _ROUTE_TESTS,
)
_sabotage(
    "the second attempt always gives up",
    "attempts.py",
    "_ascend_exactly(component, tol, budget, stop)",
    "_ascend_exactly(component, tol, 0, stop)",
)
_sabotage(
    "the refit always gives up",
    "refit.py",
    "n_unknowns * n_equations > _LARGEST_SYSTEM",
    "n_unknowns > 0",
)
_sabotage(
    "the refit is never adopted",
    "refit.py",
    "certificate.rounding < gap_to_beat",
    "certificate.rounding < 0.0",
    _ROUTE_TESTS,
)
_sabotage(
    "alpha=0 claims a gap of 0",
    "unpenalised.py",
    "gap = abs(linear - p - log_det - dual_log_det) + rounding",
    "gap = 0.0",
)
_sabotage(
    "only one component's gap is reported", "methods.py", "gap=one.gap + other.gap", "gap=other.gap"
)
_sabotage(
    "the default grid never grows",
    "cross_validation.py",
    "if grid.relative and eps is None and",
    "if False and",
    "tests/test_graphical_cv.py",
)
