"""The limits that every completion solver takes."""

from typing import Any, NamedTuple

from fastsolve.inputs import checks

UNLIMITED = 2**62
FINEST_TOL = 1e-12  # to which the constraints of `complete` and `svt` can be met


class Limits(NamedTuple):
    max_rank: int
    tol: float
    max_iter: int


def check_limits(max_rank: Any, tol: Any, max_iter: Any) -> Limits:
    return Limits(
        max_rank=UNLIMITED if max_rank is None else checks.integer(max_rank, "max_rank"),
        tol=checks.number(tol, "tol"),
        max_iter=checks.integer(max_iter, "max_iter"),
    )
