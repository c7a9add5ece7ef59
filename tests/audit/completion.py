"""The audit of completion: each certificate against dense decompositions of the user's matrix."""

import numpy as np
from numpy.linalg import norm
from scipy import linalg, sparse
from scipy.sparse.linalg import aslinearoperator

import fastsolve as fs
from tests.audit.compiled_calls import solve_compiled
from tests.audit.completion_data import disguised, hard_equations, hard_matrix, small_matrix
from tests.audit.frame import SABOTAGES, Report, Sabotage, auditor, route

EPS = np.finfo(float).eps
_PACKAGE = "fastsolve.solvers.completion"

LANCZOS = route("Lanczos bound", f"{_PACKAGE}.spectrum._bound")
WHOLE_SPACE = route(
    "whole-space bound",
    f"{_PACKAGE}.factorisation.search_outside",
    lambda found, *_: found.bound == found.values[0] > 0,
)
DENSE_PATTERN = route(
    "dense pattern",
    f"{_PACKAGE}.penalised.Sampling",
    lambda sampling, _: sampling.pattern.starts.size == 0,
)
SPARSE_PATTERN = route(
    "sparse pattern",
    f"{_PACKAGE}.penalised.Sampling",
    lambda sampling, _: sampling.pattern.starts.size > 0,
)
THRESHOLDING = route("svt's dual bound", f"{_PACKAGE}.svt._bound_remainder")
HAND_OVER = route("svt's hand-over", f"{_PACKAGE}.svt.match_entries")
BARRIER = route("barrier for soft_impute", f"{_PACKAGE}.penalised.follow_central_path")
EXACT_BARRIER = route("barrier for exact entries", f"{_PACKAGE}.exact.follow_central_path")
ORTHONORMAL_ROWS = route("orthonormal rows", f"{_PACKAGE}.recovery._with_orthonormal_rows")
UNIT_ROWS = route("unit rows", f"{_PACKAGE}.recovery._with_unit_rows")
ROW_DECOMPOSITION = route("fold_in by SVD", f"{_PACKAGE}.new_rows._by_decomposition")


def matrix_of(fit):
    """The factors multiplied out in extended precision, once they prove to be an SVD."""
    identity = np.eye(fit.rank)
    assert norm(fit.U.T @ fit.U - identity) < 1e-10 and norm(fit.Vt @ fit.Vt.T - identity) < 1e-10
    assert (fit.s > 0).all() and (np.diff(fit.s) <= 0).all()
    return (fit.U.astype(np.longdouble) * fit.s) @ fit.Vt


def nuclear(X):
    return linalg.svdvals(X.astype(float)).sum()


def shrink(Y, threshold):
    U, s, Vt = np.linalg.svd(Y, full_matrices=False)
    return U * np.maximum(s - threshold, 0) @ Vt


def limits(rng, report):
    """Mostly the defaults; otherwise a loose or tight tolerance, or a solve that is cut short."""
    options = [
        {},
        {},
        {},
        {"tol": 10 ** rng.uniform(-3, -0.5)},
        {"tol": 1e-8},
        {"max_iter": int(rng.integers(1, 30))},
        {"max_iter": int(rng.integers(1, 30)), "tol": 10 ** rng.uniform(-2, -0.3)},
    ][rng.integers(7)]
    report.notes += [f"{name}={value:g}" for name, value in options.items()]
    return options


def assert_same_optimum(fit, twin, unit, tol):
    """Two solves of one problem, the twin's objective being in this `unit`, bracket one value."""
    assert twin.objective / unit - twin.gap / unit <= fit.objective * (1 + tol)
    assert fit.objective - fit.gap <= twin.objective / unit * (1 + tol)


