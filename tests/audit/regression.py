"""The audit of `lasso`, `logistic`, their paths and batches."""

import numpy as np

import fastsolve as fs
from fastsolve import compiled
from tests.audit import data
from tests.audit.data import STORAGES, decades, pick, sometimes
from tests.audit.frame import SABOTAGES, Sabotage, auditor, route
from tests.audit.linear_model import LinearModel, separates


def methods_of(result):
    fits = result if isinstance(result, fs.Path) else [result]
    return {method for fit in fits for method in fit.work.methods}


def reported(name, solver, method):
    """A route that the public function `solver` names in `Fit.work`."""
    return route(name, f"fastsolve.{solver}", lambda result, *_: method in methods_of(result))


DIRECT = route("direct", "fastsolve.lasso", lambda fit, *_: "Gram matrix" not in fit.work.methods)
DENSE_GRAM = reported("dense Gram", "lasso", "Gram matrix")
SPARSE_GRAM = reported("sparse Gram", "lasso_path", "Gram matrix")
GRAM_REFUSED = reported("Gram, then X itself", "lasso", "Gram matrix (rejected)")
BATCH_GRAM = reported("batch Gram", "lasso_batch", "Gram matrix")
BATCH_GRAM_REFUSED = reported("batch Gram, then X itself", "lasso_batch", "Gram matrix (rejected)")
SKETCH = reported("16-bit screening", "lasso_path", "quantised screening")
OUTLIERS = route(
    "logistic outliers", "fastsolve.solvers.regression.families.outliers._solve_around_outliers"
)
SMOOTH = route(
    "smooth logistic",
    "fastsolve.solvers.regression.newton.lbfgs.solve",
    lambda found, *_: bool(found),
)


def draw(rng, report, n, p, density=1.0, logistic=False):
    """X, y, and the options that shape the objective."""
    plain = data.plain_design(rng, report, n, p, density)
    X = data.in_odd_units(rng, report, plain)
    truth, weights = data.sparse_truth(rng, p), data.row_weights(rng, report, n)
    if sometimes(rng, report, "y follows the odd units", 0.5):
        plain = X - np.median(X, axis=0)
        plain /= np.median(np.abs(plain), axis=0) + 1e-3 * np.abs(plain).mean(axis=0) + 1e-300
    if logistic:
        y = 1.0 * (plain @ truth + rng.logistic(size=n) > 0)
        y[np.argsort(np.arange(n) if weights is None else weights)[-2:]] = 0, 1
    else:
        y = plain @ truth + data.noise_level(rng, report) * rng.standard_normal(n)
        y += decades(rng, 2, 9) * sometimes(rng, report, "y has a huge mean", 0.1)
        y *= decades(rng, -8, 8)
    if weights is not None and sometimes(rng, report, "spread as 1/√weight", 0.3):
        spread = np.where(weights > 0, weights, 1) ** -0.5
        X[:, 0] *= spread
        y = y if logistic else y * spread
    if sometimes(rng, report, "sorted rows"):
        order = np.argsort(X[:, 0] if rng.random() < 0.5 else y)
        X, y, weights = X[order], y[order], None if weights is None else weights[order]
    if p > 1 and sometimes(rng, report, "constant to rounding", 0.1):
        shares = rng.dirichlet(np.ones(5), n)
        X[:, -1] = shares.sum(axis=1) * decades(rng, -3, 3)

    options = {
        "sample_weight": weights,
        "l1_ratio": pick(rng, [1, 1, 1, 0.5, 0]),
        "fit_intercept": not sometimes(rng, report, "no intercept"),
        "standardize": sometimes(rng, report, "standardize", 0.4),
        "positive": sometimes(rng, report, "positive", 0.1),
    }
    if sometimes(rng, report, "penalty weights", 0.3):
        options["penalty_weight"] = decades(rng, -1, 1, p)
        options["penalty_weight"][rng.integers(p, size=3)] = 0, pick(rng, [0, 1]), np.inf
    return X, y, options


def draw_penalty(rng, report, model):
    if sometimes(rng, report, "alpha=0", 0.1):
        return 0.0
    return model.alpha_scale() * decades(rng, -pick(rng, [2, 2, 4, 12]), 0.2)


