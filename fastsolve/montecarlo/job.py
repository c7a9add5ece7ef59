"""A sweep's trial function and cells, in a form that any executor can ship."""

import functools
import pickle
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from fastsolve.montecarlo.cells import Cell
from fastsolve.montecarlo.fingerprint import Fingerprint
from fastsolve.montecarlo.stray_draws import StrayDrawGuard


class CodeVersion(NamedTuple):
    """The user's code, as the coordinator found it when the sweep began."""

    functions: int  # a hash of their code, without the values that they refer to
    imported: dict[str, int]  # a checksum of each module that they import as they run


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
    def _reachable(self) -> dict[str, Any]:
        """The trial, and the grid's values that are more than a number or a string."""
        trial, cells = self.contents
        objects: dict[str, dict[int, Any]] = {}
        for cell in cells:
            for name, value in cell.items():
                if not isinstance(value, int | float | str):
                    objects.setdefault(name, {})[id(value)] = value
        return {"trial": trial, "grid": objects}

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self._reachable, "", survey_only=True)

    @functools.cached_property
    def version(self) -> CodeVersion:
        return CodeVersion(hash(frozenset(self.fingerprint.code)), self.fingerprint.imported)

    @functools.cached_property
    def guard(self) -> StrayDrawGuard:
        for module, checksum in self.fingerprint.imported.items():
            if self.version.imported.get(module, checksum) != checksum:
                raise ValueError(
                    f"the module {module}, which the trial imports, is not as it was when the "
                    "sweep began. Undo the edit and resume, or start again with a new store"
                )
        return StrayDrawGuard(self._reachable, self.fingerprint)

    @functools.cached_property
    def packed(self) -> bytes:
        from fastsolve.montecarlo.shipping import pack  # a sweep in threads never needs it

        return pack(self.contents, self.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.token, self.packed), {"version": self.version}


@functools.lru_cache(maxsize=1)
def _received(token: str, packed: bytes) -> Job:
    job = Job.__new__(Job)
    job.token = token
    job.packed = packed
    return job
