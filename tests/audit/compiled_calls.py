"""`Report.solve` for the compiled solvers, which cannot warn."""

import time


def solve_compiled(report, solver, *arguments, tol=1e-6, max_iter=None):
    # Each set of omitted arguments would be compiled apart, so `tol` is always passed.
    limits = (tol,) if max_iter is None else (tol, max_iter)
    start = time.process_time()
    result = solver(*arguments, *limits)
    report.seconds = max(report.seconds, time.process_time() - start)
    report.converged &= result.converged or max_iter is not None
    return result
