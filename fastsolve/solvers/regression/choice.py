"""The choice between solving on X and solving on its Gram matrix.

Costs are counted, never timed, so that results repeat. The constants were tuned on the benchmark
workloads. A test forces a method by replacing `choose_method`.
"""

import enum

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.design import SPARSE, Design

# The least shape of X for which a reduction pays.
_TALL = 3  # rows for each column
_FEWEST_ENTRIES = 50_000
_FEWEST_RESPONSES = 8  # of a batch, which also needs one for every so many columns

# A dense X. A solve makes some passes over it, and one more for every eight penalties.
_PASSES_PER_SOLVE = 4
_PENALTIES_PER_PASS = 8
_GRAM_COLUMNS_PER_PASS = 30  # so many columns of the Gram matrix cost as much as one pass
_LARGE_SUPPORT = 0.25  # the share of the columns from which the Gram matrix pays in any case

# A sparse X, in rough nanoseconds. A pass costs 1 for each stored entry.
_SPARSE_PASSES_PER_SOLVE = 8  # and one more for each penalty
_PASS_PER_ROW = 8
_SUM_PER_PAIR = 0.5  # of entries in one row
_SUM_PER_ENTRY = 6
_SUM_PER_ROW = 24
_ROOT_OVERHEAD = 5e5
_ROOT_PER_SQUARE = 60  # times p²
_ROOT_PER_CUBE = 0.05  # times p³

# Solves that are over before Ctrl-C could be missed.
BRIEF_ENTRIES = 100_000
_BRIEF_PRODUCTS = 250_000_000  # for a dense X, counted as for its Gram matrix
_LEAST_PRODUCTS_PER_ENTRY = 100
_PENALTIES_PER_SOLVE = 50  # a path of so many costs about as much as one more solve


class Method(enum.IntEnum):
    DIRECT = 0  # on X itself
    GRAM = 1  # on the reduction of X
    GRAM_IF_LARGE_SUPPORT = 2  # `expects_large_support` decides, after one pass over X
    GRAM_BY_FOLD = 3  # on reductions pooled from one scatter matrix for each fold


def choose_method(
    design: Design,
    is_quadratic: bool,
    penalties: int = 1,
    whole_path: bool = False,
    responses: int = 0,
    folds: int = 0,
) -> Method:
    """The cheapest method for so many `penalties`. Compiled callers use this function too.

    A `whole_path` runs down to penalties that keep most columns. `responses` counts those of a
    batch, and `folds` those of a cross-validation.
    """
    n = design.n_rows
    p = design.n_columns
    if not is_quadratic or n < _TALL * p:
        return Method.DIRECT
    is_sparse = design.layout == SPARSE
    if responses > 0:
        shared_widely = responses >= max(_FEWEST_RESPONSES, p // _FEWEST_RESPONSES)
        return Method.GRAM if shared_widely and not is_sparse else Method.DIRECT
    if n * p < _FEWEST_ENTRIES:
        return Method.DIRECT

    entries = float(design.values.size)
    one_pass = entries + _PASS_PER_ROW * n
    if is_sparse:
        sums = (_SUM_PER_PAIR * entries / n + _SUM_PER_ENTRY) * entries + _SUM_PER_ROW * n
        root = _ROOT_OVERHEAD + (_ROOT_PER_SQUARE + _ROOT_PER_CUBE * p) * p * p
        if sums + root >= (_SPARSE_PASSES_PER_SOLVE + penalties) * one_pass:
            return Method.DIRECT
    if 0 < folds * p * p <= one_pass:  # the folds' matrices take no more memory than X
        return Method.GRAM_BY_FOLD
    passes = _PASSES_PER_SOLVE + penalties / _PENALTIES_PER_PASS
    if is_sparse or whole_path or p <= _GRAM_COLUMNS_PER_PASS * passes:
        return Method.GRAM
    return Method.GRAM_IF_LARGE_SUPPORT


@jit("entry")
def expects_large_support(correlations: Floats, l1: Floats, alpha: float, p: int) -> bool:
    """Whether many of the p columns correlate with y by more than their penalty."""
    likely = 0
    for j in range(p):
        if abs(correlations[j]) > alpha * l1[j]:
            likely += 1
    return likely > _LARGE_SUPPORT * p


def is_brief(design: Design, penalties: int = 1) -> bool:
    """Whether a solve is over before Ctrl-C could be missed. If so, it needs no thread."""
    entries = design.values.size * (1 + penalties // _PENALTIES_PER_SOLVE)
    if design.layout == SPARSE:
        return entries <= BRIEF_ENTRIES
    if entries * _LEAST_PRODUCTS_PER_ENTRY > _BRIEF_PRODUCTS:
        return False
    return entries * min(design.n_rows, design.n_columns) <= _BRIEF_PRODUCTS
