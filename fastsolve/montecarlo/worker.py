"""The main loop of a worker process. `supervisor.py` starts it, and watches it."""

import contextlib
import mmap
import os
import sys
import threading
import time
from types import FrameType
from typing import Any

from fastsolve.montecarlo.imports import is_users
from fastsolve.montecarlo.trials import run_task

# The status that a worker shares with its supervisor, which can read it even after a crash.
CALL = 0  # the place in its task of the call that is running, or NO_CALL
SERIAL = 1  # how many calls have begun
LOADING_MILLISECONDS = 2  # spent importing and compiling, which no trial is charged for
STATUS_BYTES = 3 * 8
NO_CALL = -1

WATCH_SECONDS = 0.02
_IDLE_SECONDS = 20.0  # for which it waits for another task, or another sweep


def _is_loading(frame: FrameType | None) -> bool:
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module in ("importlib._bootstrap", "numba.core.compiler_lock"):
            return True
        if module == "numba.core.dispatcher" and frame.f_code.co_name == "compile":
            return True
        frame = frame.f_back
    return False


def _watch(status: memoryview, parent: int) -> None:
    """Time the main thread's imports and compiling, and end the process if its parent has died."""
    main = threading.main_thread().ident or 0
    last = time.monotonic()
    while os.name == "nt" or os.getppid() == parent:
        time.sleep(WATCH_SECONDS)
        now = time.monotonic()
        if status[CALL] != NO_CALL and _is_loading(sys._current_frames().get(main)):
            status[LOADING_MILLISECONDS] += round(1000 * (now - last))
        last = now
    os._exit(1)


def serve(connection: Any, parent: int) -> None:
    """Answer each (job or None, task) with (its report or error, whether this process is clean).

    A process is clean while it holds none of the user's code, which could change before the next
    sweep: no module of theirs, and no machine code that Numba keeps.
    """
    status = memoryview(mmap.mmap(sys.stdin.fileno(), STATUS_BYTES)).cast("q")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    threading.Thread(target=_watch, args=(status, parent), daemon=True).start()

    def announce(call: int) -> None:
        status[CALL] = call
        status[SERIAL] += 1

    job: Any = None
    is_clean = True
    examined = set(sys.modules)
    with contextlib.suppress(EOFError, ConnectionError):  # the supervisor has gone
        while connection.poll(_IDLE_SECONDS):
            new_job, task = connection.recv()
            job = new_job or job
            outcome: Any
            try:
                outcome = run_task(job, task, announce)
                is_clean &= not job.fingerprint.has_compiled_code
            except Exception as error:
                outcome, is_clean = error, False
            status[CALL] = NO_CALL
            imported = sys.modules.keys() - examined
            is_clean &= not any(name in sys.modules and is_users(name) for name in imported)
            examined |= imported
            sys.stdout.flush()
            connection.send((outcome, is_clean))
