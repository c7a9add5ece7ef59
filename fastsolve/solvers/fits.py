"""The results of regressions."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from fastsolve.arrays import Bools, Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.results import Result


class Work(NamedTuple):
    """What a solver did. These are counts, so they do not vary from run to run.

    Attributes
    ----------
    methods
        The names of the methods that ran.
    passes
        Passes over X, or products with an operator.
    sweeps
        Sweeps of coordinate descent, and steps of conjugate gradients, on the working set.
    factor_updates
        Columns that entered or left a matrix factorisation.
    """

    methods: tuple[str, ...] = ()
    passes: int = 0
    sweeps: int = 0
    factor_updates: int = 0


@functools.cache
def flagged_methods(flags: int, names: tuple[str, ...]) -> tuple[str, ...]:
    """The `names` whose bits are set in `flags`, counting from the lowest."""
    return tuple(name for bit, name in enumerate(names) if flags & (1 << bit))


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A fitted linear model and its certificate.

    Attributes
    ----------
    coef, intercept
        In the data's units.
    objective, gap
        The optimum lies between ``objective - gap`` and ``objective``.
    n_iter
        Sweeps, conjugate-gradient steps and Newton rounds on the working set.
    converged
        Whether the gap met the tolerance.
    feature_names
        The column labels, if X was a table.
    classes
        A classifier's labels, lowest first; otherwise None.
    history
        The objective after each iteration, if `ista` or `fista` was asked for it.
    residual
        What to judge by where `gap` is inf. For `basis_pursuit` it is the amount by which the
        constraint is broken, relative to ‖y‖. For `ista` and `fista` it measures stationarity.
    work
        A `Work`, which tells what ran.
    """

    coef: Floats
    intercept: Any  # a number, or one for each column of `coef`
    objective: float
    gap: float
    n_iter: int
    converged: bool
    feature_names: tuple[Any, ...] | None = None
    classes: Any = None
    history: Floats | None = None
    has_likelihood: bool = True
    residual: float = 0.0
    work: Work | None = None

    def predict(self, X: Any) -> Any:
        """A classifier's labels, or else `decision_function`."""
        scores = self.decision_function(X)
        if self.classes is None:
            return scores
        if scores.ndim == 2:
            return self.classes[scores.argmax(axis=1)]
        return self.classes[(scores > 0).astype(int)]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes`, a column each."""
        if self.classes is None or not self.has_likelihood:
            raise TypeError("only a logistic or multinomial fit has probabilities")
        scores = self.decision_function(X)
        if scores.ndim == 2:
            return np.asarray(special.softmax(scores, axis=1))
        return np.asarray(special.expit(np.column_stack([-scores, scores])))

    def decision_function(self, X: Any) -> Floats:
        """Return ``X @ coef + intercept``."""
        matrix = checks.linear_map(X, "X")
        names = tables.column_names(X)
        if matrix.shape[1] != len(self.coef):
            raise ValueError(f"X has {matrix.shape[1]} columns, but the fit has {len(self.coef)}")
        if names and self.feature_names and names != self.feature_names:
            pairs = zip(names, self.feature_names, strict=True)
            given, fitted = next((given, fitted) for given, fitted in pairs if given != fitted)
            raise ValueError(
                f"X has column {given!r} where the fit had {fitted!r}; "
                "pass X[list(fit.feature_names)]"
            )
        if not checks.is_operator(matrix):
            checks.require_finite_matrix(matrix, "X", names)
        return np.asarray(matrix @ self.coef + self.intercept)

    def __repr__(self) -> str:
        return (
            f"Fit({np.count_nonzero(self.coef)} of {self.coef.size} coefficients nonzero, "
            f"objective={self.objective:.6g}, gap={self.gap:.1e}, converged={self.converged})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Path(Result):
    """Fits along a path or across a batch, one to a row. ``path[i]`` is a `Fit`.

    The arrays hold `Fit`'s fields. `sparse_coefs` is a SciPy CSR array, and `coefs` a dense copy
    made on each use.
    """

    alphas: Floats
    sparse_coefs: sparse.csr_array
    intercepts: Floats
    objectives: Floats
    gaps: Floats
    n_iters: Ints
    converged: Bools
    feature_names: tuple[Any, ...] | None = None
    classes: Any = None
    # A row for each fit's `Work`: its methods, as bits that `method_names` name, and its counts.
    work_counts: Ints | None = None
    method_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sparse_coefs.sum_duplicates()
        for array in (self.sparse_coefs.data, self.sparse_coefs.indices, self.sparse_coefs.indptr):
            array.setflags(write=False)

    @property
    def coefs(self) -> Floats:
        rows, columns = self.sparse_coefs.shape
        checks.require_memory(rows * columns, "coefs (sparse_coefs holds the same values)")
        return np.asarray(self.sparse_coefs.toarray())

    def __len__(self) -> int:
        return self.alphas.size

    def __getitem__(self, index: int) -> Fit:
        row = range(len(self))[operator.index(index)]
        stored = self.sparse_coefs
        entries = slice(stored.indptr[row], stored.indptr[row + 1])
        coef = np.zeros(stored.shape[1])
        coef[stored.indices[entries]] = stored.data[entries]
        return Fit(
            coef=coef,
            intercept=float(self.intercepts[row]),
            objective=float(self.objectives[row]),
            gap=float(self.gaps[row]),
            n_iter=int(self.n_iters[row]),
            converged=bool(self.converged[row]),
            feature_names=self.feature_names,
            classes=self.classes,
            work=self._work(row),
        )

    def _work(self, row: int) -> Work | None:
        if self.work_counts is None:
            return None
        flags, *counts = self.work_counts[row].tolist()
        return Work(flagged_methods(flags, self.method_names), *counts)

    def __iter__(self) -> Iterator[Fit]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        sizes = np.diff(self.sparse_coefs.indptr)
        return (
            f"Path({len(self)} fits, alpha {self.alphas[0]:.4g} to {self.alphas[-1]:.4g}, "
            f"{sizes.min()} to {sizes.max()} of {self.sparse_coefs.shape[1]} coefficients nonzero, "
            f"{self.converged.sum()} converged)"
        )
