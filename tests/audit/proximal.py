"""The audit of `ista` and `fista`."""

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import aslinearoperator

import fastsolve as fs
from fastsolve import compiled
from tests.audit import data
from tests.audit.compiled_calls import solve_compiled
from tests.audit.data import STORAGES, decades, pick, sometimes
from tests.audit.frame import SABOTAGES, Sabotage, auditor, route
from tests.audit.linear_model import COSINE, EPSILON, LinearModel, extended
from tests.audit.penalties import Ball, Bounds, Groups, Net, Spectrum, loss_and_pull
from tests.audit.regression import draw, draw_penalty, is_separable


def method_route(method):
    """A route that was taken if the result's `work` names the method."""
    target = "fastsolve.solvers.proximal.api.minimise"
    return route(f"fista, {method}", target, lambda fit, *_: method in fit.work.methods)


RESTATED = method_route("rescaled columns")
ACTIVE_COLUMNS = method_route("active columns")
REFINED = method_route("Newton refinement")
REBALANCED = method_route("rescaled without outliers")
HANDED_OVER = method_route("LASSO engine")


def draw_schedule(rng, report):
    """A solver and its options. Only the default one is held to converging."""
    solver, options = fs.fista, {"tol": pick(rng, [1e-6, 1e-6, 1e-3])}
    if sometimes(rng, report, "slow or cut short", 0.3):
        solver = pick(rng, [fs.ista, fs.fista])
        options["max_iter"] = int(decades(rng, 0, 3.5))
        if solver is fs.fista:
            options["restart"] = rng.random() < 0.5
    return solver, options


@auditor(share=8, quick=120, routes=[RESTATED, ACTIVE_COLUMNS, REFINED, HANDED_OVER])
def proximal_elastic_net(rng, report):
    logistic = sometimes(rng, report, "logistic", 0.3)
    X, y, drawn = draw(rng, report, rng.integers(10, 60), rng.integers(1, 16), logistic=logistic)
    options = {name: drawn.get(name) for name in ("l1_ratio", "penalty_weight", "fit_intercept")}
    model = LinearModel(X, y, logistic, **options)
    alpha = draw_penalty(rng, report, model)
    if logistic and is_separable(model, alpha):
        return  # there is no optimum to certify
    penalty = fs.ElasticNet(alpha, float(options["l1_ratio"]), options["penalty_weight"])
    solver, effort = draw_schedule(rng, report)
    given = STORAGES[pick(rng, list(STORAGES))](X)
    loss = "logistic" if logistic else "squared"
    fit = report.solve(
        solver, given, y, penalty, loss=loss, fit_intercept=options["fit_intercept"], **effort
    )
    report.size, report.kind = X.size, f"fista, {loss}"
    model.verify(fit, alpha, effort["tol"], report)
    if not fit.converged:
        # A first-order method feels the Hessian's condition number, over all the columns.
        everywhere = np.where(model.allowed, 1e-300, 0) + model.point(fit.coef, fit.intercept)
        report.condition = model.condition(everywhere, alpha) ** 2


