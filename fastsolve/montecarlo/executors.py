"""The places where a sweep's tasks run."""

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any

from fastsolve.inputs import checks
from fastsolve.montecarlo.job import Job
from fastsolve.montecarlo.supervisor import run_supervised
from fastsolve.montecarlo.tasks import Report, Task
from fastsolve.montecarlo.trials import run_task
from fastsolve.parallel import is_inside_worker

# An adaptive cluster grows with the work that it can see, and aims at 5 s for each worker.
_DASK_LEAST_IN_FLIGHT, _DASK_IN_FLIGHT_PER_THREAD = 256, 48


class Runner:
    """Runs each task at once, in the calling thread. Its subclasses run them elsewhere."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def workers(self) -> int:
        return 1

    def most_in_flight(self) -> int:
        return 1

    def submit(self, task: Task) -> Future[Report]:
        future: Future[Report] = Future()
        future.set_result(run_task(self.job, task))
        return future

    def report(self, future: Future[Report]) -> Report:
        return future.result()

    def close(self) -> None:
        """Release what the sweep held."""


class _OnExecutor(Runner):
    """With a timeout, each of the executor's workers hands its task to a process it can kill."""

    def __init__(self, job: Job, executor: Executor, count: int, timeout: float | None) -> None:
        super().__init__(job)
        self._executor = executor
        self._count = count
        self._timeout = timeout
        # Only a thread can see this flag. In another process, a task runs on to its end.
        self._stop = threading.Event() if isinstance(executor, ThreadPoolExecutor) else None

    def workers(self) -> int:
        return self._count

    def most_in_flight(self) -> int:
        return 2 * self._count

    def submit(self, task: Task) -> Future[Report]:
        if self._timeout is None:
            return self._executor.submit(run_task, self.job, task)
        return self._executor.submit(run_supervised, self.job, task, self._timeout, self._stop)

    def report(self, future: Future[Report]) -> Report:
        try:
            return future.result()
        except BrokenExecutor as error:
            raise RuntimeError(
                "a process of the executor died, perhaps in a trial. Leave executor out, or give "
                "a timeout, and a trial that crashes will be counted as a failure"
            ) from error

    def close(self) -> None:
        if self._stop:
            self._stop.set()


class _OnProcesses(_OnExecutor):
    """A thread for each worker process, which gives it tasks and watches it."""

    def __init__(self, job: Job, count: int, timeout: float | None) -> None:
        super().__init__(job, ThreadPoolExecutor(count, "fastsolve"), count, timeout)

    def submit(self, task: Task) -> Future[Report]:
        return self._executor.submit(run_supervised, self.job, task, self._timeout, self._stop)

    def close(self) -> None:
        super().close()
        self._executor.shutdown(cancel_futures=True)


def _dask_task(name: str, task: Task, timeout: float | None, is_supervised: bool) -> Report:
    from distributed import get_worker

    job = get_worker().plugins[name].job  # type: ignore[attr-defined]
    return run_supervised(job, task, timeout) if is_supervised else run_task(job, task)


class _OnDask(Runner):
    """The job goes to each worker once, as a plugin, so a task is free to run on any of them."""

    def __init__(self, job: Job, client: Any, count: int | None, timeout: float | None) -> None:
        from distributed import WorkerPlugin

        class JobPlugin(WorkerPlugin):
            def __init__(self, job: Job) -> None:
                self.job = job

        super().__init__(job)
        self._client = client
        self._executor = client.get_executor(pure=False)
        self._count = count
        self._timeout = timeout
        self._is_supervised = timeout is not None
        self._direct: set[Future[Report]] = set()
        self._threads, self._counted_at = 1, -float("inf")
        self._name = f"fastsolve-{job.token}"
        client.register_plugin(JobPlugin(job), name=self._name)

    def workers(self) -> int:
        if self._count is None and time.monotonic() > self._counted_at + 1.0:  # they come and go
            self._threads = max(1, sum(self._client.nthreads().values()))
            self._counted_at = time.monotonic()
        return self._count or self._threads

    def most_in_flight(self) -> int:
        if self._count:
            return 2 * self._count
        return max(_DASK_LEAST_IN_FLIGHT, _DASK_IN_FLIGHT_PER_THREAD * self.workers())

    def submit(self, task: Task) -> Future[Report]:
        # What a task leaves undone waits behind a long queue, so give it time to finish.
        task = task._replace(seconds=4 * task.seconds)
        future = self._executor.submit(
            _dask_task, self._name, task, self._timeout, self._is_supervised
        )
        if not self._is_supervised:
            self._direct.add(future)
        return future

    def report(self, future: Future[Report]) -> Report:
        from distributed import KilledWorker

        was_direct = future in self._direct
        self._direct.discard(future)
        if was_direct and (future.cancelled() or isinstance(future.exception(), KilledWorker)):
            # A trial is killing Dask's workers. From now on, trials get processes of their own.
            self._is_supervised = True
            for other in self._direct:
                other.cancel()
            return Report({}, 0.0)
        return future.result()

    def close(self) -> None:
        if self._client.status == "running":
            self._client.unregister_worker_plugin(self._name)


@contextlib.contextmanager
def open_runner(job: Job, workers: Any, executor: Any, timeout: float | None) -> Iterator[Runner]:
    count = checks.worker_count(workers)
    if executor is None and workers is None and timeout is None and is_inside_worker():
        workers = 1  # a sweep within a trial is already in a worker
    is_here = executor is None and workers == 1
    if not (is_here or (isinstance(executor, ThreadPoolExecutor) and timeout is None)):
        job.packed  # noqa: B018  (so that a trial that cannot be pickled is refused at once)

    runner: Runner
    if is_here:
        runner = Runner(job)
    elif executor is None:
        runner = _OnProcesses(job, count, timeout)
    elif isinstance(executor, Executor):
        count = count if workers else getattr(executor, "_max_workers", count)
        runner = _OnExecutor(job, executor, count, timeout)
    else:
        runner = _OnDask(job, executor, count if workers else None, timeout)
    with contextlib.closing(runner):
        yield runner
