"""Run tasks in worker processes, so that no trial can end a sweep by crashing or hanging.

A process pool loses every task when one process dies, and cannot say which trial killed it. Here
each worker is watched by the thread that gave it its task, and the two share a few bytes of status.
"""

import atexit
import contextlib
import json
import mmap
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any

from fastsolve.montecarlo import worker
from fastsolve.montecarlo.job import Job
from fastsolve.montecarlo.runs import Fault, Run
from fastsolve.montecarlo.tasks import Report, Span, Task
from fastsolve.parallel import thread_variables

# Ctrl-C is for the coordinator, which ends its workers.
_START = """
import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)
import json, sys
from multiprocessing import connection
sys.path[:], sys.argv[:], kind, handle, parent = json.loads(sys.argv[1])
from fastsolve.montecarlo.worker import serve
serve(getattr(connection, kind)(handle), parent)
"""
_ATTEMPTS = 3  # to get a task as far as its first trial
_MOST_LOADING_SECONDS = 300.0  # by which importing and compiling may extend a timeout
_LONGEST_TICK = 0.25  # a longer gap between looks means that the machine was suspended


class _WorkerLost(Exception):
    def __init__(self, cause: str, call: int, timed_out: bool = False) -> None:
        self.cause = cause
        self.call = call
        self.timed_out = timed_out


class _TrialClock:
    """Times a worker's present call, without its importing and compiling. Read it often."""

    def __init__(self, status: memoryview) -> None:
        self._status = status
        self._serial = -1
        self._elapsed = 0.0
        self._loading_before = 0.0
        self._read_at = time.monotonic()

    def read(self) -> float:
        now = time.monotonic()
        self._elapsed += min(now - self._read_at, _LONGEST_TICK)
        self._read_at = now
        loading = self._status[worker.LOADING_MILLISECONDS] / 1000
        serial = self._status[worker.SERIAL]
        if serial != self._serial or self._status[worker.CALL] == worker.NO_CALL:
            self._serial = serial
            self._elapsed = 0.0
            self._loading_before = loading
        return self._elapsed - min(loading - self._loading_before, _MOST_LOADING_SECONDS)


class _Worker:
    """One process, with the folder, variables and import path that this one has now."""

    def __init__(self) -> None:
        self.surroundings = _surroundings()
        self.job_token = ""
        self._functions: int | None = None
        self.is_clean = True
        self._connection, theirs = multiprocessing.Pipe()
        settings = [
            [*map(str, sys.path)],
            sys.argv,
            type(theirs).__name__,
            theirs.fileno(),
            os.getpid(),
        ]
        with theirs, tempfile.TemporaryFile(buffering=0) as status_file:
            status_file.write(bytes(worker.STATUS_BYTES))
            shared = mmap.mmap(status_file.fileno(), worker.STATUS_BYTES)
            self._status = memoryview(shared).cast("q")
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, json.dumps(settings)],
                stdin=status_file,  # the one portable way to pass on an open file
                env=os.environ | thread_variables(1),
                **_inheriting(theirs.fileno()),
            )

    def suits(self, job: Job) -> bool:
        if self._process.poll() is not None:
            return False
        if self.job_token == job.token:
            return True
        # Other code could have left any setting behind in the process.
        is_same_code = self.is_clean and self._functions == job.version.functions
        return is_same_code and self.surroundings == _surroundings()

    def run(self, job: Job, task: Task, timeout: float | None, stop: threading.Event) -> Report:
        self._status[worker.CALL] = worker.NO_CALL
        try:
            self._connection.send((None if self.job_token == job.token else job, task))
            self.job_token = job.token
            self._functions = job.version.functions
            self._await_reply(timeout, stop)
            outcome, self.is_clean = self._connection.recv()
        except (EOFError, OSError):
            raise _WorkerLost(self._cause_of_death(), self._status[worker.CALL]) from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _await_reply(self, timeout: float | None, stop: threading.Event) -> None:
        clock = _TrialClock(self._status)
        while not self._connection.poll(worker.WATCH_SECONDS):
            if stop.is_set():
                raise RuntimeError("the sweep has stopped")
            if self._process.poll() is not None:  # a child of its own may hold the pipe open
                raise EOFError
            call = self._status[worker.CALL]
            if timeout is not None and clock.read() > timeout and call != worker.NO_CALL:
                raise _WorkerLost(f"ran past the timeout of {timeout:g} s", call, timed_out=True)

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1.0)
        code = self._process.returncode
        if code is None or code >= 0:
            return f"exit status {code}"
        names = {number.value: number.name for number in signal.Signals}
        return names.get(-code, f"signal {-code}")

    def kill(self) -> None:
        """End the process, and any that a trial has started."""
        import psutil

        if self._process.poll() is None:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.kill()
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def dismiss(self) -> None:
        """Let an idle process end by itself, so that it closes the files that trials left open."""
        self._connection.close()

    def await_end(self) -> None:
        try:
            self._process.wait(2.0)
        except subprocess.TimeoutExpired:
            self.kill()


