"""The thread pool, and the guard that holds BLAS to one thread meanwhile."""

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from fastsolve.arrays import StopFlag
from fastsolve.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

NEVER_STOP: StopFlag = np.zeros(1, np.int64)

# The processor time for which a task may run in the main thread, where it cannot see Ctrl-C.
_BRIEF_MILLISECONDS = 300
# This flag raises itself. Its entries are described in jit/stop.py.
_TIMED_FLAG = np.array((0, _BRIEF_MILLISECONDS, 0, 0), np.int64)
# Windows cannot interrupt a wait that has no timeout, so the caller wakes this often.
_WAKE_SECONDS = 0.2

_in_sweep = contextvars.ContextVar("in_sweep", default=False)


def is_inside_worker() -> bool:
    """Whether this code runs under `as_one_worker`."""
    return _in_sweep.get()


def default_workers() -> int:
    """NUMBA_NUM_THREADS if it is set, and otherwise the cores that this process may use."""
    if _in_sweep.get():
        return 1
    import numba  # It is slow to import, and a sweep's workers load this module.

    threads = int(numba.config.NUMBA_NUM_THREADS)
    return threads if "NUMBA_NUM_THREADS" in os.environ else min(threads, usable_cores())


def thread_variables(count: int) -> dict[str, str]:
    """The environment that holds a new process's libraries to `count` threads."""
    return {f"{name}_NUM_THREADS": str(count) for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def parallel_map(
    task: Callable[[Item, StopFlag], Result], items: Sequence[Item], workers: int, brief: bool
) -> list[Result]:
    """Call `task` on each item, in up to `workers` threads.

    Compiled code does not see Ctrl-C, so the caller only waits, and raises the tasks' stop flag
    when it is interrupted. A lone worker needs no thread for tasks that are `brief`. One that
    proves not to be is stopped and started again in a thread, so a task must be safe to repeat.
    """
    workers = min(workers, len(items))
    if workers > 1:
        return _map_in_threads(task, items, workers)
    if threading.current_thread() is not threading.main_thread():  # Only that one sees Ctrl-C.
        return [task(item, NEVER_STOP) for item in items]
    if brief:
        return _map_while_brief(task, items)
    return _map_in_threads(task, items, workers=1)


def _map_while_brief(
    task: Callable[[Item, StopFlag], Result], items: Sequence[Item]
) -> list[Result]:
    """Run the tasks in this thread until one runs out of time, and from that one on in another."""
    results: list[Result] = []
    for item in items:
        timed = _TIMED_FLAG.copy()
        try:
            result = task(item, timed)
        except Exception:
            if not timed[0]:  # A task that was stopped may fail on its unfinished work.
                raise
        if timed[0]:
            return results + _map_in_threads(task, items[len(results) :], 1)
        results.append(result)
    return results


def _map_in_threads(
    task: Callable[[Item, StopFlag], Result], items: Sequence[Item], workers: int
) -> list[Result]:
    stop = np.zeros(1, np.int64)
    queue = enumerate(items)
    results: list[Any] = [None] * len(items)
    # A new thread inherits none of the caller's limits.
    blas_threads = {library: library.num_threads for library in _blas_libraries().per_thread}
    in_sweep = _in_sweep.get()

    def drain() -> None:
        _in_sweep.set(in_sweep)
        with _limit_this_thread(blas_threads):
            for index, item in queue:
                if stop[0]:
                    return
                results[index] = task(item, stop)

    pool = ThreadPoolExecutor(workers, "fastsolve")
    try:
        running = {pool.submit(drain) for _ in range(workers)}
        while running:
            finished, running = wait(running, _WAKE_SECONDS, FIRST_EXCEPTION)
            for future in finished:
                future.result()
    finally:
        stop[0] = 1
        pool.shutdown(wait=False)
    return results


class _BlasLibraries(NamedTuple):
    """The loaded BLAS libraries, by the scope of their thread limits."""

    process_wide: list[Any]
    per_thread: list[Any]  # MKL, and OpenBLAS on OpenMP; also any whose scope is not known


def _blas_libraries() -> _BlasLibraries:
    return _find_blas_libraries(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _find_blas_libraries(modules_loaded: int) -> _BlasLibraries:
    """The search is slow, and only an import can change its result."""
    found = _BlasLibraries(process_wide=[], per_thread=[])
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        on_openmp = getattr(library, "threading_layer", None) == "openmp"
        if library.internal_api in ("openblas", "flexiblas") and not on_openmp:
            found.process_wide.append(library)
        else:
            found.per_thread.append(library)
    return found


@contextlib.contextmanager
def _limit_this_thread(limits: dict[Any, int]) -> Iterator[None]:
    """Lower the calling thread's BLAS thread counts for a while.

    Only a count that was lowered is put back. So if a library's limit turns out to be shared,
    overlapping calls still leave it as it was.
    """
    before = {}
    try:
        for library, limit in limits.items():
            count = library.num_threads
            if count > limit:
                replaced = library.set_num_threads(limit)
                # MKL returns the thread's own setting, which is 0 if it follows the global one.
                before[library] = replaced if library.internal_api == "mkl" else count
        yield
    finally:
        for library, count in before.items():
            library.set_num_threads(count)


def _set_process_wide(library: Any, count: int) -> None:
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()  # Otherwise no other thread could undo this.


class _BlasGuard:
    """Holds BLAS to one thread, in the calling thread and in the workers of its `parallel_map`.

    Overlapping calls share a process-wide limit, and the last out lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: dict[str, tuple[Any, int]] = {}  # by file: a library and its thread count

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        libraries = _blas_libraries()
        with self._lock:
            for library in libraries.process_wide:
                # A library may have been loaded since the first holder came in.
                if library.filepath not in self._before:
                    self._before[library.filepath] = library, library.num_threads
                    _set_process_wide(library, 1)
            self._holders += 1
        try:
            with _limit_this_thread(dict.fromkeys(libraries.per_thread, 1)):
                yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._restore()

    def _restore(self) -> None:
        for library, count in self._before.values():
            _set_process_wide(library, count)
        self._before.clear()

    def reset_after_fork(self) -> None:
        self._restore()
        self._lock = threading.Lock()
        self._holders = 0


one_blas_thread = _BlasGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.reset_after_fork)


@contextlib.contextmanager
def as_one_worker() -> Iterator[None]:
    """For a task among many: neither BLAS nor a solver starts threads of its own."""
    token = _in_sweep.set(True)
    try:
        with one_blas_thread():
            yield
    finally:
        _in_sweep.reset(token)
