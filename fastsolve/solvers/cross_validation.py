"""What all cross-validations share: the folds, and the `Selection` made from their scores."""

import numbers
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.results import Result

Model = TypeVar("Model")


class Fold(NamedTuple):
    """Rows to score on, and rows to train on; None stands for all the others."""

    test: Ints
    train: Ints | None = None

    def train_weights(self, weights: Floats) -> Floats:
        """The weights of all rows while this fold trains."""
        if self.train is not None:
            return weights * np.bincount(self.train, minlength=weights.size)
        kept = weights.copy()
        kept[self.test] = 0.0
        return kept


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result, Generic[Model]):
    """A penalty chosen by cross-validation.

    Attributes
    ----------
    alphas, scores, stderrs
        The penalties, the mean over folds of the held-out loss, and its standard error.
    fold_scores
        The held-out loss, a row for each fold.
    alpha
        The penalty with the lowest score; the largest, if several tie.
    alpha_1se
        The largest penalty whose score is within one standard error of the lowest.
    best
        The fit to all rows at `alpha`.
    """

    alphas: Floats
    scores: Floats
    stderrs: Floats
    fold_scores: Floats
    alpha: float
    alpha_1se: float
    best: Model

    def __repr__(self) -> str:
        return (
            f"Selection(alpha={self.alpha:.4g}, alpha_1se={self.alpha_1se:.4g}, "
            f"score={self.scores.min():.6g})"
        )


def best_index(alphas: Floats, fold_scores: Floats) -> int:
    """The position of the lowest mean score, the largest penalty winning a tie."""
    return int(np.lexsort((-alphas, fold_scores.mean(axis=0)))[0])


def select(alphas: Floats, fold_scores: Floats, best: Model) -> Selection[Model]:
    """Summarise the folds' scores. `best` is the refit at `best_index`."""
    scores = fold_scores.mean(axis=0)
    count = len(fold_scores)
    unit = np.abs(fold_scores).max() or 1.0  # squares of squared errors can overflow
    stderrs = unit * (fold_scores / unit).std(axis=0, ddof=min(count - 1, 1)) / np.sqrt(count)
    index = best_index(alphas, fold_scores)
    alpha_1se = float(alphas[scores <= scores[index] + stderrs[index]].max())
    return Selection(
        alphas=alphas,
        scores=scores,
        stderrs=stderrs,
        fold_scores=fold_scores,
        alpha=float(alphas[index]),
        alpha_1se=alpha_1se,
        best=best,
    )


def _row_indices(rows: Any, n: int) -> Ints:
    indices = np.asarray(rows)
    if indices.dtype == bool and indices.shape == (n,):
        return np.flatnonzero(indices)
    if indices.ndim != 1 or indices.size == 0 or indices.dtype.kind not in "iu":
        raise ValueError("cv must pair non-empty lists of row numbers, as (train, test)")
    if indices.min() < 0 or indices.max() >= n:
        raise ValueError(f"cv names a row outside 0 to {n - 1}")
    return indices.astype(np.int64)


def _paired_fold(pair: Any, n: int) -> Fold:
    if len(pair) != 2:
        raise ValueError("cv must hold (train, test) pairs")
    train, test = (_row_indices(rows, n) for rows in pair)
    complement = (np.bincount(np.concatenate([train, test]), minlength=n) == 1).all()
    return Fold(test, None if complement else train)


def _labelled_folds(labels: Any, n: int) -> list[Fold]:
    labels = np.asarray(labels)
    if labels.shape != (n,):
        raise ValueError(f"cv must have one fold label for each of {n} rows, not {len(labels)}")
    codes = checks.label_codes(labels, "cv")[1]
    ends = np.cumsum(np.bincount(codes))[:-1]
    return [Fold(test) for test in np.split(np.argsort(codes, kind="stable"), ends)]


def check_fold_labels(cv: Any, X: Any, y: Any) -> None:
    """Refuse fold labels whose index differs from that of the data."""
    tables.require_rows_of_data(cv, "cv", X, y)


def make_folds(cv: Any, weights: Floats, seed: Any, strata: Floats | None = None) -> list[Fold]:
    """Read `cv`: a count, a label for each row, (train, test) pairs, or a splitter of rows.

    A count deals out each of the `strata` evenly, and every fold must train on more than one.
    """
    folds = _read_folds(cv, weights, seed, strata)
    for index, fold in enumerate(folds):
        if strata is not None and np.ptp(strata[fold.train_weights(weights) > 0]) == 0:
            raise ValueError(f"cv leaves fold {index} with only one class to train on")
    return folds


def _shuffled_folds(cv: Any, weights: Floats, entropy: int, strata: Floats | None) -> list[Fold]:
    rows = np.random.default_rng(entropy).permutation(np.flatnonzero(weights))
    count = checks.integer(cv, "cv", low=2)
    if count > rows.size:
        raise ValueError(f"cv asks for {count} folds, but there are only {rows.size} rows")
    if strata is None:
        return [Fold(np.sort(test)) for test in np.array_split(rows, count)]
    # Dealing out the sorted rows in turn spreads each stratum evenly.
    rows = rows[np.argsort(strata[rows], kind="stable")]
    return [Fold(np.sort(rows[first::count])) for first in range(count)]


def _read_folds(cv: Any, weights: Floats, seed: Any, strata: Floats | None) -> list[Fold]:
    n = weights.size
    entropy = checks.seed_entropy(seed)
    if isinstance(cv, numbers.Real):
        return _shuffled_folds(cv, weights, entropy, strata)
    if hasattr(cv, "get_n_splits"):
        cv = cv.split(np.empty((n, 1)), None if strata is None else strata > 0)
    if isinstance(cv, str) or not np.iterable(cv):
        raise TypeError(f"cv must be a count, fold labels or (train, test) pairs, not {cv!r}")
    cv = tables.entries(cv)
    items = cv if isinstance(cv, np.ndarray) else list(cv)
    paired = len(items) > 0 and np.iterable(items[0]) and not isinstance(items[0], str)
    folds = [_paired_fold(pair, n) for pair in items] if paired else _labelled_folds(items, n)
    for index, fold in enumerate(folds):
        if not (weights[fold.test].any() and fold.train_weights(weights).any()):
            raise ValueError(f"cv leaves fold {index} with no weighted rows to train or test on")
    return folds
