"""Catch the warnings that trials give, and leave those of other threads alone.

`warnings.catch_warnings` would act on every thread of the process.
"""

import contextlib
import contextvars
import threading
import warnings
from collections.abc import Iterator
from typing import Any

Caught = list[tuple[str, str]]  # the name of each warning's category, and its text

# Python hides these by default: they are addressed to developers, and say nothing of a result.
_HIDDEN = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)

_caught = contextvars.ContextVar[Caught | None]("caught", default=None)


class _MatchesInsideTrials(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _caught.get() is not None and not issubclass(category, _HIDDEN)


class _InsideTrial(Warning, metaclass=_MatchesInsideTrials):
    """A filter on this category matches any warning, but only in a thread that runs trials."""


class _Hook:
    """Stands in for `warnings.showwarning` while any thread runs trials."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.users = 0
        self._replaced = warnings.showwarning

    def __call__(self, message: Any, category: Any, *place: Any, **options: Any) -> None:
        caught = _caught.get()
        if caught is None or issubclass(category, _HIDDEN):
            self._replaced(message, category, *place, **options)
        else:
            caught.append((category.__name__, str(message)))

    def install(self) -> None:
        with self._lock:
            self.users += 1
            warnings.simplefilter("always", _InsideTrial)
            if warnings.showwarning is not self:
                self._replaced, warnings.showwarning = warnings.showwarning, self

    def remove(self) -> None:
        with self._lock:
            self.users -= 1
            if self.users:
                return
            filters: Any = warnings.filters
            filters[:] = [entry for entry in filters if entry[2] is not _InsideTrial]
            if warnings.showwarning is self:
                warnings.showwarning = self._replaced


_hook = _Hook()


@contextlib.contextmanager
def restoring_filters() -> Iterator[None]:
    """Undo the filters that trials set, unless another thread's trials may have set them."""
    filters: Any = warnings.filters
    before = list(filters)
    try:
        yield
    finally:
        if filters != before and _hook.users == 1:
            filters[:] = before
            warnings.simplefilter("always", _InsideTrial)  # which has Python notice the change


@contextlib.contextmanager
def catching_warnings() -> Iterator[Caught]:
    caught: Caught = []
    token = _caught.set(caught)
    _hook.install()
    try:
        yield caught
    finally:
        _hook.remove()
        _caught.reset(token)