def check_soft_impute(M, alpha, fit, tol=1e-6):
    X = matrix_of(fit)
    values = np.nan_to_num(M).astype(np.longdouble)
    if fit.offsets:
        offsets = fit.offsets
        values = values - offsets.mean - offsets.rows[:, None] - offsets.columns
    residual = np.where(np.isnan(M), 0, values - X)
    square = (residual**2).sum()
    objective = square / 2 + alpha * nuclear(X)
    # float64 holds each entry of X, and so of the residual, only to the precision of M.
    noise = 16 * EPS * norm(np.nan_to_num(M))
    rounding = 1e-13 * objective + noise * (np.sqrt(square) + noise)
    assert abs(fit.objective - objective) <= rounding

    # Any multiple of the residual whose spectral norm is at most alpha bounds the optimum below.
    reward = (residual * values).sum()
    spectral = norm(residual.astype(float), 2)
    multiple = np.clip(reward / square, 0, alpha / spectral) if spectral else 0
    lower = max(multiple * reward - multiple**2 * square / 2, 0)
    assert fit.objective - fit.gap <= lower + rounding + noise * nuclear(X)

    # That allowance is loose for a tiny penalty, and the value at a better point needs none.
    better = shrink(np.where(np.isnan(M), X, values).astype(float), alpha)
    misfit = np.where(np.isnan(M), 0, values - better)
    assert fit.objective - fit.gap <= (misfit**2).sum() / 2 + alpha * nuclear(better) + rounding
    floor = 1e-14 * norm(np.nan_to_num(M))
    assert fit.gap >= 0 and fit.residual == 0
    assert fit.gap <= tol * objective + floor * (np.sqrt(square) + 101 * floor) or not fit.converged


def _penalty(rng, report, M, decades):
    share = 10 ** rng.uniform(-decades, 0.3)
    report.notes.append(f"alpha {share:.0e} of the largest")
    report.condition = 1 / share
    report.kind += f", alpha near 1e{2 * round(np.log10(share) / 2)}"
    return share * norm(np.nan_to_num(M), 2)


@auditor(4, 330, [WHOLE_SPACE, DENSE_PATTERN, SPARSE_PATTERN, BARRIER])
def soft_impute(rng, report):
    M = small_matrix(rng, report, rng.choice([8, 12, 20]))
    alpha = _penalty(rng, report, M, rng.choice([2, 4, 8]))
    options = limits(rng, report)
    tol = options.get("tol", 1e-6)
    report.condition *= 1e-6 / min(tol, 1e-6)
    center = bool(rng.random() < 0.15)
    fit = report.solve(fs.soft_impute, M, alpha, center=center, **options)
    check_soft_impute(M, alpha, fit, tol)
    if center or not fit.objective:
        return
    if rng.random() < 0.5:
        twin, unit, _ = disguised(rng, M)
        other = report.solve(fs.soft_impute, twin, alpha * unit, **options)
        assert_same_optimum(fit, other, unit**2, 1e-11)
    else:
        alphas = alpha * np.array([3, 1, 30])
        path = report.solve(fs.soft_impute_path, M, alphas, **options)
        for penalty, other in zip(alphas, path, strict=True):
            check_soft_impute(M, penalty, other, tol)
        assert_same_optimum(fit, path[1], 1, 1e-11)


@auditor(1, 20, [LANCZOS])
def soft_impute_large(rng, report):
    """Both sides are long enough for the residual's norm to be bounded by a search."""
    M = hard_matrix(rng, report, tuple(rng.integers(104, 130, 2)), rng.choice([0.1, 0.5]))
    alpha = _penalty(rng, report, M, 1)
    options = limits(rng, report)
    fit = report.solve(fs.soft_impute, M, alpha, **options)
    check_soft_impute(M, alpha, fit, options.get("tol", 1e-6))


def least_feasible_value(project, X, weight, ridge, steps=60):
    """The lowest weight·‖Z‖∗ + ridge/2·‖Z‖² that Douglas–Rachford finds among feasible Z.

    `project` maps to the nearest feasible matrix, and the search starts from X.
    """

    def value(Z):
        return weight * nuclear(Z) + ridge * norm(Z) ** 2 / 2

    state = project(X)
    best = value(state)
    step = 0.05 * norm(state, 2) / (weight + ridge * norm(state, 2) + 1e-300)
    for count in range(1, steps + 1):
        point = shrink(state, step * weight) / (1 + step * ridge)
        feasible = project(2 * point - state)
        state = state + feasible - point
        if count % 10 == 0:
            best = min(best, value(feasible))
    return best


def check_constrained(fit, X, objective, residual, best, tol):
    """Hold a fit to its recomputed objective and residual, and to the best feasible value."""
    assert abs(fit.objective - objective) <= 1e-12 * objective
    reported = getattr(fit, "residual", residual)  # a compiled result has no such field
    assert abs(reported - residual) <= 1e-13
    assert fit.gap >= 0 and np.isfinite(fit.gap) == (reported <= tol)
    assert fit.objective - fit.gap <= best * (1 + 1e-12)
    assert fit.gap <= tol * objective * (1 + 1e-9) or not fit.converged


