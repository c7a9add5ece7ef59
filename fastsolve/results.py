"""What all results share."""

import contextlib
import contextvars
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np


class ConvergenceWarning(UserWarning):
    """A solve ended before its duality gap met the tolerance."""


class Outcome(NamedTuple):
    """How many of one call's fits missed their tolerance, and whether `max_rank` may be why."""

    missed: int
    total: int
    rank_binds: bool


_outcomes = contextvars.ContextVar[list[Outcome] | None]("outcomes", default=None)


@contextlib.contextmanager
def collect_outcomes() -> Iterator[list[Outcome]]:
    """Have this thread's solvers report to a list, for a caller that gives its own warning.

    `warnings.catch_warnings` would change the filters of every thread.
    """
    outcomes: list[Outcome] = []
    token = _outcomes.set(outcomes)
    try:
        yield outcomes
    finally:
        _outcomes.reset(token)


def warn_unconverged(solver: str, missed: int, total: int, rank_binds: bool = False) -> None:
    """Warn once, at the line that called the public function `solver`."""
    if (outcomes := _outcomes.get()) is not None:
        outcomes.append(Outcome(missed, total, rank_binds))
    elif missed:
        share = f" in {missed} of {total} fits" if total > 1 else ""
        advice = "Raise max_iter, or loosen tol if the problem is very ill-conditioned"
        advice = "max_rank may be too low" if rank_binds else advice
        warnings.warn(
            f"{solver} did not reach its tolerance{share}; the result holds the best point found "
            f"and its gap. {advice}.",
            ConvergenceWarning,
            stacklevel=3,
        )


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """Right-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


class Result:
    """A base for frozen dataclasses, which makes their arrays read-only too."""

    def __post_init__(self) -> None:
        for value in self.__dict__.values():
            if type(value) is np.ndarray:
                value.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return type(self), tuple(getattr(self, field.name) for field in fields)
