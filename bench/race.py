"""Race fastsolve against the installed peers, at equal accuracy: python -m bench.race --help"""

import argparse
import fnmatch
import json
import math
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import report
from bench.catalogue import SURVEY, WORKLOADS
from bench.problems import MissingDataError
from bench.report import Finish, Row
from bench.workload import DEFAULT_TOL, Entrant, NotInstalledError, Workload, local, median_seconds
from fastsolve.parallel import thread_variables

_LONG = 2.0  # seconds; workloads whose fastest peer takes longer are raced on one thread only
_WARM_UP = 0.25  # seconds that a first call may take before they count against it


def finish(
    entrant: Entrant, case: Any, error: Callable[[Any], float], accuracy: float, limit: float
) -> Finish:
    """Time the entrant at its loosest accurate tolerance, unless a solve exceeds `limit` s."""
    try:
        with entrant.start(case) as session:
            for tol in entrant.tolerances:
                answer, seconds = session.answer(tol)
                if error(answer) <= accuracy:
                    return Finish("ok", session.seconds(tol), tol, seconds)
                if seconds > max(limit, _WARM_UP):
                    return Finish("too slow", seconds, tol)
    except NotInstalledError:
        return Finish("not installed")
    return Finish("never accurate")


def race(workload: Workload, seed: int, known: dict[str, float] | None) -> Row:
    """`known` limits the race to those peers, at those tolerances."""
    case = workload.make(seed)
    score = case, workload.scorer(case), workload.accuracy
    peers, limit = {}, math.inf
    for name, entrant in workload.peers.items():
        if known is not None:
            if name not in known:
                continue
            first = entrant.tolerances.index(known[name])
            entrant = entrant._replace(tolerances=entrant.tolerances[first:])
        peers[name] = finish(entrant, *score, limit)
        if peers[name].status == "ok":
            limit = min(limit, workload.patience * peers[name].solve_seconds)
    ours, method = finish(local(workload.ours), *score, math.inf), workload.ours(case)
    default = median_seconds(lambda: method.call(case, DEFAULT_TOL))
    context = {name: finish(one, *score, math.inf) for name, one in workload.context.items()}
    return Row(workload.key, ours, default, peers, context)


def _race_here(options: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")  # peers warn at the loose tolerances that the search tries
    known = json.loads(options.here)
    for key, workload in (SURVEY if options.survey else WORKLOADS).items():
        wanted = workload.peers and (key in known or not known)
        if wanted and any(fnmatch.fnmatch(key, pattern) for pattern in options.only):
            try:
                row = race(workload, options.seed, known.get(key))
            except MissingDataError as error:
                print(f"{key}: skipped, {error}", file=sys.stderr)
            else:
                print(report.one_line(row), file=sys.stderr)
                print("row", json.dumps(row), flush=True)


def _race_with_threads(threads: int, earlier: list[Row]) -> list[Row]:
    """Libraries read their thread counts as they load, so each count gets its own process."""
    environment = os.environ | thread_variables(threads)
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow the peers
        environment.pop(name, None)
    print(f"{threads} thread(s)", file=sys.stderr)
    # More threads cannot close more than a gap of their number, so only near peers race again.
    known = {row.key: row.peers_within(threads) for row in earlier if row.fastest()[1] < _LONG}
    command = [sys.executable, "-m", "bench.race", "--here", json.dumps(known), *sys.argv[1:]]
    output = subprocess.check_output(command, env=environment, text=True)
    return [Row.read(json.loads(line[4:])) for line in output.splitlines() if line[:4] == "row "]


def main() -> None:
    parser = argparse.ArgumentParser(description="Race fastsolve against the installed peers.")
    parser.add_argument("--only", nargs="+", default=["*"], help="workload keys; * matches any")
    parser.add_argument("--survey", action="store_true", help="race the other inputs instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--write", type=Path, help="save the tables to this Markdown file")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return _race_here(options)
    results: dict[int, list[Row]] = {}
    for count in sorted(options.threads):
        results[count] = _race_with_threads(count, next(iter(results.values()), []))
    page = report.page(results, " ".join(sys.argv[1:]))
    if options.write:
        options.write.write_text(page, encoding="utf-8")
    else:
        print(page)


if __name__ == "__main__":
    main()
