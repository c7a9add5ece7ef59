"""Run the audit at length: python -m tests.audit --problems 20000"""

import argparse
import collections
import fnmatch
import math
import statistics
import sys
import traceback

from threadpoolctl import threadpool_limits

from tests.audit.frame import AUDITORS, ROUTES, audit

_SLOW = 20  # times the median of a problem's neighbours


def _neighbourhood(report):
    return report.kind, round(math.log2(report.size))


def slow_cases(reports):
    """Yield the problems that took far longer than others of their kind and size, and how much."""
    times = collections.defaultdict(list)
    for report in reports:
        times[_neighbourhood(report)].append(report.seconds)
    for report in reports:
        usual = statistics.median(times[_neighbourhood(report)])
        if report.seconds > _SLOW * usual > 0:
            # The first run may have had to compile.
            seconds = min(report.seconds, audit(report.auditor, report.seed).seconds)
            if seconds > _SLOW * usual:
                yield report, seconds / usual


def _line(report):
    return (
        f"{report.auditor} {report.seed}: {report.kind}; {', '.join(report.notes)}; "
        f"condition {report.condition:.1e}, {1e3 * report.seconds:.1f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=20_000, help="default: 20000")
    parser.add_argument("--seed", type=int, default=0, help="each auditor's first seed")
    parser.add_argument("--only", nargs="+", default=["*"], help="auditors; * matches any")
    options = parser.parse_args()
    names = [name for name in AUDITORS if any(fnmatch.fnmatch(name, one) for one in options.only)]
    shares = sum(AUDITORS[name].share for name in names)

    reports, failures = [], 0
    for name in names:
        count = math.ceil(options.problems * AUDITORS[name].share / shares)
        print(f"{name}: {count} problems", flush=True)
        for seed in range(options.seed, options.seed + count):
            try:
                reports.append(audit(name, seed))
            except Exception:
                failures += 1
                print("FAILED", traceback.format_exc(limit=-2), flush=True)

    short = [report for report in reports if report.fell_short]
    for report in short:
        print("UNCONVERGED", _line(report))
    for report, factor in slow_cases(reports):
        print(f"SLOW, {factor:.0f} times its neighbours:", _line(report))
    taken = collections.Counter(name for report in reports for name in report.routes)
    print("Routes:", ", ".join(f"{name} {taken[name]}" for name in ROUTES if taken[name]))
    print(
        f"{len(reports) + failures} problems: {failures} failed, {len(short)} unconverged though "
        f"well conditioned, {sum(not report.converged for report in reports)} unconverged in all"
    )
    return 1 if failures or short else 0


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
