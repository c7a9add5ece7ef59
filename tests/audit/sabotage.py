"""Break each certificate and route in turn, and see that a test notices.

python -m tests.audit.sabotage

Each sabotage is one edit to a copy of the package. One in a kernel costs a cold compile.
"""

import argparse
import fnmatch
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.audit.frame import SABOTAGES

ROOT = Path(__file__).parents[2]
_FIT = "tests/test_audit.py::test_the_sabotages_still_fit_the_source"  # which any sabotage fails


def is_caught(sabotage):
    with tempfile.TemporaryDirectory() as folder:
        for part in ("fastsolve", "tests", "bench"):
            shutil.copytree(ROOT / part, Path(folder, part))
        shutil.copy(ROOT / "pyproject.toml", folder)
        source = Path(folder, "fastsolve", sabotage.file)
        text = source.read_text(encoding="utf-8")
        source.write_text(text.replace(sabotage.old, sabotage.new), encoding="utf-8")
        tests = subprocess.run(
            [
                sys.executable,
                "-m",
                "pytest",
                "--exitfirst",
                "--deselect",
                _FIT,
                *sabotage.tests.split(),
            ],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
        )
    # A sabotage that does not even compile would fail any test, and prove nothing.
    return tests.returncode == 1 and "TypingError" not in tests.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["*"], help="names; * matches any")
    patterns = parser.parse_args().only
    missed = 0
    for name, sabotage in SABOTAGES.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            caught = is_caught(sabotage)
            missed += not caught
            print("caught:" if caught else "MISSED:", name, flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
