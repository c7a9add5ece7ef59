import pytest

from bench.compare import verdict

FINE = {"error": 1.0, "seconds": 1.0}


@pytest.mark.parametrize(
    ("base", "change", "expected"),
    [
        (FINE, {"seconds": 1.2}, "None"),
        (FINE, {"seconds": 2.0}, "SLOWER"),
        (FINE, {"error": 3.0}, "LESS ACCURATE"),
        (FINE, {"error": float("nan")}, "LESS ACCURATE"),
        (FINE, {"crash": "boom"}, "CRASHED: boom"),
        ({"crash": "a solver that is new"}, {}, "None"),
        (FINE | {"error": 3.0}, {"error": 3.0}, "None"),
    ],
)
def test_verdicts(base, change, expected):
    assert str(verdict(base, FINE | change, 1.4)).startswith(expected)
