import functools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import fastsolve as fs
from fastsolve import compiled
from tests.audit.penalties import Ball, Bounds, Groups, Net, Spectrum, loss_and_pull
from tests.helpers import STORAGES, regression

FORMS = STORAGES | {"operator": aslinearoperator}
GROUPS, WEIGHTS = np.arange(12) // 3, np.r_[0, np.inf, np.linspace(0.5, 2, 10)]
PENALTIES = {
    "l1": Net(0.05),
    "weighted": Net(0.05, weights=WEIGHTS),
    "net": Net(0.1, 0.3),
    "ridge": Net(0.1, 0),
    "group": Groups(0.1, GROUPS, np.ones(4)),
    "ball": Ball(1.5),
    "nuclear": Spectrum(0.1, (3, 4)),
    "box": Bounds(-0.2, 0.3),
    "orthant": Bounds(0, np.inf),
    "none": Net(0.0),
}


class Quartic:
    def value(self, x):
        return 0.25 * np.sum(x**4)

    def prox(self, x, step):
        return optimize.newton(
            lambda u: step * u**3 + u - x, x, lambda u: 3 * step * u**2 + 1, tol=1e-14, maxiter=200
        )


def target(name, y):
    noisy = y + y.std() * np.random.default_rng(5).standard_normal(y.size)
    cuts = {"squared": None, "multinomial": [1 / 3, 2 / 3]}.get(name, [0.4])
    return y if cuts is None else np.digitize(noisy, np.quantile(noisy, cuts))


@pytest.mark.parametrize("loss", ["squared", "logistic", "squared_hinge", "multinomial"])
@pytest.mark.parametrize("name", PENALTIES)
def test_every_loss_and_penalty_reaches_a_fixed_point(loss, name):
    (A, y), penalty = regression(90, 12), PENALTIES[name]
    penalty = Spectrum(0.1, (12, 3)) if (loss, name) == ("multinomial", "nuclear") else penalty
    y, tight = target(loss, y), {"loss": loss, "fit_intercept": True}
    best = fs.fista(A, y, penalty.ours, tol=1e-12, **tight)
    value, pull = loss_and_pull(loss, A @ best.coef + best.intercept, y)
    assert best.objective == pytest.approx(value + penalty.value(best.coef), rel=1e-11)
    assert_allclose(pull.sum(axis=0), 0, atol=1e-10)
    assert_allclose(penalty.prox(best.coef + A.T @ pull, 1.0), best.coef, atol=1e-6)  # √tol
    for form in FORMS.values():
        for solver in (fs.fista, fs.ista):
            fit = solver(form(A), y, penalty.ours, **tight)
            assert fit.converged and fit.objective - fit.gap <= best.objective * (1 + 1e-11)
            assert fit.objective <= best.objective * (1 + 1e-6)


@pytest.mark.parametrize("name", PENALTIES)
@given(seed=st.integers(0, 10**6), step=st.floats(0.01, 30))
@settings(max_examples=10)
def test_a_prox_follows_its_definition(name, seed, step):
    penalty, x = PENALTIES[name], np.random.default_rng(seed).standard_normal(12)
    nearest = penalty.prox(x, step)
    assert_allclose(penalty.ours.prox(x, step), nearest, atol=1e-13)
    assert penalty.ours.value(nearest) == pytest.approx(penalty.value(nearest), abs=1e-13)


def test_values_follow_their_formulas():
    x = np.array([3.0, -4, 0, 1])
    assert fs.L1(2, [1, 0.5, np.inf, 0]).value(x) == 10
    assert fs.ElasticNet(2, 0.25).value(x) == 2 * (0.25 * 8 + 0.375 * 26)
    for groups in (2, list("bbaa"), [[2, 3], [1, 0]]):
        assert fs.GroupL1(2, groups).value(x) == 12
    assert fs.GroupL1(1, [[2, 3], [1, 0]], [7, 1]).value(x) == 12
    assert fs.Nuclear(1, (2, 2)).value(x) == pytest.approx(np.linalg.norm(x.reshape(2, 2), "nuc"))
    assert fs.L1(1).value([3 + 4j]) == 5
    assert (fs.L1Ball(8).value(x), fs.L1Ball(7).value(x), fs.Box(0).value(x)) == (0, np.inf, np.inf)
    assert_allclose(fs.L1Ball(3).prox(x, 1), [1, -2, 0, 0])


