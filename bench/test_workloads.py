"""Time each workload with pytest-benchmark, and check its answer: pytest bench"""

import pytest

import fastsolve as fs
from bench.catalogue import COVERAGE, WORKLOADS
from bench.problems import MissingDataError
from bench.workload import iterations


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_workload(workload, benchmark):
    try:
        case = workload.make(0)
    except MissingDataError as error:
        pytest.skip(str(error))
    benchmark.extra_info["error"] = error = workload.error(case)
    assert error <= workload.accuracy
    call = workload.ours(case).call
    benchmark.extra_info["iterations"] = iterations(call(case, workload.tol))
    benchmark(call, case, workload.tol)


def test_every_solver_has_a_small_and_a_large_workload():
    assert set(COVERAGE) == {
        name for name in fs.__all__ if name.islower() and callable(getattr(fs, name))
    }
    assert {key for pair in COVERAGE.values() for key in pair} <= set(WORKLOADS)
