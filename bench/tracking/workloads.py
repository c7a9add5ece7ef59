from bench import startup
from bench.catalogue import WORKLOADS
from bench.problems import MissingDataError
from bench.workload import iterations


class Workloads:
    """Each workload, warm."""

    params, param_names, timeout = list(WORKLOADS), ("workload",), 300

    def setup(self, key):
        self.workload = WORKLOADS[key]
        try:
            self.case = self.workload.make(0)
        except MissingDataError as error:
            raise NotImplementedError(str(error)) from None  # asv's way to skip
        self.call = self.workload.ours(self.case).call
        self.result = self.call(self.case, self.workload.tol)

    def time_call(self, key):
        self.call(self.case, self.workload.tol)

    def peakmem_call(self, key):
        self.call(self.case, self.workload.tol)

    def track_iterations(self, key):
        return iterations(self.result)

    def track_error(self, key):
        return self.workload.floored_error(self.case)

    track_iterations.unit, track_error.unit = "iterations", "times the tolerance"


class FirstCall:
    """A new process, from its start to its first answer."""

    params, param_names, timeout = list(startup.FIRST_CALLS), ("solver",), 300

    def track_cold_compile(self, name):
        return startup.seconds(startup.FIRST_CALLS[name], cold=True)

    def track_cache_load(self, name):
        return startup.seconds(startup.FIRST_CALLS[name])

    track_cold_compile.unit = track_cache_load.unit = "seconds"


def timeraw_import():
    return "from fastsolve import lasso"
