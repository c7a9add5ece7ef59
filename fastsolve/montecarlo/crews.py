"""The places where a sweep's tasks run. Each has room for a bounded number at a time."""

import contextlib
import functools
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from fastsolve import checks
from fastsolve.montecarlo.trials import Parcel, install, work
from fastsolve.parallel import thread_variables

_GRACE = 0.05  # seconds that a sweep runs before other processes are worth starting
_IDLE = 20.0  # seconds after which an idle process ends, as it must if its parent was killed


class Crew(NamedTuple):
    submit: Callable[..., Future[Any]]  # takes the spans and the seconds allowed
    room: Callable[[], int]


def _here(job: Parcel, *task: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(work(job, *task))
    return future


def _in_thread(job: Parcel, *task: Any) -> Future[Any]:
    """A daemon, so that a long trial cannot hold up an exit after Ctrl-C."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work(job, *task))
        except BaseException as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, name="fastsolve", daemon=True).start()
    return future


class _Processes:
    """Started once the sweep has lasted, and given tasks only once they are up."""

    def __init__(self, job: Parcel, count: int) -> None:
        self._job, self._count, self._began = job, count, time.monotonic()
        self._pool: Any = None

    def room(self) -> int:
        if self._pool is None and time.monotonic() > self._began + _GRACE:
            import loky

            self._pool = loky.ProcessPoolExecutor(
                self._count,
                initializer=install,
                initargs=(self._job,),
                timeout=_IDLE,
                env=thread_variables(1),
            )
            self._ready = self.submit([], 0.0)
        return 2 * self._count if self._pool and self._ready.done() and self._ready.result() else 0

    def submit(self, *task: Any) -> Future[Any]:
        return self._pool.submit(work, None, *task)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def crews(job: Parcel, workers: Any, executor: Any) -> Iterator[list[Crew]]:
    count = checks.worker_count(workers)
    if hasattr(executor, "get_executor"):  # a Dask client
        # Workers come and go, so their number is looked up again each second.
        threads = functools.lru_cache(1)(
            lambda _: count if workers else max(count, sum(executor.nthreads().values()))
        )
        job.packed  # noqa: B018  (an error here names its cause)
        held = executor.submit(Parcel.sent, job, pure=False)
        yield [
            Crew(
                functools.partial(executor.get_executor(pure=False).submit, work, held),
                lambda: 2 * threads(int(time.monotonic())),
            )
        ]
    elif isinstance(executor, Executor):
        count = count if workers else getattr(executor, "_max_workers", count)
        yield [Crew(lambda *task: executor.submit(work, job, *task), lambda: 2 * count)]
    elif executor is not None:
        raise TypeError(
            f"executor must be a Dask Client or a concurrent.futures.Executor, not {executor!r}"
        )
    elif count == 1 or multiprocessing.current_process().daemon:  # which may not have children
        yield [Crew(functools.partial(_here, job), lambda: 1)]
    else:
        job.packed  # noqa: B018
        with contextlib.closing(_Processes(job, count - 1)) as others:
            yield [
                Crew(functools.partial(_in_thread, job), lambda: 1),
                Crew(others.submit, others.room),
            ]