def check_exact(M, fit, X, weight, ridge, tol=1e-6, hint=None):
    """For `complete` and `svt`. A `hint` is another matrix from which to seek a feasible point."""

    def project(Z):
        return np.where(np.isnan(M), Z, M).astype(float)

    objective = weight * nuclear(X) + ridge * (X**2).sum() / 2
    residual = np.sqrt(np.nansum((X - M) ** 2)) / (norm(np.nan_to_num(M)) or 1.0)
    best = least_feasible_value(project, X, weight, ridge)
    if hint is not None:
        best = min(best, least_feasible_value(project, hint, weight, ridge, steps=0))
    check_constrained(fit, X, objective, residual, best, tol)
    return best


def _audit_exact(rng, report, solve, M, weight, ridge):
    """`solve` takes a matrix, its unit and options."""
    options = limits(rng, report)
    if rng.random() < 0.1:
        options = {"max_rank": int(rng.integers(1, 4)), "max_iter": 300, "tol": 1e-2}
        report.notes.append("max_rank")
    tol = options.get("tol", 1e-6)
    fit = solve(M, 1.0, options)
    # An equivalent problem, solved to the default tolerance, suggests a good feasible point.
    twin, unit, undo = disguised(rng, M)
    other = solve(twin, unit, {})
    hint = undo(matrix_of(other))
    best = check_exact(M, fit, matrix_of(fit), weight, ridge, tol, hint)
    assert (other.objective - other.gap) / unit ** (1 + ridge) <= best * (1 + 1e-12)
    if fit.converged and other.converged:
        # Within its tolerance of the entries, a point can undercut the optimum by this much.
        room = 2 * max(tol, 1e-6) * (1 + np.sqrt(min(M.shape)))
        assert abs(fit.objective - other.objective / unit ** (1 + ridge)) <= room * best


@auditor(2, 50, [EXACT_BARRIER])
def complete(rng, report):
    def solve(M, unit, options):
        return report.solve(fs.complete, M, **options)

    _audit_exact(rng, report, solve, small_matrix(rng, report), weight=1, ridge=0)


def default_tau(M):
    seen = ~np.isnan(M)
    cells = seen.any(axis=0).sum() * seen.any(axis=1).sum()
    return 5 * norm(np.nan_to_num(M), 2) * cells / seen.sum()


@auditor(2, 50, [THRESHOLDING, HAND_OVER])
def svt(rng, report):
    M = (
        small_matrix(rng, report)
        if rng.random() < 0.95
        else hard_matrix(rng, report, (36, 40), 0.6)
    )
    factor = rng.choice([1, 1, 0, 10 ** rng.uniform(-10, 10), 10 ** rng.uniform(-2, 1)])
    tau = factor * default_tau(M)
    report.notes.append(f"tau {factor:.0e} of the default")
    report.kind += ", small tau" * bool(factor < 1e-2)  # the answer is then nearly M itself

    def solve(M, unit, options):
        return report.solve(fs.svt, M, tau=None if factor == 1 else tau * unit, **options)

    _audit_exact(rng, report, solve, M, weight=tau, ridge=1)
    if HAND_OVER in report.routes:  # only after 200 iterations, where most need a few
        report.kind += ", handed over"


@auditor(1, 30)
def compiled_svt(rng, report):
    M = small_matrix(rng, report, 8)
    tau = 10 ** rng.uniform(-3, 0) * default_tau(M)
    options = limits(rng, report)
    tol = options.get("tol", 1e-6)
    fit = solve_compiled(report, fs.compiled.svt, M, tau, **options)
    untimed = Report(report.auditor, report.seed)
    hint = matrix_of(untimed.solve(fs.svt, M, tau=tau))
    check_exact(M, fit, fit.matrix.astype(np.longdouble), tau, 1, tol, hint)

    # Both interfaces run one kernel. Their iterates part only as rounding errors build up.
    early = solve_compiled(untimed, fs.compiled.svt, M, tau, tol=tol, max_iter=4)
    in_python = untimed.solve(fs.svt, M, tau=tau, tol=tol, max_iter=4)
    assert norm(early.matrix - in_python.to_dense()) <= 1e-7 * norm(np.nan_to_num(M))
    assert (early.n_iter, early.converged) == (in_python.n_iter, in_python.converged)


