"""Every workload, by key."""

from bench import lasso, lda

WORKLOADS = {workload.key: workload for family in (lasso, lda) for workload in family.WORKLOADS}