def random_lasso_agrees_with_the_engine(seed):
    rng = np.random.default_rng(seed)
    A, y = regression(*rng.integers(1, 150, 2), seed, rng.choice([0.1, 1]), rng.choice([0, 0.9]))
    alpha, ratio, centred = (
        10 ** rng.uniform(-3, 0.5),
        rng.choice([1, 1, 0.5]),
        bool(rng.random() < 0.5),
    )
    exact = fs.lasso(A, y, alpha, l1_ratio=ratio, fit_intercept=centred, tol=1e-12)
    fit = fs.fista(
        FORMS[rng.choice(list(FORMS))](A), y, fs.ElasticNet(alpha, ratio), fit_intercept=centred
    )
    assert fit.converged and fit.objective - fit.gap <= exact.objective * (1 + 1e-9) + 1e-20
    assert fit.objective == pytest.approx(exact.objective, rel=1e-6, abs=1e-20)


test_random_lassos = settings(max_examples=30)(
    given(st.integers(0, 10**6))(random_lasso_agrees_with_the_engine)
)


def test_scipy_agrees_on_boxes_and_on_a_penalty_of_ones_own():
    A, y = regression(40, 12)
    assert_allclose(fs.fista(A, y, fs.Box(0)).coef, optimize.nnls(A, y)[0], atol=1e-5)
    assert_allclose(
        fs.fista(A, y, fs.Box(-1, 0.5)).coef,
        optimize.lsq_linear(A, y, (-1, 0.5), "bvls").x,
        atol=1e-4,
    )
    found = optimize.minimize(
        lambda x: np.mean((A @ x - y) ** 2) / 2 + Quartic().value(x), np.zeros(12), tol=1e-10
    )
    assert_allclose(fs.fista(A, y, Quartic()).coef, found.x, atol=1e-5)


def test_textbook_iterations_and_their_rates():
    A, y = regression(40, 80, common=0.5)
    penalty, lipschitz = fs.L1(0.02), np.linalg.norm(A, 2) ** 2 / 40
    best, k = fs.lasso(A, y, 0.02, fit_intercept=False, tol=1e-12), np.arange(1, 301)
    options, seen = {"step": 1 / lipschitz, "max_iter": 300, "history": True}, []
    with pytest.warns(fs.ConvergenceWarning):
        slow = fs.ista(A, y, penalty, **options)
        fast = fs.fista(
            A, y, penalty, restart=False, callback=lambda *step: seen.append(step), **options
        )
        searched = fs.fista(A, y, penalty, restart=False, max_iter=300, history=True)
    scale = lipschitz * best.coef @ best.coef
    assert (slow.history - best.objective <= scale / (2 * k)).all() and (
        np.diff(slow.history) <= 0
    ).all()
    assert (fast.history - best.objective <= 2 * scale / (k + 1) ** 2).all()
    assert (searched.history - best.objective <= 2 * scale / 0.9 / (k + 1) ** 2).all()
    assert fast.objective == fast.history.min() and fast.objective - fast.gap <= best.objective
    x, point, t = np.zeros(80), np.zeros(80), 1.0
    for (coef, objective), recorded in zip(seen, fast.history, strict=True):
        moved = point + A.T @ (y - A @ point) / 40 / lipschitz
        new, t_new = (
            np.sign(moved) * np.maximum(np.abs(moved) - 0.02 / lipschitz, 0),
            (1 + np.sqrt(1 + 4 * t * t)) / 2,
        )
        x, point, t = new, new + (t - 1) / t_new * (new - x), t_new
        assert_allclose(coef, x, atol=1e-10)
        assert objective == recorded


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, aslinearoperator, lambda A: A.real])
def test_complex_problems_meet_their_optimality_conditions(form):
    rng = np.random.default_rng(0)
    A = form(rng.standard_normal((30, 100)).view(complex))
    y, dense = rng.standard_normal(60).view(complex), A @ np.eye(50)
    fit = fs.fista(A, y, fs.L1(0.1), fit_intercept=True, tol=1e-11)
    residual, used = y - fit.predict(A), fit.coef != 0
    force = dense.conj().T @ residual / 30
    assert_allclose(force[used], 0.1 * fit.coef[used] / np.abs(fit.coef[used]), atol=1e-8)
    assert 0 < used.sum() < 50 and np.abs(force[~used]).max() <= 0.1 and abs(residual.sum()) < 1e-10


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_nothing(form, unit):
    A, y = regression(50, 80)
    plain = fs.fista(FORMS[form](A), y, fs.L1(0.1))
    for a, b in ((unit, 1), (1, unit)):
        fit = fs.fista(FORMS[form](a * A), b * y, fs.L1(0.1 * a * b))
        assert_allclose(fit.coef * a / b, plain.coef, atol=1e-4)
        assert fit.n_iter < 1.5 * plain.n_iter


