"""Compare two commits, and fail if the second is worse: python -m bench.compare BASE HEAD

Each commit runs in a process of its own, on this checkout's workloads. They take turns, so that a
busy machine slows both, and a slowdown has to show again after the other workloads have run.
"""

import argparse
import fnmatch
import io
import json
import math
import os
import subprocess
import sys
import tarfile
import time
import warnings
from pathlib import Path
from typing import Any

from bench.catalogue import WORKLOADS
from bench.problems import MissingDataError
from bench.workload import iterations

ROOT = Path(__file__).parents[1]
_TURNS, _TURN_SECONDS, _CONFIRMATIONS = 3, 0.05, 2


def _serve() -> None:
    """Answer lines of "check KEY" and "time KEY" with a line of JSON each."""
    warnings.simplefilter("ignore")
    for request, key in map(str.split, sys.stdin):
        workload = WORKLOADS[key]
        try:
            if request == "check":
                case = workload.make(0)
                call = workload.ours(case).call
                answer: Any = {
                    "iterations": iterations(call(case, workload.tol)),
                    "error": workload.floored_error(case),
                }
            else:
                times: list[float] = []
                while sum(times) < _TURN_SECONDS:
                    start = time.perf_counter()
                    call(case, workload.tol)
                    times.append(time.perf_counter() - start)
                answer = {"seconds": min(times)}
        except MissingDataError:
            answer = {"skipped": True}
        except Exception as error:
            answer = {"crash": f"{type(error).__name__}: {error}"[:200]}
        print(json.dumps(answer), flush=True)


class _Commit:
    def __init__(self, name: str) -> None:
        tree = subprocess.check_output(
            ["git", "rev-parse", f"{name}:fastsolve"], cwd=ROOT, text=True
        ).strip()
        self.folder = ROOT / ".asv" / "compare" / tree  # kept, with its compiled kernels
        if not (self.folder / "complete").exists():
            archive = subprocess.check_output(["git", "archive", name, "fastsolve"], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(self.folder, filter="data")
            (self.folder / "complete").touch()
        self.process: Any = None

    def send(self, request: str, key: str) -> None:
        if self.process is None:
            environment = os.environ | {
                f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")
            }
            environment["PYTHONPATH"] = f"{self.folder}{os.pathsep}{ROOT}"
            command, pipe = (
                [sys.executable, "-P", "-c", "from bench.compare import _serve; _serve()"],
                subprocess.PIPE,
            )
            self.process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, text=True, env=environment
            )
        print(request, key, file=self.process.stdin, flush=True)

    def receive(self) -> dict[str, Any]:
        if line := self.process.stdout.readline():
            return json.loads(line)
        return {"crash": f"the process died with status {self.close()}"}

    def close(self) -> int:
        process, self.process = self.process, None
        if process is None:
            return 0
        process.communicate()
        return process.returncode


def verdict(base: dict[str, Any], head: dict[str, Any], factor: float) -> str | None:
    """What got worse, if anything."""
    if "crash" in head:
        return f"CRASHED: {head['crash']}"
    if "skipped" in head:
        return None
    if not head["error"] <= (1.1 * base["error"] if "error" in base else 1.0):
        return f"LESS ACCURATE: {head['error']:.3g} times the tolerance"
    if head["seconds"] > factor * base.get("seconds", math.inf):
        return f"SLOWER: {head['seconds'] / base['seconds']:.2f} times as long"
    return None


def _measure(commits: list[_Commit], key: str) -> list[dict[str, Any]]:
    for commit in commits:
        commit.send("check", key)
    found = [commit.receive() for commit in commits]
    for _ in range(_TURNS):
        for commit, figures in zip(commits, found, strict=True):
            if not figures.keys() & {"crash", "skipped"}:
                commit.send("time", key)
                best = figures.get("seconds", math.inf)
                figures |= commit.receive()
                figures["seconds"] = min(best, figures.get("seconds", math.inf))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("head")
    parser.add_argument("--only", nargs="+", default=["*"], help="workload keys; * matches any")
    parser.add_argument(
        "--factor", type=float, default=1.4, help="the slowdown that fails; default: 1.4"
    )
    options = parser.parse_args()
    keys = [key for key in WORKLOADS if any(fnmatch.fnmatch(key, one) for one in options.only)]
    if not keys:
        parser.error("--only matches no workload")
    commits, verdicts = [_Commit(options.base), _Commit(options.head)], {}
    for _ in range(1 + _CONFIRMATIONS):
        for key in keys:
            base, head = _measure(commits, key)
            verdicts[key] = verdict(base, head, options.factor)
            shown = [
                f"{1e3 * one['seconds']:.3g} ms, {one['iterations']} iterations"
                if "seconds" in one
                else "not run"
                for one in (base, head)
            ]
            print(f"{key}: {' -> '.join(shown)}", file=sys.stderr)
        keys = [key for key in keys if str(verdicts[key]).startswith("SLOWER")]
        for commit in commits:  # a new process gets a new memory layout
            commit.close()
    worse = [f"{key}: {text}" for key, text in verdicts.items() if text]
    print("\n".join(worse) or f"No regression in {len(verdicts)} workloads.")
    return 1 if worse else 0


if __name__ == "__main__":
    sys.exit(main())
