"""The terms of one solve on the working set, how it ended, and what it teaches about the next."""

from typing import Any, NamedTuple

import numpy as np

from fastsolve.jit.kernel import jit

# How a solve ended. FINISHED includes running out of iterations, since the check has the last word.
# NEEDS_ROOM asks for a larger Cholesky factor. SWITCH passes between the methods of one solve.
FINISHED, STALLED, NEEDS_ROOM, SWITCH = range(4)


class Allowance(NamedTuple):
    """The terms of one solve."""

    iterations: int
    on_path: bool  # the working set holds the solution at a nearby penalty
    careful: bool  # a solve for this penalty has failed its check, so take nothing on trust
    rebuild: bool  # it has stalled or failed again, so distrust the Cholesky factor too
    reuses: int  # how many penalties a factor built now would serve
    forced: int  # `Problem.forced`


HISTORY = np.dtype(
    [
        # What the last penalties taught about the next.
        ("alpha", "f8"),  # the last penalty solved for
        ("earlier_alpha", "f8"),
        ("factor_alpha", "f8"),  # the penalty whose ridge term the factor holds
        ("expected_sweeps", "f8"),  # that coordinate descent is thought to need
        ("turnover", "f8"),  # columns that entered or left the support
        ("fresh", "i8"),  # the working set's gradient belongs to its residual
        # The progress of the solve in hand.
        ("best_objective", "f8"),
        ("best_shortfall", "f8"),
        ("idle", "i8"),  # iterations since either improved
        # The work of the solve in hand, for the report.
        ("iterations", "i8"),
        ("sweeps", "i8"),  # of coordinate descent
        ("factor_updates", "i8"),  # columns that entered or left the Cholesky factor
        ("methods", "i8"),  # flags from solutions.py
    ]
)
History = Any  # one record of HISTORY


@jit("inline")
def reset_work(history: History) -> None:
    history.iterations = 0
    history.sweeps = 0
    history.factor_updates = 0
    history.methods = 0


@jit("inline")
def add_work(total: History, inner: History) -> None:
    """Count an inner solve's work in that of an outer one, as at least one iteration."""
    total.iterations += max(inner.iterations, 1)
    total.sweeps += inner.sweeps
    total.factor_updates += inner.factor_updates
    total.methods |= inner.methods
