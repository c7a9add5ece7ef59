"""Type checks for the vector intrinsics. Each returns the type to put in the signature."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.errors import TypingError

from fastsolve.jit.lanes.vector import lanes_type


def flat(kind: Any) -> Any:
    """A one-dimensional, contiguous array."""
    if not isinstance(kind, types.Array):
        raise TypingError(f"a vector instruction needs an array, not {kind}")
    if kind.ndim != 1:
        raise TypingError(f"a vector instruction needs a one-dimensional array, not {kind}")
    if kind.layout not in ("C", "F"):
        raise TypingError(f"a vector instruction needs a contiguous array, not {kind}")
    return kind


def readable(kind: Any) -> Any:
    if flat(kind).dtype != types.float64:
        raise TypingError(f"a vector instruction needs a float64 array, not {kind}")
    return kind


def writable(kind: Any) -> Any:
    if not readable(kind).mutable:
        raise TypingError(f"a vector store needs a writable array, not {kind}")
    return kind


def integer(kind: Any) -> Any:
    if not isinstance(kind, types.Integer | types.Boolean):
        raise TypingError(f"a position or a count must be an integer, not {kind}")
    return types.int64


def real(kind: Any) -> Any:
    if not isinstance(kind, types.Float | types.Integer | types.Boolean):
        raise TypingError(f"expected a real number, not {kind}")
    return types.float64


def vector(kind: Any) -> Any:
    if kind != lanes_type:
        raise TypingError(f"expected lanes, not {kind}")
    return kind


def tuple_of(check: Callable[[Any], Any], kind: Any, count: int | None = None) -> Any:
    """A tuple whose members all pass `check`, and of `count` members if that is given."""
    if not isinstance(kind, types.BaseTuple) or len(kind) == 0:
        raise TypingError(f"expected a tuple that is not empty, not {kind}")
    if count is not None and len(kind) != count:
        raise TypingError(f"expected a tuple of {count}, not {kind}")
    return types.Tuple([check(member) for member in kind])
