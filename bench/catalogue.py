"""Every workload, by key."""

from bench import completion, graphical, lasso, lda, logistic, proximal, pursuit

WORKLOADS = {
    workload.key: workload
    for family in (lasso, logistic, proximal, pursuit, graphical, completion, lda)
    for workload in family.WORKLOADS
}
