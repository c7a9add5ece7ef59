from bench.catalogue import WORKLOADS
from bench.problems import MissingDataError
from bench.workload import DEFAULT_TOL


class Workloads:
    """Each workload at the default tolerance."""

    params, param_names, timeout = list(WORKLOADS), ("workload",), 300

    def setup(self, key):
        try:
            self.case = WORKLOADS[key].make(0)
        except MissingDataError as error:
            raise NotImplementedError(str(error)) from None  # asv's way to skip
        self.method = WORKLOADS[key].ours(self.case)
        self.method.call(self.case, DEFAULT_TOL)

    def time_call(self, key):
        self.method.call(self.case, DEFAULT_TOL)

    def peakmem_call(self, key):
        self.method.call(self.case, DEFAULT_TOL)

    def track_error(self, key):
        """The error as a multiple of the accuracy asked for; anything within it counts as 1."""
        return max(WORKLOADS[key].error(self.case) / WORKLOADS[key].accuracy, 1.0)