@auditor(1, 40, [ORTHONORMAL_ROWS, UNIT_ROWS])
def low_rank_recovery(rng, report):
    if rng.random() < 0.1:  # too large to be written out
        shape, count, density = (28, 28), 340, 0.02
        report.kind += ", by products"
        forms = [sparse.csr_array, lambda A: aslinearoperator(sparse.csr_array(A))]
    else:
        shape = tuple(rng.integers(2, 7, 2))
        count, density = rng.integers(2, shape[0] * shape[1] + 1), rng.choice([0.3, 1, 1])
        forms = [np.asarray, np.asarray, sparse.csr_array, aslinearoperator]
    A, y, units = hard_equations(rng, report, shape, count, density)
    options = limits(rng, report)
    tol = options.get("tol", 1e-6)
    report.condition *= 1e-6 / min(tol, 1e-6)
    given = forms[rng.integers(len(forms))](A * units[:, None])
    fit = report.solve(fs.low_rank_recovery, given, y * units, shape, **options)

    # A repeated row, which comes last, adds nothing.
    basis, upper = linalg.qr(A[:count].T, mode="economic")
    precise = A.astype(np.longdouble)

    def project(Z, rows=A[:count]):
        errors = (y[:count] - rows @ Z.ravel()).astype(float)
        return Z + (basis @ linalg.solve_triangular(upper, errors, trans="T")).reshape(shape)

    def value_if_refined(Z):
        for _ in range(3):
            Z = project(Z.astype(np.longdouble), precise[:count])
        return nuclear(Z)

    X = matrix_of(fit)
    errors = precise @ X.ravel() - y
    residual = np.sqrt(((units * errors) ** 2).sum()) / norm(units * y)
    noise = 100 * EPS * (norm(units) * nuclear(X) / norm(units * y) + residual)
    assert abs(fit.objective - nuclear(X)) <= 1e-12 * fit.objective
    assert abs(fit.residual - residual) <= noise
    if np.isfinite(fit.gap):
        assert residual <= tol + noise and norm(errors.astype(float)) <= 2 * tol * norm(y)
    assert fit.gap >= 0 and (fit.gap <= tol * fit.objective or not fit.converged)

    best = value_if_refined(X)
    if density == 1 or count < 100:
        plain = report.solve(fs.low_rank_recovery, A, y, shape)
        best = min(best, value_if_refined(matrix_of(plain)))
        if not options:
            assert plain.converged == fit.converged
            assert norm(plain.to_dense() - fit.to_dense()) <= 1e-5 * best
        if report.condition < 100:
            best = min(best, least_feasible_value(project, X.astype(float), 1, 0))
    assert fit.objective - fit.gap <= best * (1 + 1e-12)


@auditor(1, 40, [ROW_DECOMPOSITION])
def fold_in(rng, report):
    M = hard_matrix(rng, report, (16, rng.integers(2, 10)), rng.choice([0.5, 0.9]))
    top = norm(np.nan_to_num(M[:10]), 2)
    if rng.random() < 0.3:
        fit = report.solve(fs.complete, M[:10], max_iter=100)
    else:
        fit = report.solve(fs.soft_impute, M[:10], top * 10 ** rng.uniform(-12, 0), max_iter=100)
    new = M[10:]
    folded = report.solve(fit.fold_in, new)

    factors = fit.Vt.T * np.sqrt(fit.s)
    X = matrix_of(folded)
    coef = X @ fit.Vt.T / np.sqrt(fit.s)
    objective = (np.nansum((X - new) ** 2) + fit.alpha * (coef**2).sum()) / 2
    best = 0.0
    for row in new:
        seen = ~np.isnan(row)
        design = np.vstack([factors[seen], np.sqrt(fit.alpha) * np.eye(fit.rank)])
        target = np.r_[row[seen], np.zeros(fit.rank)]
        found = linalg.lstsq(design, target, cond=1e-11)[0] if design.size else np.zeros(fit.rank)
        best += ((target - design.astype(np.longdouble) @ found) ** 2).sum() / 2
    # The rows share one SVD, so each is held only to the precision of the largest.
    noise = 100 * EPS * (norm(np.nan_to_num(new)) + folded.s.sum())
    noise *= 1 + np.sqrt(fit.alpha / fit.s.min(initial=np.inf))
    rounding = 1e-12 * objective + noise * (np.sqrt(2 * objective) + noise)
    assert abs(folded.objective - objective) <= rounding
    assert folded.objective - folded.gap <= best + rounding
    floor = 1e-24 * np.nansum(new**2)
    assert folded.gap <= 1e-6 * folded.objective + floor or not folded.converged


_AUDIT = "tests/test_audit.py::test_certificates_hold_on_every_route"
_CERTIFICATES = "tests/test_completion_certificates.py"