def _surroundings() -> tuple[Any, ...]:
    return os.getcwd(), dict(os.environ), list(sys.path), list(sys.argv)


def _inheriting(handle: int) -> dict[str, Any]:
    """The options that let a new process use a pipe's end."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    return {"pass_fds": [handle]}


class _IdleWorkers:
    """The workers that are between tasks, or between sweeps."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._workers: list[_Worker] = []

    def put(self, process: _Worker) -> None:
        with self._lock:
            self._workers.append(process)

    def take(self, job: Job) -> _Worker:
        """One that has the job already, or else one that can take it, or else a new one."""
        with self._lock:
            suitable = [process for process in self._workers if process.suits(job)]
            if suitable:
                chosen = max(suitable, key=lambda process: process.job_token == job.token)
                self._workers.remove(chosen)
                return chosen
        self.dismiss()
        return _Worker()

    def dismiss(self) -> None:
        with self._lock:
            leaving, self._workers = self._workers, []
        for process in leaving:
            process.dismiss()
        for process in leaving:
            process.await_end()


idle_workers = _IdleWorkers()
atexit.register(idle_workers.dismiss)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=idle_workers.forget)


def _attempt(job: Job, task: Task, timeout: float | None, stop: threading.Event) -> Report:
    """Run a task, or raise `_WorkerLost` with the call that was running."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        process = idle_workers.take(job)
        try:
            report = process.run(job, task, timeout, stop)
        except BaseException as error:
            process.kill()
            if not isinstance(error, _WorkerLost) or error.call != worker.NO_CALL:
                raise
            if not attempts_left:
                raise RuntimeError(
                    f"worker processes keep ending before their first trial ({error.cause}); "
                    "pass workers=1 to run the trials in this process"
                ) from None
        else:
            idle_workers.put(process)
            break
    return report


def _locate(task: Task, call: int) -> tuple[int, Span]:
    """The place of the span that holds a task's `call`, and a span of that call alone."""
    place = 0
    while call >= task.spans[place].calls:
        call -= task.spans[place].calls
        place += 1
    span = task.spans[place]
    return place, span._replace(start=span.start + call, stop=span.start + call + 1)


def run_supervised(
    job: Job, task: Task, timeout: float | None, stop: threading.Event | None = None
) -> Report:
    """Run a task in a worker process. If that is lost, report only on the call it was making."""
    stop = stop or threading.Event()
    try:
        return _attempt(job, task, timeout, stop)
    except _WorkerLost as error:
        lost = error
    place, suspect = _locate(task, lost.call)
    if not lost.timed_out:  # the worker may have been killed from outside, so try once more
        try:
            report = _attempt(job, Task([suspect], task.seconds), timeout, stop)
            return Report({place: report.runs[0]}, task.seconds)
        except _WorkerLost as error:
            lost = error
    text = (
        f"TimeoutError: the trial {lost.cause}"
        if lost.timed_out
        else f"WorkerDied: the trial ended its process twice, with {lost.cause}"
    )
    size = suspect.trials_per_call
    return Report({place: Run.failed(Fault(suspect.start * size, size, text, text))}, task.seconds)
