"""A progress bar that leaves no trace on the process."""

import functools
from typing import Any


@functools.cache
def _bar_class() -> Any:
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    class Bar(tqdm):
        monitor_interval = 0  # the monitor is a thread that would outlive us

    # tqdm's default adds a multiprocessing lock, and making one fixes the start method.
    Bar.set_lock(TqdmDefaultWriteLock.th_lock)
    return Bar


def progress_bar(stage: str | None, total: int, done: int, is_shown: bool) -> Any:
    """A bar of trials. That of a named, preliminary `stage` is cleared when it ends."""
    return _bar_class()(
        desc=stage,
        total=total,
        initial=done,
        unit=" trials",
        unit_scale=True,
        smoothing=0.05,
        leave=stage is None,
        disable=not (is_shown and total),
    )