def test_a_free_column_in_tiny_units_is_no_false_success_with_a_step_that_hides_it():
    A, y = regression(50, 3)
    with pytest.warns(fs.ConvergenceWarning):
        fit = fs.fista(A * [1, 1, 1e-9], y > y.mean(), loss="logistic", step=0.1, max_iter=2000)
    assert fit.gap == fit.objective


@pytest.mark.parametrize("form", FORMS)
def test_hard_inputs(form):
    rng, make = np.random.default_rng(0), FORMS[form]
    A, truth = rng.standard_normal((100, 200)), np.r_[rng.standard_normal(10), np.zeros(190)]
    y = A @ truth
    assert_allclose(
        fs.fista(make(A), y, fs.L1(1e-5 * np.abs(A.T @ y).max() / 100)).coef, truth, atol=1e-3
    )
    assert_allclose(A @ fs.fista(make(A), y).coef, y, atol=1e-9)
    assert fs.fista(
        make(np.array([[-1.0], [0], [1]])), [-1, 0, 1], fs.ElasticNet(0.5, 0.3)
    ).coef == pytest.approx(31 / 61, rel=1e-3)
    fit = fs.fista(
        make(A + 100), np.arange(100) >= 10, fs.L1(10), loss="logistic", fit_intercept=True
    )
    assert not fit.coef.any() and fit.intercept == pytest.approx(np.log(9))
    left, _, right = np.linalg.svd(A, full_matrices=False)
    assert fs.fista(
        make(left * np.r_[1, 1 - 1e-9, 1 - 1e-4, np.full(97, 0.3)] @ right), y, fs.L1(1e-3)
    ).converged
    for matrix, values in ((0 * A, y), (A, 0 * y), (A[:1], y[:1])):
        assert fs.fista(make(matrix), values, fs.L1(0.1)).n_iter < 2000
    assert fs.fista(make(A), np.full(100, 0.1), fs.L1(0.1), fit_intercept=True).n_iter == 1
    with pytest.raises(ValueError, match="separable"):
        fs.fista(make(A), y > 0, loss="logistic")


def test_a_table_of_coefficients_is_matched_to_the_classes():
    pd = pytest.importorskip("pandas")
    A, y = regression(90, 3)
    frame, labels = pd.DataFrame(A, columns=list("abc")), np.where(y > 0, "low", "high")
    table = pd.DataFrame({"low": [np.inf, 1, 1], "high": [1, 1, 2]}, index=list("abc"))
    solve = functools.partial(fs.fista, frame, labels, loss="multinomial")
    for make in (
        lambda values: {"penalty": fs.L1(0.01, values)},
        lambda values: {"penalty": fs.Box(-0.1 / values, 0.1 / values)},
        lambda values: {"penalty": fs.ElasticNet(0.1), "init": 1 / values, "tol": 0.1},
    ):
        by_position = solve(**make(table[["high", "low"]].to_numpy()))
        assert (solve(**make(table)).coef == by_position.coef).all()
    with pytest.raises(ValueError, match="lacks 'high'"):
        solve(fs.L1(0.01, table.rename(columns={"high": "tall"})))


@pytest.mark.parametrize("unit", [1, 1j])
def test_a_missing_value_is_refused_by_its_columns_name(unit):
    pd = pytest.importorskip("pandas")
    whole, gappy = np.eye(2) * unit, pd.DataFrame({"a": [1, 2], "b": [1, np.nan]})
    for call in (
        lambda: fs.fista(whole, gappy),
        lambda: fs.fista(gappy, whole),
        lambda: fs.basis_pursuit(gappy, whole[0]),
    ):
        with pytest.raises(ValueError, match="'b'"):
            call()


def test_classifiers_predict_labels():
    A, y = regression(90, 12)
    labels = np.array(["a", "b", "c"])[target("multinomial", y)]
    fit = fs.fista(A, labels, fs.GroupL1(0.01, 1), loss="multinomial", fit_intercept=True)
    assert_array_equal(fit.predict(A), fit.classes[fit.predict_proba(A).argmax(axis=1)])
    assert (fit.predict(A) == labels).mean() > 0.5
    with pytest.raises(TypeError, match="probabilities"):
        fs.fista(A, labels == "a", fs.L1(0.1), loss="squared_hinge").predict_proba(A)


