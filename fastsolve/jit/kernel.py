"""The decorators that make kernels, and the choice of the compiler behind them."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar, cast

import numba

from fastsolve.jit import binding as binding  # Users' cached functions need its symbols.
from fastsolve.jit.digest import module_digest, note_implementation
from fastsolve.jit.forwarding import Forwarder
from fastsolve.jit.roles import Role

Function = TypeVar("Function", bound=Callable[..., Any])

# The releases on which the patches have been tested. docs/testing.md says how to add one.
PATCHED_VERSIONS = frozenset({(0, 68)})

DEBUG = os.environ.get("FASTSOLVE_DEBUG", "0") not in ("", "0")
PATCHED = not DEBUG and tuple(numba.version_info[:2]) in PATCHED_VERSIONS

_make_kernel: Callable[[Any, Role], Any]
if PATCHED:
    from fastsolve.jit.patches.dispatchers import patched_kernel

    _make_kernel = patched_kernel
else:
    from fastsolve.jit.stock import StockKernel

    _make_kernel = functools.partial(StockKernel, debug=DEBUG)


def jit(role: Role) -> Callable[[Function], Function]:
    """Compile a kernel on first use.

    A kernel means what it would under ``numba.njit(error_model="numpy")``, whatever its role. The
    role only sets what it costs:

    ``entry``
        Is meant for Python. It releases the GIL, and is cached on disk with all that it calls.
    ``allocating``
        Is compiled into its callers, and may create and return arrays.
    ``step``
        Is compiled into its callers, counts no references, and takes NamedTuples of arrays by
        address. One that creates or returns an array, prints, or indexes or unpacks such a tuple
        loses those savings.
    ``inline``
        Is a step that is merged into its caller.
    ``deferred``
        Is a step that many problems never reach, so it is compiled and cached when one first does.
        Its result must be annotated as ``bool``, ``int`` or ``None``.
    """

    def decorate(function: Function) -> Function:
        if numba.config.DISABLE_JIT:
            return cast(Function, _refusing(function))
        # Numba names machine code and cache files after this, so other versions never collide.
        function.__qualname__ += f"_{module_digest(function.__code__.co_filename)}"
        return cast(Function, _make_kernel(function, role))

    return decorate


def _refusing(function: Any) -> Any:
    """Stand in for a kernel, whose vector instructions and LAPACK calls Python cannot run."""

    @functools.wraps(function)
    def refuse(*args: Any, **keywords: Any) -> NoReturn:
        raise RuntimeError(
            "fastsolve's solvers exist only as compiled code, and NUMBA_DISABLE_JIT turns the "
            "compiler off. Unset it; to debug your own @njit function, call its py_func."
        )

    refuse.py_func = refuse  # type: ignore[attr-defined]
    return refuse


class _Generic(Forwarder):
    """A function with an implementation for each class of its first argument."""

    def __init__(self, default: Any) -> None:
        functools.update_wrapper(self, default, updated=())
        self._file = getattr(default, "py_func", default).__code__.co_filename
        self._implementations = functools.singledispatch(default)
        self.dispatch = self._implementations.dispatch

    def register(self, kind: type, implementation: Any = None) -> Any:
        """Use `implementation` for `kind`. Without one, return a decorator that does."""
        if implementation is None:
            return functools.partial(self.register, kind)
        if hasattr(implementation, "py_func"):
            note_implementation(self._file, kind, implementation.py_func.__code__.co_filename)
        return self._implementations.register(kind, implementation)

    def __call__(self, first: Any, /, *args: Any, **keywords: Any) -> Any:
        return self.dispatch(first.__class__)(first, *args, **keywords)

    def target(self, argument_types: Sequence[Any]) -> Any:
        return self.dispatch(getattr(argument_types[0], "instance_class", object))


def by_type(function: Callable[..., Any]) -> Any:
    """`functools.singledispatch` that compiled code can call too, on a NamedTuple."""
    return _Generic(function)