def draw_structured_penalty(rng, report, shape, unit):
    """An independent penalty, whose `ours` is the product's; and whether it leaves entries free."""
    kind, alpha, p = (
        pick(rng, ["group", "ball", "box", "nuclear"]),
        decades(rng, -3, -0.5),
        shape[0],
    )
    report.kind = f"fista, {kind}"
    if kind == "group":
        labels = rng.integers(3, size=p)
        weights = rng.choice([0, 1, 1, 2], np.unique(labels).size)
        return Groups(alpha * unit, labels, weights), not weights.all()
    if kind == "ball":
        return Ball(decades(rng, -1, 1.5) / unit), False
    if kind == "nuclear":
        return Spectrum(alpha * unit, shape if len(shape) == 2 else (2, p // 2)), False
    lower, upper = rng.choice([-np.inf, -0.5, 0], p), rng.choice([np.inf, 0.3], p)
    return Bounds(lower / unit, upper / unit), bool(np.isinf([lower, upper]).any())


def descend_from(A, y, loss, penalty, x, intercept, centred, steps=300):
    """The least value that plain accelerated steps reach from a point."""
    means = A.mean(axis=0) * centred
    unit = np.abs(A - means).max() or 1.0
    A = np.column_stack([A - means, np.full(len(A), unit * centred)])
    step = len(A) / (2 * np.linalg.norm(A, 2) ** 2 + 1e-300)
    point = last = np.concatenate([x, [(intercept + means @ x) / unit]])
    for k in range(steps):
        moved = point + step * (A.T @ loss_and_pull(loss, A @ point, y)[1])
        moved[:-1] = penalty.prox(moved[:-1], step)
        point, last = moved + k / (k + 3) * (moved - last), moved
    return loss_and_pull(loss, A @ last, y)[0] + penalty.value(last[:-1])


@auditor(share=4, quick=60)
def proximal_structured(rng, report):
    n, p = rng.integers(60, 100), 2 * rng.integers(1, 6)
    A = data.plain_design(rng, report, n, p)
    loss = pick(rng, ["squared", "squared", "logistic", "squared_hinge", "multinomial"])
    y = A @ data.sparse_truth(rng, p)
    if loss == "squared":
        y += data.noise_level(rng, report) * rng.standard_normal(n)
    else:
        y += 3 * y.std() * rng.standard_normal(n)  # so that the classes overlap
        y = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3] if loss == "multinomial" else [0.4]))
    unit, centred = decades(rng, -6, 6), sometimes(rng, report, "intercept", 0.5)
    A *= unit
    shape = (p, 3) if loss == "multinomial" else (p,)
    penalty, has_free = draw_structured_penalty(rng, report, shape, unit)
    solver, effort = draw_schedule(rng, report)
    as_python = sometimes(rng, report, "operator") or isinstance(penalty, Spectrum)
    if as_python:
        effort.setdefault("max_iter", 1000)
    given = aslinearoperator(A) if "operator" in report.notes else A
    fit = report.solve(solver, given, y, penalty.ours, loss=loss, fit_intercept=centred, **effort)
    report.kind += f", {loss}" + " on an operator" * ("operator" in report.notes)
    report.size = A.size
    report.condition = np.linalg.cond(A - centred * A.mean(axis=0)) ** 2

    value = loss_and_pull(loss, extended(A) @ fit.coef + fit.intercept, y)[0]
    error = 64 * EPSILON * (np.abs(A) @ np.abs(fit.coef)).max() + 64 * EPSILON * np.abs(y).max()
    rounding = error * (2 * np.sqrt(value) + 100 * error)
    value += penalty.value(extended(fit.coef))
    assert abs(value - fit.objective) <= rounding + 1e-13 * value, f"{fit} is really at {value}"
    best = descend_from(A, y, loss, penalty, fit.coef, fit.intercept, centred)
    assert fit.objective - fit.gap <= best + rounding + 1e-11 * value, f"{fit}, but {best}"
    assert (fit.gap == np.inf) == (has_free and "operator" in report.notes)
    if fit.converged and fit.gap < np.inf:
        assert fit.gap <= effort["tol"] * value + rounding
    elif fit.converged:
        assert fit.residual <= effort["tol"] or value <= 1e7 * rounding