def draw_effort(rng, report):
    effort = {"tol": pick(rng, [1e-6, 1e-6, 1e-6, 1e-2, 1e-9])}
    if sometimes(rng, report, "cut short", 0.1):
        effort["max_iter"] = int(rng.integers(1, 5))
    return effort


def stored(rng, report, X, storage=None):
    storage = storage or pick(rng, list(STORAGES))
    report.notes.append(f"{X.shape} {storage}")
    report.size = X.size
    return STORAGES[storage](X)


def one_lasso(rng, report, n, p, density=1.0, storage=None):
    X, y, options = draw(rng, report, n, p, density)
    model = LinearModel(X, y, **options)
    alpha, effort = draw_penalty(rng, report, model), draw_effort(rng, report)
    fit = report.solve(fs.lasso, stored(rng, report, X, storage), y, alpha, **options, **effort)
    model.verify(fit, alpha, effort["tol"], report)


def one_path(rng, report, X, y, options, count, share, storage=None, logistic=False):
    model, tol = LinearModel(X, y, logistic, **options), pick(rng, [1e-6, 1e-6, 1e-3])
    solver = fs.logistic_path if logistic else fs.lasso_path
    given = stored(rng, report, X, storage)
    path = report.solve(solver, given, y, count, eps=share, tol=tol, **options)
    assert len(path) == count
    for row in {count - 1, rng.integers(count), *np.flatnonzero(~path.converged)[:1]}:
        model.verify(path[row], path.alphas[row], tol, report)


@auditor(share=20, quick=400, routes=[DIRECT])
def lasso_small(rng, report):
    one_lasso(rng, report, rng.integers(1, 80), rng.integers(1, 60), pick(rng, [1, 1, 0.3]))


