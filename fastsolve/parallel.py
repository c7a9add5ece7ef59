"""The thread pool, and the guard that holds BLAS to one thread meanwhile."""

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from fastsolve.arrays import StopFlag

Item = TypeVar("Item")
Result = TypeVar("Result")

NEVER_STOP: StopFlag = np.zeros(1, np.uint8)

# glibc keeps freed memory in proportion to the largest block it has seen. Showing it one, which is
# never touched, spares repeated solves the page faults of getting their work arrays back.
np.empty(30 << 20, np.uint8)


_in_sweep = contextvars.ContextVar("in_sweep", default=False)


def default_workers() -> int:
    """Numba's thread count, which follows NUMBA_NUM_THREADS and the CPU affinity."""
    import numba  # not above: a sweep's workers need this module, and should start quickly

    return 1 if _in_sweep.get() else int(numba.config.NUMBA_NUM_THREADS)


def thread_variables(count: int) -> dict[str, str]:
    """The environment that holds a new process's libraries to `count` threads."""
    return {f"{name}_NUM_THREADS": str(count) for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def parallel_map(
    task: Callable[[Item, StopFlag], Result], items: Sequence[Item], workers: int, brief: bool
) -> list[Result]:
    """Call `task` on each item, in up to `workers` threads.

    Compiled code does not see Ctrl-C, so the caller only waits, and raises the tasks' stop flag
    when it is interrupted. If each task is `brief`, a lone worker needs no thread.
    """
    workers = min(workers, len(items))
    if workers <= 1 and (brief or threading.current_thread() is not threading.main_thread()):
        return [task(item, NEVER_STOP) for item in items]

    stop, queue = np.zeros(1, np.uint8), enumerate(items)
    results: list[Any] = [None] * len(items)

    def drain() -> None:
        for index, item in queue:
            if stop[0]:
                return
            results[index] = task(item, stop)

    pool = ThreadPoolExecutor(workers, "fastsolve")
    try:
        running = {pool.submit(drain) for _ in range(workers)}
        while running:  # Windows cannot interrupt a wait that has no timeout
            finished, running = wait(running, 0.2, FIRST_EXCEPTION)
            for future in finished:
                future.result()
    finally:
        stop[0] = 1
        pool.shutdown(wait=False)
    return results


@functools.lru_cache(maxsize=1)
def _blas_libraries(modules_loaded: int) -> list[Any]:
    """The search is slow, and only an import can change its result."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(counts: dict[Any, int]) -> None:
    for library, count in counts.items():
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()  # or no other thread could undo this


class _BlasGuard:
    """BLAS limits are process-wide, so overlapping calls share one, and the last out lifts it."""

    def __init__(self) -> None:
        self._lock, self._holders, self._before = threading.Lock(), 0, dict[Any, int]()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._before = {one: one.num_threads for one in _blas_libraries(len(sys.modules))}
                _set_blas_threads(dict.fromkeys(self._before, 1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    _set_blas_threads(self._before)

    def reset_after_fork(self) -> None:
        if self._holders:
            _set_blas_threads(self._before)
        self._lock, self._holders = threading.Lock(), 0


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
