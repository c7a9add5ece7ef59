"""scikit-learn's own tests of its LASSO and graphical lasso, run on fastsolve's estimators."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
import sklearn

from tests.helpers import ROOT

MODULES = [
    "sklearn.linear_model.tests.test_coordinate_descent",
    "sklearn.linear_model.tests.test_sparse_coordinate_descent",
    "sklearn.covariance.tests.test_graphical_lasso",
]
# The list below is for this release. Another may have tests that this one lacks.
RELEASE = "1.9."
MOST_FAILURES = 25

EXPECTED_FAILURES = {
    # Wording.
    "test_enet_nonfinite_params": "the same input is refused, in other words",
    "test_lasso_alpha_warning": "it wants a warning that alpha=0 converges badly; here it does not",
    # The iterates of scikit-learn's coordinate descent.
    "test_lasso_dual_gap": "it compares two gaps that are both rounding error",
    "test_warm_start": "five iterations twice must equal ten",
    "test_warm_start_convergence[True-": "from a sparse optimum, one iteration is counted",
    "test_1d_multioutput_enet_and_multitask_enet_cv": "it matches a loose fit to seven digits",
    "test_1d_multioutput_lasso_and_multitask_lasso_cv": "it matches a loose fit to seven digits",
    "test_sparse_input_convergence_warning[csr_matrix-LassoCV]": "one iteration is enough",
    "test_sparse_input_convergence_warning[csr_array-LassoCV]": "one iteration is enough",
    "test_sparse_enet_coordinate_descent": "two iterations are enough",
    "test_graphical_lassos": "it wants scikit-learn's 1e-10 where the covariance is exactly 0",
    # Private details.
    "test_lassoCV_does_not_set_precompute": "it patches a class in a private module",
    "test_check_input_false": "it wants unchecked row-major input to fail",
    "test_enet_copy_X_False_check_input_False": "it wants X overwritten",
    "test_elasticnet_precompute_incorrect_gram": "a given Gram matrix is not used, so not checked",
    "test_overridden_gram_matrix": "a given Gram matrix is not used, so never recomputed",
    # What docs/estimators.md promises instead.
    "test_enet_float_precision": "results are float64, which the gap is for",
    "test_enet_l1_ratio": "l1_ratio=0 with a count of alphas works, and it wants a refusal",
    "test_cv_estimators_reject_params_with_no_routing_enabled[LassoCV]": "fit takes groups",
    "test_cv_estimators_reject_params_with_no_routing_enabled[ElasticNetCV]": "fit takes groups",
}


def is_expected(name):
    """An entry is a whole test, or the start of its cases' names."""
    cases = tuple(entry for entry in EXPECTED_FAILURES if "[" in entry)
    return name.partition("[")[0] in EXPECTED_FAILURES or name.startswith(cases)


def test_scikit_learns_own_tests(tmp_path):
    report = tmp_path / "report.xml"
    settings = tmp_path / "pytest.ini"  # not ours, under which every warning is an error
    settings.write_text("[pytest]\n")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-c", settings]
    command += ["-p", "tests.sklearn_plugin", f"--junitxml={report}", "--pyargs", *MODULES]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout + done.stderr

    cases = list(ElementTree.parse(report).iter("testcase"))
    failed = [case.get("name") for case in cases if case.findall("failure") + case.findall("error")]
    unexpected = [name for name in failed if not is_expected(name)]
    assert len(cases) > 400
    if sklearn.__version__.startswith(RELEASE):
        assert unexpected == [], done.stdout
        assert len(failed) <= MOST_FAILURES
    else:
        assert len(unexpected) <= 0.02 * len(cases), done.stdout