def _sabotage(name, file, old, new, auditor=None):
    """The fault should fail the `auditor` named, or else the direct tests of certificates."""
    tests = f"{_AUDIT}[{auditor}]" if auditor else _CERTIFICATES
    file = file if "/" in file else f"solvers/completion/{file}"
    SABOTAGES[f"completion: {name}"] = Sabotage(file, old, new, tests)


_sabotage(
    "no margin on the Lanczos bound",
    "spectrum.py",
    "math.sqrt(_bound(squares, first, last, lanczos.remainder, m - rank))",
    "estimate",
)
_sabotage("the Lanczos bound takes chances", "spectrum.py", "_CHANCE = 1e-8", "_CHANCE = 1e-2")
_sabotage(
    "the whole-space bound is short",
    "spectrum.py",
    "            bound = estimate\n",
    "            bound = 0.99 * estimate\n",
)
_sabotage(
    "the residual's norm ignores its leaks",
    "optimality.py",
    "left, right = self.left_leak, self.right_leak",
    "left, right = 0.0, 0.0",
    "soft_impute",
)
_sabotage(
    "soft_impute's dual point is not shrunk",
    "penalised.py",
    "shrink = min(alpha / bound, 1.0) if bound else 1.0",
    "shrink = 1.0",
    "soft_impute",
)
_sabotage(
    "the dense pattern counts its gaps as zeros",
    "sampling.py",
    "ones = np.zeros(self.m * self.n)",
    "ones = np.ones(self.m * self.n)",
    "soft_impute",
)
_sabotage(
    "the sparse pattern drops its zeros",
    "sampling.py",
    "        starts = stored.indptr",
    "        stored.eliminate_zeros()\n        starts = stored.indptr",
    "soft_impute",
)
_sabotage(
    "a small penalty is approached in one stride",
    "penalised.py",
    "_LONGEST_STRIDE = 30",
    "_LONGEST_STRIDE = 1e300",
)
_sabotage(
    "terms that overshoot are grown again",
    "factorisation.py",
    "if self.rank > before.s.size:",
    "if True:",
)
_sabotage("the barrier always gives up", "barrier.py", "_MOST_STEPS = 200", "_MOST_STEPS = 1")
_sabotage(
    "the barrier's dual point is not shrunk",
    "exact.py",
    "excess = max(float(np.linalg.norm(rest, 2)), 1.0)",
    "excess = 0.9",
)
_sabotage(
    "the multipliers' bound always agrees",
    "exact.py",
    "return _objective(X, self.tau) - _dual_bound(reward, X, norm, self.tau)",
    "return 0.0",
    "complete",
)
_sabotage(
    "complete gives an infeasible point a gap",
    "exact.py",
    " if is_feasible else math.inf",
    "",
    "complete",
)
_sabotage(
    "svt's dual bound always agrees",
    "thresholding.py",
    "lower = dual_bound(progress, problem.tau, problem.pattern.n_rows - rank, rest)",
    "lower = objective",
)
_sabotage(
    "svt's dual bound ignores the leak",
    "thresholding.py",
    "excess * excess) + progress.leak",
    "excess * excess)",
)
_sabotage(
    "svt gives an infeasible point a gap",
    "thresholding.py",
    "progress.gap = math.inf",
    "progress.gap = 0.0",
    "svt",
)
_sabotage(
    "svt never hands over", "svt.py", "may_hand_over = step is None", "may_hand_over = False", "svt"
)
_sabotage(
    "compiled svt's bound is short",
    "dense_svt.py",
    "largest = singular_values_of_gram(vectors, m, m)[0]",
    "largest = 0.9 * singular_values_of_gram(vectors, m, m)[0]",
)
_sabotage(
    "an oscillating step is never refused",
    "step_length.py",
    "_OSCILLATIONS = 1000",
    "_OSCILLATIONS = 10**9",
)
_sabotage(
    "recovery leaves its rows in their units",
    "recovery.py",
    "return np.where(norms > 0, norms, norms.max() or 1.0)",
    "return np.full(norms.size, norms.max() or 1.0)",
    "low_rank_recovery",
)
_sabotage(
    "recovery does not charge its decomposition",
    "recovery.py",
    " - drift * math.sqrt(s.size) * float(norm(s))",
    "",
)
_sabotage(
    "recovery gives an infeasible point a gap", "recovery.py", " if misfit <= tol else math.inf", ""
)
_sabotage(
    "fold_in trusts the normal equations",
    "new_rows.py",
    "    floors = ",
    "    gaps[:] = 0.0\n    floors = ",
)
_sabotage("the default grid never grows", "soft_impute.py", "if is_automatic and", "if False and")
