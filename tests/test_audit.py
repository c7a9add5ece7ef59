"""The quick, seeded part of the audit."""

import numpy as np
import pytest

from tests.audit.frame import AUDITORS, ROUTES, SABOTAGES, audit
from tests.helpers import ROOT


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("name", AUDITORS)
def test_certificates_hold_on_every_route(name):
    reports = [audit(name, seed) for seed in range(AUDITORS[name].quick)]
    assert [report for report in reports if report.fell_short] == []
    assert set().union(*(report.routes for report in reports)) == set(AUDITORS[name].routes)


def test_every_route_has_an_auditor():
    assert {name for one in AUDITORS.values() for name in one.routes} == set(ROUTES)


@pytest.mark.parametrize("name", SABOTAGES)
def test_the_sabotages_still_fit_the_source(name):
    source = (ROOT / "fastsolve" / SABOTAGES[name].file).read_text(encoding="utf-8")
    assert source.count(SABOTAGES[name].old) == 1


@pytest.mark.parametrize(
    ("name", "seed"),
    [("pursuit_equations", 801), ("pursuit_equations", 1241), ("pursuit_ball", 410)],
)
def test_hard_problems_from_the_long_run(name, seed):
    assert not audit(name, seed).fell_short
