"""Every workload, by key. Those with no peers are only tracked."""

from bench import completion, graphical, lasso, lda, logistic, proximal, pursuit, survey

WORKLOADS = {
    workload.key: workload
    for family in (lasso, logistic, proximal, pursuit, graphical, completion, lda)
    for workload in family.WORKLOADS
}
SURVEY = {workload.key: workload for workload in survey.WORKLOADS}

# A small and a large workload for each public solver.
COVERAGE = {
    "lasso": ("lasso-tiny", "lasso-single"),
    "lasso_path": ("lasso-path-small", "lasso-wide"),
    "lasso_cv": ("lasso-cv-small", "lasso-cv-wide"),
    "lasso_batch": ("lasso-batch-small", "lasso-stack"),
    "logistic": ("logistic-small", "logistic-text"),
    "logistic_path": ("logistic-path-small", "logistic-path"),
    "logistic_cv": ("logistic-cv-small", "logistic-cv-large"),
    "ista": ("ista-small", "ista-large"),
    "fista": ("fista-small", "fista-large"),
    "basis_pursuit": ("pursuit-small", "pursuit-matrix"),
    "constrained_lasso": ("ball-small", "ball-large"),
    "graphical_lasso": ("graphical-100", "graphical-1000"),
    "graphical_lasso_path": ("graphical-path-small", "graphical-path-large"),
    "graphical_lasso_cv": ("graphical-cv-small", "graphical-cv-large"),
    "svt": ("svt-small", "svt"),
    "complete": ("complete-small", "complete"),
    "soft_impute": ("impute-small", "impute-synthetic"),
    "soft_impute_path": ("impute-path-small", "impute-path-large"),
    "soft_impute_cv": ("impute-cv-small", "impute-cv-large"),
    "low_rank_recovery": ("recovery-small", "recovery-large"),
    "lda_error": ("lda-known", "lda-long"),
    "sweep": ("sweep-small", "sweep-large"),
}
