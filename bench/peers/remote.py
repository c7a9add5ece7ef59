"""Peers that need another interpreter.

The case goes to a folder, one column-major float64 file an array. The worker then reads lines of
"answer TOL" or "time TOL", and prints the seconds that it measured itself. An answer is left in
the file `answer`, as row-major float64.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bench.workload import Entrant, NotInstalledError, Session

ROOT = Path(__file__).parents[2]


def write_case(case: Any, folder: Path) -> None:
    for name, value in case._asdict().items():
        parts = {"": value}
        if sparse.issparse(value):
            value = value.tocsc()
            parts = {".data": value.data, ".indices": value.indices, ".indptr": value.indptr}
        for suffix, array in parts.items() if value is not None else ():
            np.asarray(array, float).ravel("F").tofile(folder / (name + suffix))
            np.array(np.shape(value), float).tofile(folder / f"{name}.shape")


def read_array(folder: Path, name: str) -> Any:
    if not (folder / f"{name}.shape").exists():
        return None
    shape = tuple(np.fromfile(folder / f"{name}.shape").astype(int))
    if (folder / name).exists():
        return np.fromfile(folder / name).reshape(shape, order="F")
    data, rows, starts = (
        np.fromfile(folder / f"{name}.{s}") for s in ("data", "indices", "indptr")
    )
    return sparse.csc_matrix((data, rows.astype(np.int32), starts.astype(np.int32)), shape=shape)


class _RemoteSession(NamedTuple):
    worker: Any
    folder: Path

    def _ask(self, request: str, tol: float) -> float:
        print(request, tol, file=self.worker.stdin, flush=True)
        return float(self.worker.stdout.readline())

    def answer(self, tol: float) -> tuple[np.ndarray, float]:
        seconds = self._ask("answer", tol)
        return np.fromfile(self.folder / "answer"), seconds

    def seconds(self, tol: float) -> float:
        return self._ask("time", tol)


def remote(variable: str, default: str, *arguments: str) -> Entrant:
    """An entrant run by the interpreter that the environment `variable` names."""

    @contextmanager
    def start(case: Any) -> Iterator[Session]:
        program = shutil.which(os.environ.get(variable, default))
        if program is None:
            raise NotInstalledError(f"set {variable}")
        with tempfile.TemporaryDirectory() as folder:
            write_case(case, Path(folder))
            command, pipe = [os.path.abspath(program), *arguments, folder], subprocess.PIPE
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT) as worker:
                if worker.stdout.readline().strip() != "ready":
                    raise NotInstalledError(f"set {variable}")
                yield _RemoteSession(worker, Path(folder))

    return Entrant(start)
