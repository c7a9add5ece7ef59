"""The memory and the cores that this process may use, which can be less than the machine has."""

import functools
import sys
from collections.abc import Iterator
from pathlib import Path

# Reading the limits takes about as long as filling a megabyte. Python with NumPy and Numba
# already holds several times this much, so a smaller request is never the one to refuse.
_UNCHECKED_FLOATS = 4e6

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def require_memory(floats: float, what: str) -> None:
    """Refuse a request for more float64 values than this process can hold."""
    if floats <= _UNCHECKED_FLOATS:
        return
    room, limit = min(_memory_limits())
    if 8 * floats > room:
        raise ValueError(
            f"{what} needs about {_gigabytes(8 * floats)} of memory, and {limit} {_gigabytes(room)}"
        )


@functools.cache
def usable_cores() -> int:
    """The cores that the CPU affinity and a container's CPU quota allow."""
    import loky  # not above: a sweep's workers need this module, and should start quickly

    return int(loky.cpu_count())


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{max(size, 0) / 1e9:.2f} GB"


def _memory_limits() -> Iterator[tuple[int, str]]:
    """The bytes that each limit allows now, and the words that name it."""
    import psutil  # not above: small problems never need it

    yield psutil.virtual_memory().total, "this machine has"
    if sys.platform != "linux":  # which alone enforces the others
        return
    process = psutil.Process()
    held = process.memory_info()
    for resource, used, name in (
        (psutil.RLIMIT_AS, held.vms, "address-space"),
        (psutil.RLIMIT_DATA, held.data, "data-segment"),
    ):
        limit, _ = process.rlimit(resource)
        if limit != psutil.RLIM_INFINITY:
            yield limit - used, f"this process's {name} limit leaves"
    # Pages that files back, such as a memmap's, are given up when the group runs short.
    anonymous = held.rss - held.shared
    for limit in _cgroup_limits():
        yield limit - anonymous, "this process's cgroup limit leaves"


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's control group and its ancestors.

    Neither psutil nor loky reads them.
    """
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount, name = _CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = _CGROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            limit = _read(mount / folder / name)
            if limit.isdigit():  # "max" is no limit
                yield int(limit)


def _read(file: Path) -> str:
    """A file's text, or none: a container sees only some of the groups."""
    try:
        return file.read_text().strip()
    except OSError:
        return ""