@auditor(share=3, quick=50)
def proximal_least_squares(rng, report):
    """Free and one-sided entries, where a small gradient says least about the distance to go."""
    n, p = rng.integers(12, 60), rng.integers(1, 10)
    plain = data.plain_design(rng, report, n, p)
    A = data.in_odd_units(rng, report, plain, means=False)
    y = plain @ rng.standard_normal(p) + data.noise_level(rng, report) * rng.standard_normal(n)
    if p > 1 and A[:, 1].any():  # much of y lies along the difference of the first two columns
        difference = plain[:, 1] - plain[:, 0]
        y += difference / (np.abs(difference).max() or 1)
    lower = pick(rng, [0.0, -np.inf])
    interface = pick(rng, ["matrix", "matrix", "operator", "compiled"])
    report.kind, report.size = f"fista, least squares, {interface}", A.size
    report.condition = data.condition_number(A) ** 2
    if interface == "compiled":
        fit = compiled.fista(A, y, compiled.box(lower, np.inf), 1e-6, 5000)
    elif interface == "operator":
        fit = report.solve(fs.fista, aslinearoperator(A), y, fs.Box(lower), max_iter=1500)
    else:
        fit = report.solve(fs.fista, A, y, fs.Box(lower))

    lengths = np.linalg.norm(A, axis=0) + 1e-300
    best = optimize.lsq_linear(A / lengths, y, (lower, np.inf), "bvls", 1e-15).x / lengths
    misfit, least = (np.linalg.norm(y - extended(A) @ x) for x in (fit.coef, best))
    error = 64 * EPSILON * (np.linalg.norm(y) + lengths @ (np.abs(fit.coef) + np.abs(best)))
    rounding = error * (misfit + 100 * error) / n
    hidden = 2 * COSINE * misfit * lengths @ np.abs(fit.coef - best) / n
    assert (fit.coef >= lower).all() and abs(misfit**2 / 2 / n - fit.objective) <= rounding
    optimum = least**2 / 2 / n + rounding + hidden
    assert fit.objective - fit.gap <= optimum, f"{fit}, but {optimum} is attained"
    if fit.converged and (interface != "operator" or report.condition < 1e6):
        assert fit.objective <= optimum * (1 + (1e-3 if interface == "operator" else 2e-6))