@auditor(share=4, quick=60, routes=[DENSE_GRAM, GRAM_REFUSED])
def lasso_tall(rng, report):
    p = rng.integers(3, 14)
    one_lasso(rng, report, 50_000 // p + rng.integers(1, 2000), p, storage=pick(rng, "CF"))


@auditor(share=2, quick=30, routes=[SPARSE_GRAM])
def lasso_tall_sparse(rng, report):
    X, y, options = draw(rng, report, rng.integers(6300, 8000), rng.integers(8, 14), 0.2)
    one_path(rng, report, X, y, options, 30, decades(rng, -8, -2), "csc")


@auditor(share=2, quick=30, routes=[SKETCH])
def lasso_wide(rng, report):
    X, y, options = draw(rng, report, rng.integers(34, 50), rng.integers(3000, 3500))
    options["l1_ratio"] = 1  # the search for a better point cannot afford thousands of nonzeros
    one_path(rng, report, X, y, options, 40, decades(rng, -3, -1), pick(rng, "CF"))


@auditor(share=4, quick=60, routes=[BATCH_GRAM, BATCH_GRAM_REFUSED])
def lasso_batches(rng, report):
    n, p = rng.integers(30, 120), rng.integers(2, 20)
    X, y, options = draw(rng, report, n, p)
    Y = np.column_stack([y, *(y * rng.standard_normal((8, 1)) + rng.permutation(y) * 1e-3)])
    model, effort = LinearModel(X, y, **options), draw_effort(rng, report)
    alpha = draw_penalty(rng, report, model)
    if sometimes(rng, report, "stacked"):
        batch = report.solve(fs.lasso_batch, np.stack([X] * 9), Y.T, alpha, **options, **effort)
    else:
        batch = report.solve(fs.lasso_batch, stored(rng, report, X), Y, alpha, **options, **effort)
    report.size = X.size
    for row in {0, *np.flatnonzero(~batch.converged)[:1]}:
        LinearModel(X, Y[:, row], **options).verify(batch[row], alpha, effort["tol"], report)


@auditor(share=1, quick=30)
def lasso_compiled(rng, report):
    X, y, options = draw(rng, report, rng.integers(2, 60), rng.integers(1, 40))
    chosen = float(options["l1_ratio"]), options["fit_intercept"], options["positive"]
    model = LinearModel(X, y, l1_ratio=chosen[0], fit_intercept=chosen[1], positive=chosen[2])
    alpha = draw_penalty(rng, report, model)
    fit = compiled.lasso(X, y, alpha, *chosen)
    report.converged = fit.converged
    model.verify(fit, alpha, 1e-6, report)


@auditor(share=1, quick=30)
def lasso_compiled_tall(rng, report):
    """The two interfaces take the same method, and so reach the same point."""
    p = rng.integers(3, 14)
    X, y, options = draw(rng, report, 50_000 // p + rng.integers(1, 2000), p)
    chosen = {
        "l1_ratio": float(options["l1_ratio"]),
        "fit_intercept": options["fit_intercept"],
        "positive": options["positive"],
    }
    model = LinearModel(X, y, **chosen)
    alpha = draw_penalty(rng, report, model)
    expected = report.solve(fs.lasso, X, y, alpha, **chosen)
    fit = compiled.lasso(X, y, alpha, *chosen.values())
    report.size = X.size
    model.verify(fit, alpha, 1e-6, report)
    assert np.array_equal(fit.coef, expected.coef)
    assert (fit.gap, fit.converged) == (expected.gap, expected.converged)


def is_separable(model, alpha):
    """Whether the free columns can raise some margins and lower none."""
    free = model.allowed & (alpha * (model.l1 + model.l2) == 0)
    if not free.any():
        return False
    columns = model.A[:, free]
    if model.allowed[-1]:
        columns[:, :-1] -= np.median(columns[:, :-1], axis=0)
    sizes = [np.median(np.abs(column[column != 0])) for column in columns.T]
    rows = (2 * model.y[:, None] - 1) * columns / sizes
    rows = (rows / (np.abs(rows).max(axis=1, keepdims=True) + 1e-300)).astype(float)
    signed = np.append(np.full(model.l1.size - 1, model.positive), False)[free]
    return separates(np.vstack([rows, np.eye(signed.size)[signed]]))


def one_logistic(rng, report, X, y, options, alpha=None):
    model, effort = LinearModel(X, y, True, **options), draw_effort(rng, report)
    alpha = draw_penalty(rng, report, model) if alpha is None else alpha
    try:
        fit = report.solve(fs.logistic, stored(rng, report, X), y, alpha, **options, **effort)
    except ValueError as error:
        assert "separable" in str(error) and is_separable(model, alpha), error
    else:
        model.verify(fit, alpha, effort["tol"], report)


@auditor(share=10, quick=200, routes=[OUTLIERS])
def logistic_small(rng, report):
    n, p = rng.integers(10, 200), rng.integers(1, 25)
    one_logistic(rng, report, *draw(rng, report, n, p, pick(rng, [1, 1, 0.3]), logistic=True))


@auditor(share=1, quick=15, routes=[SMOOTH])
def logistic_tall(rng, report):
    X, y, options = draw(rng, report, 10_000, 10, logistic=True)
    one_logistic(rng, report, X, y, options | {"l1_ratio": 0}, pick(rng, [0.0, None]))


@auditor(share=2, quick=30)
def logistic_paths(rng, report):
    n, p = pick(rng, [(60, 15), (150, 30), (40, 3000)])
    X, y, options = draw(rng, report, n, p, logistic=True)
    options.pop("penalty_weight", None)  # free columns may separate, which the other auditors cover
    one_path(rng, report, X, y, options | {"l1_ratio": 1}, 30, 0.01, logistic=True)


@auditor(share=6, quick=100)
def regression_invariances(rng, report):
    """Equivalent problems, through any interface, bracket one optimum."""
    logistic = sometimes(rng, report, "logistic", 0.3)
    n, p = rng.integers(30, 90), rng.integers(2, 30)
    X, y, options = draw(rng, report, n, p, pick(rng, [1, 0.3]), logistic)
    options |= {"l1_ratio": 1, "penalty_weight": decades(rng, -1, 1, p)}
    weights = np.ones(n) if options["sample_weight"] is None else options["sample_weight"]
    model = LinearModel(X, y, logistic, **options)
    alpha = model.alpha_scale() * decades(rng, -3, 0)
    solver, along = (fs.logistic, fs.logistic_path) if logistic else (fs.lasso, fs.lasso_path)
    rows, columns = rng.permutation(n), rng.permutation(p)
    units = 2.0 ** rng.integers(-40, 40, p)  # powers of two leave the problem exactly equivalent
    v = options["penalty_weight"]
    shuffled = options | {"sample_weight": 3 * weights[rows], "penalty_weight": v[columns]}
    rescaled = options | {"penalty_weight": v if options["standardize"] else v * units}
    if options["standardize"]:
        units[np.ptp(X, axis=0) <= 1e-12 * np.abs(X).max(axis=0)] = 1  # a constant's scale stays 1
    fits = [
        report.solve(solver, X, y, alpha, **options),
        report.solve(solver, STORAGES["csc"](X), y, alpha, **options),
        report.solve(solver, X[rows][:, columns], y[rows], alpha, **shuffled),
        report.solve(solver, np.asfortranarray(X * units), y, alpha, **rescaled),
        report.solve(along, X, y, alpha * np.array([9, 3, 1, 0.5]), **options)[2],
    ]
    if not logistic:
        fits.append(report.solve(fs.lasso_batch, X, np.tile(y, (8, 1)).T, alpha, **options)[7])
    report.size = X.size
    best = model.verify(fits[0], alpha, 1e-6, report)
    point = model.point(fits[0].coef, fits[0].intercept)
    report.condition = model.condition(point, alpha)
    for fit in fits:
        assert fit.objective - fit.gap <= best
        assert fit.objective + 2 * model.rounding(point, alpha) + fit.gap >= (
            fits[0].objective - fits[0].gap
        )


_FILES = "tests/test_route_guards.py tests/test_lasso_screening.py tests/test_audit.py"
_LASSO = f"{_FILES} tests/test_certificates.py -k lasso"
_LOGISTIC = f"{_FILES} tests/test_certificates.py -k logistic"
SABOTAGES |= {
    "lasso gap is zero": Sabotage(
        "solvers/regression/engine/loss.py", "gap=at_dual.gap", "gap=0.0", _LASSO
    ),
    "lasso ignores the outside columns": Sabotage(
        "solvers/regression/engine/screening.py", "return ratios", "return splat(1.0)", _LASSO
    ),
    "lasso sketch has no rounding margin": Sabotage(
        "solvers/regression/engine/quantised_screening.py",
        "_MARGIN * slack * (2.0 + slack)",
        "0.0",
        _LASSO,
    ),
    "lasso sketch is never used": Sabotage(
        "solvers/regression/engine/quantised_screening.py", "(suits and affordable)", "0", _LASSO
    ),
    "lasso screens huge means uncentred": Sabotage(
        "solvers/regression/engine/verification.py",
        "if problem.has_huge_means:",
        "if False:",
        _LASSO,
    ),
    "lasso sparse moments cancel": Sabotage(
        "linalg/design.py", "first * first > 0.9 * second", "second < 0.0", _LASSO
    ),
    "lasso Gram rounding is free": Sabotage(
        "solvers/regression/reduction.py", "charge = error * error", "charge = 0.0", _LASSO
    ),
    "lasso Gram is trusted when singular": Sabotage(
        "solvers/regression/reduction.py", "if pivot > _WELL_CONDITIONED:", "if True:", _LASSO
    ),
    "lasso Gram keeps its first origin": Sabotage(
        "linalg/scatter.py", "summary.passes < _MOST_PASSES", "False", _LASSO
    ),
    "lasso Gram always gives up": Sabotage(
        "solvers/regression/reduction.py", "and (held_by_l1 or held_by_l2)", "and False", _LASSO
    ),
    "lasso Gram drops the residual": Sabotage(
        "solvers/regression/reduction.py", "math.sqrt(max(unexplained, 0.0))", "0.0", _LASSO
    ),
    "logistic gap is zero": Sabotage(
        "solvers/regression/newton/path.py",
        "objective=objective, gap=gap,",
        "objective=objective, gap=0.0,",
        _LOGISTIC,
    ),
    "logistic smooth solver always gives up": Sabotage(
        "solvers/regression/newton/lbfgs.py",
        "if found.is_orthogonal and found.gap <= tol * found.objective",
        "if False",
        _LOGISTIC,
    ),
    "logistic smooth solver skips orthogonality": Sabotage(
        "solvers/regression/newton/lbfgs.py", "<= ORTHOGONAL * slope", "<= 1e9 * slope", _LOGISTIC
    ),
    "logistic outliers are always left out": Sabotage(
        "solvers/regression/families/outliers.py", "if far.all():", "if True:", _LOGISTIC
    ),
}
