"""Kernels on Numba's own compiler, through its public interface alone.

Every role is a plain `numba.njit` function here, and a deferred one is compiled with its caller.
"""

import contextlib
import functools
import signal
import threading
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import numba

from fastsolve.jit.digest import classes_in, named_for_cache
from fastsolve.jit.forwarding import Forwarder
from fastsolve.jit.roles import COMMON_OPTIONS, Role


class StockKernel(Forwarder):
    """Picks a dispatcher whose cache belongs to the classes of the arguments."""

    def __init__(self, function: Any, role: Role, debug: bool) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function
        self._role = role
        self._debug = debug
        self._entries: dict[frozenset[type], Any] = {}

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        entry = self._entry((*args, *keywords.values()))
        with _interrupt_postponed(entry):
            return entry(*args, **keywords)

    def target(self, argument_types: Sequence[Any]) -> Any:
        return self._entry(argument_types) if self._role == "entry" else self._inner

    @property
    def signatures(self) -> list[Any]:
        """The types for which it has been compiled as an entry."""
        return [one for entry in self._entries.values() for one in entry.signatures]

    @functools.cached_property
    def _inner(self) -> Any:
        is_inline = self._role == "inline"
        return self._njit(self.py_func, no_cpython_wrapper=True, forceinline=is_inline)

    def _entry(self, arguments: Sequence[Any]) -> Any:
        classes = frozenset(classes_in(arguments))
        if classes not in self._entries:
            self._entries.setdefault(classes, self._new_entry(classes))
        return self._entries[classes]

    def _new_entry(self, classes: frozenset[type]) -> Any:
        numba.config.reload_config()  # The name must have the settings that the compiler will see.
        named = named_for_cache(self.py_func, classes, "debug" if self._debug else "stock")
        if named is not None:
            with contextlib.suppress(RuntimeError):  # There is no folder to write to.
                return self._njit(named, nogil=True, forceinline=False, cache=True)
        return self._njit(self.py_func, nogil=True, forceinline=False)

    def _njit(self, function: Any, **options: bool) -> Any:
        return numba.njit(function, boundscheck=self._debug, **COMMON_OPTIONS, **options)


@contextlib.contextmanager
def _interrupt_postponed(entry: Any) -> Iterator[None]:
    """Hold back Ctrl-C until `entry` has returned, unless it is being compiled.

    Numba runs Python code to build a result, and crashes if a KeyboardInterrupt is raised there.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGINT) if is_main_thread else None
    if not callable(handler):
        yield
        return
    postponed = []

    def postpone(number: int, frame: FrameType | None) -> None:
        if any(one.f_code is entry.compile.__code__ for one, _ in traceback.walk_stack(frame)):
            handler(number, frame)
        else:
            postponed.append(frame)

    signal.signal(signal.SIGINT, postpone)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if postponed:
            handler(signal.SIGINT, postponed[0])