@auditor(share=1, quick=40, routes=[RESTATED])
def proximal_interfaces(rng, report):
    """`compiled.fista` takes the steps that `fista` does, until that would call the engine."""
    n, p = rng.integers(12, 60), 2 * rng.integers(1, 20)
    plain = data.plain_design(rng, report, n, p)
    y = plain @ data.sparse_truth(rng, p) + data.noise_level(rng, report) * rng.standard_normal(n)
    A = np.asarray(data.in_odd_units(rng, report, plain, means=False), order=pick(rng, ["C", "F"]))
    alpha = decades(rng, -3, -0.5) * np.abs(A.T @ y).max() / n
    pairs = {
        "net": (fs.ElasticNet(alpha, 0.5), compiled.elastic_net(alpha, 0.5)),
        "group": (fs.GroupL1(alpha, 2), compiled.group_l1(alpha, np.arange(p) // 2)),
        "ball": (fs.L1Ball(1.0), compiled.l1_ball(1.0)),
        "box": (fs.Box(-1.0, np.inf), compiled.box(-1.0, np.inf)),
    }
    kind = pick(rng, list(pairs))
    report.kind, report.size = f"fista, both interfaces, {kind}", A.size
    in_python, in_numba = pairs[kind]
    fit = report.solve(fs.fista, A, y, in_python, max_iter=1500)
    found = solve_compiled(report, compiled.fista, A, y, in_numba, max_iter=1500)
    assert (found.converged, found.n_iter) == (fit.converged, fit.n_iter), f"{found}, but {fit}"
    assert (found.objective, found.gap) == (fit.objective, fit.gap), f"{found}, but {fit}"
    assert np.array_equal(found.coef, fit.coef)


def assert_no_worse_than(fit, attained):
    """`attained` is the objective at a known point, of a problem that is well conditioned."""
    assert fit.objective - fit.gap <= attained * (1 + 1e-11), f"{fit}, but {attained} is attained"
    assert not fit.converged or fit.objective <= attained * (1 + 1e-5), f"{fit}, not {attained}"


@auditor(share=1, quick=30)
def proximal_column_units(rng, report):
    """Columns up to forty decades apart, on forms whose lengths have to be estimated."""
    n, p = rng.integers(40, 80), rng.integers(2, 7)
    plain, units = rng.standard_normal((n, p)), np.ones(p)
    units[data.some(rng, p)] = decades(rng, -20, 20)
    y, alpha = plain.sum(axis=1) + rng.standard_normal(n), pick(rng, [0, 0.1])
    bound = pick(rng, [np.inf, 0.8])
    penalty = Net(alpha) if alpha else Bounds(-bound, bound)
    ours = fs.L1(alpha, units) if alpha else fs.Box(-bound / units, bound / units)
    given = pick(rng, [aslinearoperator, lambda A: A + 0j if alpha else A])(plain * units)
    fit = report.solve(fs.fista, given, y, ours)
    report.size = plain.size
    assert_no_worse_than(fit, descend_from(plain, y, "squared", penalty, np.zeros(p), 0.0, False))


@auditor(share=1, quick=30, routes=[REBALANCED])
def proximal_outliers(rng, report):
    """Rows so far on their own side that the optimum is that of the other rows."""
    n, p, count = rng.integers(150, 250), rng.integers(1, 4), rng.integers(1, 4)
    loss, A = pick(rng, ["logistic", "squared_hinge", "multinomial"]), rng.standard_normal((n, p))
    cuts = [-1, 1] if loss == "multinomial" else [0]
    y = np.digitize(1.5 * A.sum(axis=1) + rng.logistic(size=n), cuts)
    far = rng.permutation(n)[:count]
    A[far, rng.integers(p, size=count)], y[far] = decades(rng, 4, 30, count), len(cuts)
    alpha, centred = pick(rng, [0, 0.01]), sometimes(rng, report, "intercept", 0.5)
    form = pick(rng, [*STORAGES.values(), aslinearoperator])
    solver, effort = draw_schedule(rng, report)
    fit = report.solve(
        solver, form(A), y, fs.L1(alpha), loss=loss, fit_intercept=centred, **effort | {"tol": 1e-6}
    )
    report.size, report.kind = A.size, f"fista, outliers, {loss}"
    value = loss_and_pull(loss, extended(A) @ fit.coef + fit.intercept, y)[0]
    assert abs(value + Net(alpha).value(fit.coef) - fit.objective) <= 1e-12 * fit.objective
    share, start = 1 - count / n, 0 * fit.coef
    rest = np.delete(A, far, axis=0), np.delete(y, far), loss, Net(alpha / share)
    assert_no_worse_than(fit, share * descend_from(*rest, start, start[0], centred, 1500))


_TESTS = "tests/test_route_guards.py tests/test_audit.py tests/test_certificates.py -k proximal"
SABOTAGES |= {
    "proximal free entries stay within reach": Sabotage(
        "solvers/proximal/certificate.py", "strict=state.test == BOUND", "strict=False", _TESTS
    ),
    "proximal bound forgives the rounding of y": Sabotage(
        "solvers/proximal/loop.py",
        "allowance = allowance_for(states, residual)",
        "allowance = lenient",
        _TESTS,
    ),
    "proximal ball bound ignores the radius": Sabotage(
        "solvers/proximal/bounds.py",
        "base - penalty.first[0] *",
        "base - 0.5 * penalty.first[0] *",
        _TESTS,
    ),
    "proximal nuclear bound takes the least force": Sabotage(
        "solvers/proximal/penalty_forms.py",
        "correlation=singular_values,",
        "correlation=0 * singular_values + singular_values.min(),",
        _TESTS,
    ),
    "proximal refinement does nothing": Sabotage(
        "solvers/proximal/refine.py",
        "return _LEAST_STEPS + iterations",
        "return 0 * iterations",
        _TESTS,
    ),
    "proximal columns are never balanced": Sabotage(
        "solvers/proximal/scaling.py", "size), balanced)", "size), balanced)[:0]", _TESTS
    ),
    "proximal measures columns on settled rows too": Sabotage(
        "solvers/proximal/outliers.py", "residual**2", "1 + 0 * residual", _TESTS
    ),
    "proximal takes an operator's short columns for rounding": Sabotage(
        "solvers/proximal/operators.py", "change > _NOT_LINEAR *", "change > -_NOT_LINEAR *", _TESTS
    ),
    "proximal takes the engine's objective as its bound": Sabotage(
        "solvers/proximal/handover.py", "fit.objective - fit.gap", "1.001 * fit.objective", _TESTS
    ),
}
