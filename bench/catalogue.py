"""Every workload, by key."""

from bench import graphical, lasso, lda

WORKLOADS = {
    workload.key: workload for family in (lasso, graphical, lda) for workload in family.WORKLOADS
}