def test_work_names_the_iteration_and_the_active_columns():
    A, y = regression(60, 200)
    penalty = fs.L1(0.2 * np.abs(A.T @ y).max() / 60)
    assert fs.fista(A, y, penalty).work.methods == ("FISTA", "active columns")
    assert fs.fista(sparse.csc_array(A), y, penalty).work.methods == ("FISTA",)
    assert fs.fista(A, y, penalty, restart=False).work.methods == ("FISTA",)
    assert fs.ista(A, y, penalty).work.methods == ("ISTA",)


def test_work_names_each_remedy_for_a_hard_problem():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((200, 3))
    y = A.sum(axis=1) + rng.standard_normal(200)
    assert "rescaled columns" in fs.fista(A * [1, 1, 1e6], y).work.methods
    assert "rescaled columns" not in fs.fista(A, y).work.methods
    nearly_equal = A[:, :1] + 1e-5 * A
    assert "Newton refinement" in fs.fista(nearly_equal, y).work.methods
    assert "LASSO engine" in fs.fista(nearly_equal, y > 0, loss="logistic").work.methods
    A[y.argmax(), 0] = 1e20
    assert "rescaled without outliers" in fs.fista(A, y > 0, loss="logistic").work.methods


@pytest.mark.parametrize("penalty", [None, fs.L1(0.1)])
def test_work_counts_the_products_after_the_set_up(penalty):
    def counted(product):
        return lambda vector: (calls.append(1), product(vector))[1]

    A, y = regression(40, 12)
    operator = LinearOperator(A.shape, counted(A.dot), counted(A.T.dot), dtype=float)
    calls = []
    fit = fs.fista(operator, y, penalty, fit_intercept=True, init=np.ones(12), tol=1e-12)
    set_up = 3 + 4  # to test the adjoint, and to estimate the columns' lengths
    assert fit.work.passes == len(calls) - set_up


@pytest.mark.parametrize("order", ["C", "F"])
def test_compiled_fista_ignores_the_units_of_a_column(order):
    A, y = regression(50, 6)
    units = np.logspace(-9, 9, 6)
    found = compiled.fista(np.asarray(A * units, order=order), y, compiled.l1(0.0))
    assert found.converged and found.n_iter < 200
    assert_allclose(found.coef * units, np.linalg.lstsq(A, y, rcond=None)[0], atol=1e-3)


EYE, ONES = np.eye(3), np.ones(3)
SKEW = np.triu(np.ones((3, 3)))


@pytest.mark.parametrize(
    ("A", "y", "options", "message"),
    [
        (LinearOperator((3, 3), SKEW.dot, SKEW.dot), ONES, {}, "adjoint"),
        (LinearOperator((3, 3), SKEW.dot, (1.001 * SKEW.T).dot), ONES, {}, "adjoint"),
        (LinearOperator((3, 3), (1j * EYE).dot, (1j * EYE).dot), ONES, {}, "adjoint"),
        (LinearOperator((3, 3), SKEW.dot), ONES, {}, "adjoint"),
        (EYE * np.nan, ONES, {}, "A must be finite"),
        (aslinearoperator(EYE * np.nan), ONES, {}, "NaN"),
        (EYE, [1, 2], {}, "y must have one"),
        (EYE, [1, 2, np.inf], {}, "y must be finite"),
        (EYE, ONES, {"penalty": 0.1}, "penalty must be"),
        (EYE, ONES, {"penalty": fs.L1(1, [1, 2])}, "weights must have shape"),
        (EYE, ONES, {"penalty": fs.Box(1, 0)}, "lower <= upper"),
        (EYE, 1j * ONES, {"penalty": fs.Box(0, 1)}, "complex"),
        (EYE, ONES, {"penalty": fs.GroupL1(1, [[0, 1], [1, 2]])}, "exactly once"),
        (EYE, ONES, {"penalty": fs.Nuclear(1, (2, 2))}, "shape"),
        (EYE, ONES, {"loss": "hinge"}, "loss must be"),
        (EYE, ONES, {"loss": "logistic"}, "one class"),
        (EYE, ONES, {"init": [1]}, "init"),
        (SKEW, ONES, {"step": 50}, "too large"),
    ],
)
def test_bad_input(A, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fs.fista(A, y, **options)
