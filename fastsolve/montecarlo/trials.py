"""What a worker does: call the user's function, and turn what comes back into runs."""

import functools
import math
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.montecarlo.cells import Cell, generators
from fastsolve.montecarlo.identity import Fingerprint, is_users
from fastsolve.montecarlo.runs import Fault, Run, joined
from fastsolve.parallel import as_one_worker

_PICKLING = threading.Lock()


class Parcel:
    """A value that any executor can ship, lambdas and all, and that a worker unpacks only once."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @functools.cached_property
    def packed(self) -> bytes:
        import cloudpickle

        # The user's own modules go by value: a worker may lack them, or have another version.
        names = Fingerprint(self.value).modules
        with _PICKLING:
            names -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
            modules = [
                sys.modules[name] for name in names if name in sys.modules and is_users(name)
            ]
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            try:
                return bytes(cloudpickle.dumps(self.value))
            except (TypeError, pickle.PicklingError) as error:
                raise TypeError(
                    f"trial or grid cannot be sent to another process ({error}); pass workers=1, "
                    "or a ThreadPoolExecutor as executor"
                ) from error
            finally:
                for module in modules:
                    cloudpickle.unregister_pickle_by_value(module)

    def sent(self) -> "Parcel":
        """As a Dask task, this leaves a copy on the cluster that can be remade if a worker dies."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self.packed,)


@functools.lru_cache(maxsize=1)
def _unpack(packed: bytes) -> Parcel:
    return Parcel(pickle.loads(packed))


class Job(NamedTuple):
    """All that a worker needs to know of a sweep."""

    trial: Callable[..., Any]
    cells: list[Cell]


class Span(NamedTuple):
    """Calls number `start` to `stop` in one cell. Each is a trial, or a block of `block_size`."""

    cell: int
    words: bytes
    block_size: int | None
    start: int
    stop: int


def _fault(error: Exception, first: int, length: int, seen: dict[str, tuple[str, str]]) -> Fault:
    if isinstance(error.__cause__, KeyboardInterrupt):  # as it comes out of a Numba function
        raise error.__cause__
    text = f"{type(error).__name__}: {error}"
    if text not in seen:
        frames = error.__traceback__ and error.__traceback__.tb_next
        seen[text] = text, "".join(traceback.format_exception(type(error), error, frames))
    return Fault(first, length, *seen[text])


def _number(name: Any, value: Any) -> float:
    if type(name) is not str or (
        type(value) is not float and (np.ndim(value) or np.asarray(value).dtype.kind not in "biuf")
    ):
        raise TypeError(
            f"a trial must return a number or a dict of them by name, not {name!r}: {value!r:.60}"
        )
    if not math.isfinite(value):
        raise FloatingPointError(f"{name} is {value}")
    return float(value)


def _run_trials(trial: Callable[..., Any], cell: Cell, span: Span, deadline: float) -> Run:
    rows, faults, seen = list[dict[str, float]](), [], dict[str, tuple[str, str]]()
    for rng in generators(span.words, range(span.start, span.stop)):
        try:
            result = trial(rng, **cell)
            named = (
                result
                if type(result) is not float and isinstance(result, Mapping) and result
                else {"value": result}
            )
            rows.append({name: _number(name, value) for name, value in named.items()})
        except Exception as error:
            faults.append(_fault(error, span.start + len(rows), 1, seen))
            rows.append({})
        if time.monotonic() > deadline:
            break
    names = dict.fromkeys(name for row in rows for name in row)
    return Run(
        span.start,
        len(rows),
        {name: np.array([row.get(name, math.nan) for row in rows]) for name in names},
        faults,
    )


def _block_samples(result: Any, size: int) -> dict[str, Floats]:
    named = result if isinstance(result, Mapping) and result else {"value": result}
    for name, values in named.items():
        if (
            type(name) is not str
            or np.shape(values) != (size,)
            or np.asarray(values).dtype.kind not in "biuf"
        ):
            raise TypeError(
                f"a block function must return {size} numbers, or a dict of that many by name"
            )
    return {name: np.array(values, float) for name, values in named.items()}


def _run_blocks(
    trial: Callable[..., Any], cell: Cell, span: Span, size: int, deadline: float
) -> Run:
    runs, seen = [], dict[str, tuple[str, str]]()
    for block, rng in enumerate(generators(span.words, range(span.start, span.stop)), span.start):
        try:
            samples = _block_samples(trial(rng, size, **cell), size)
        except Exception as error:
            runs.append(Run(block * size, size, {}, [_fault(error, block * size, size, seen)]))
        else:
            bad = np.flatnonzero(
                ~np.logical_and.reduce([np.isfinite(one) for one in samples.values()])
            )
            text = "FloatingPointError: a value is NaN or infinite"
            for values in samples.values():
                values[bad] = math.nan
            runs.append(
                Run(
                    block * size,
                    size,
                    samples,
                    [Fault(block * size + i, 1, text, text) for i in bad.tolist()],
                )
            )
        if time.monotonic() > deadline:
            break
    return joined(runs)


_installed: list[Parcel] = []


def install(job: Parcel) -> None:
    """Give a worker process its job once, rather than with every task."""
    _installed[:] = [job]
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends its workers


def work(job: Parcel | None, spans: list[Span], seconds: float) -> tuple[list[Run], float]:
    """Run `spans` in order until the time is up; return a run for each begun, and the time."""
    (trial, cells), began, runs = (job or _installed[0]).value, time.monotonic(), []
    with as_one_worker():
        for span in spans:
            if span.block_size is None:
                runs.append(_run_trials(trial, cells[span.cell], span, began + seconds))
            else:
                runs.append(
                    _run_blocks(trial, cells[span.cell], span, span.block_size, began + seconds)
                )
            if time.monotonic() > began + seconds:
                break
    return runs, time.monotonic() - began
