"""Numba's disk cache, under the names that `digest.py` gives."""

import contextlib
from typing import Any

from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature

from fastsolve.jit.digest import classes_in, named_for_cache


class _QuickCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own would first import its whole compiler, which takes a third of a second."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class KernelCache(NullCache):
    """Finds the files for each signature when it is asked, since settings may change meanwhile."""

    def __init__(self, function: Any, role: str) -> None:
        self._function = function
        self._role = role  # A deferred kernel and its twin for Python must not share files.

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._files(signature).load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._files(signature).save_overload(signature, compiled)

    def _files(self, signature: Any) -> Any:
        arguments, _ = normalize_signature(signature)
        named = named_for_cache(self._function, frozenset(classes_in(arguments)), self._role)
        if named is not None:
            with contextlib.suppress(RuntimeError):  # There is no folder to write to.
                return _QuickCache(named)
        return NullCache()
