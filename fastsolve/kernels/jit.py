"""The one jit decorator, with a disk cache that cannot go stale."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numba

from fastsolve.kernels.linking import LinkOnlyCompiler, RootCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_INTERNAL = {"no_cpython_wrapper": True, "pipeline_class": LinkOnlyCompiler}
_ROLES: dict[str, dict[str, Any]] = {
    "entry": {"nogil": True, "pipeline_class": RootCompiler},
    "allocating": _INTERNAL,
    "step": {**_INTERNAL, "_nrt": False},
    "inline": {**_INTERNAL, "_nrt": False, "forceinline": True},
}


def _digest() -> str:
    """Identify everything that shapes the machine code but that Numba's cache does not watch."""
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


_DIGEST = _digest()


def jit(role: Literal["entry", "allocating", "step", "inline"]) -> Callable[[Function], Function]:
    """Compile a kernel on first use.

    An ``entry`` is called from Python: it releases the GIL and is cached with all that it calls.
    The other roles can be called only from compiled code. An ``allocating`` kernel may create
    arrays. A ``step`` may not, and so pays for no reference counting. An ``inline`` kernel is a
    step that is merged into its caller.
    """

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{_DIGEST}"
        kernel: Any = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **_ROLES[role])(
            function
        )
        _compile_once_for_all_constants(kernel)
        if role == "entry":
            with contextlib.suppress(RuntimeError):  # no writable folder: compile in memory
                kernel.enable_caching()
        return cast(Function, kernel)

    return decorate


def _compile_once_for_all_constants(kernel: Any) -> None:
    """Stop Numba from compiling another copy of `kernel` for each literal it is passed."""
    resolve = kernel.get_call_template
    kernel.get_call_template = lambda args, keywords: resolve(
        tuple(numba.types.unliteral(arg) for arg in args), keywords
    )
