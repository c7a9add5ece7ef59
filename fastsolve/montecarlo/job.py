"""A sweep's trial function and cells, in a form that any executor can ship."""

import functools
import pickle
import sys
import threading
import uuid
from collections.abc import Callable
from typing import Any

from fastsolve.montecarlo.cells import Cell
from fastsolve.montecarlo.fingerprint import Fingerprint
from fastsolve.montecarlo.imports import is_users
from fastsolve.montecarlo.stray_draws import StrayDrawGuard

_PICKLING = threading.Lock()  # cloudpickle's list of modules to send by value is global


class Job:
    """Lambdas and all, it is pickled at most once, and a worker unpacks it only once."""

    def __init__(self, trial: Callable[..., Any], cells: list[Cell]) -> None:
        self.token = uuid.uuid4().hex
        self.contents = trial, cells

    @functools.cached_property
    def contents(self) -> tuple[Callable[..., Any], list[Cell]]:
        try:
            return pickle.loads(self.packed)
        except Exception as error:
            raise RuntimeError(
                f"a worker could not load the trial and its grid ({type(error).__name__}: "
                f"{error}); pass workers=1 to run it in this process"
            ) from error

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        trial, cells = self.contents
        objects: dict[str, dict[int, Any]] = {}
        for cell in cells:
            for name, value in cell.items():
                if not isinstance(value, int | float | str):
                    objects.setdefault(name, {})[id(value)] = value
        return Fingerprint({"trial": trial, "grid": objects}, "", read_arrays=False)

    @functools.cached_property
    def guard(self) -> StrayDrawGuard:
        return StrayDrawGuard(self.fingerprint)

    @functools.cached_property
    def packed(self) -> bytes:
        import cloudpickle

        # The user's own modules go by value: a worker may lack them, or have another version.
        names = self.fingerprint.modules
        with _PICKLING:
            names = names - {"__main__", *cloudpickle.list_registry_pickle_by_value()}
            modules = [
                sys.modules[name] for name in names if name in sys.modules and is_users(name)
            ]
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            try:
                return bytes(cloudpickle.dumps(self.contents))
            except (TypeError, pickle.PicklingError) as error:
                raise TypeError(
                    f"trial or grid cannot be sent to another process ({error}); pass workers=1, "
                    "or a ThreadPoolExecutor as executor"
                ) from error
            finally:
                for module in modules:
                    cloudpickle.unregister_pickle_by_value(module)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.token, self.packed)


@functools.lru_cache(maxsize=1)
def _received(token: str, packed: bytes) -> Job:
    job = Job.__new__(Job)
    job.token = token
    job.packed = packed
    return job
