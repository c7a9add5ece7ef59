"""Time each workload with pytest-benchmark, and check its answer: pytest bench"""

import pytest

from bench.catalogue import WORKLOADS
from bench.problems import MissingDataError
from bench.workload import DEFAULT_TOL


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_workload(workload, benchmark):
    try:
        case = workload.make(0)
    except MissingDataError as error:
        pytest.skip(str(error))
    benchmark.extra_info["error"] = error = workload.error(case)
    assert error <= workload.accuracy
    call = workload.ours(case).call
    call(case, DEFAULT_TOL)
    benchmark(call, case, DEFAULT_TOL)
