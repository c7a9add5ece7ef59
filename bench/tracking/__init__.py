"""The asv suite. asv installs fastsolve alone, so the workloads are loaded from this checkout."""

import importlib.util
import sys
from pathlib import Path

# Putting the checkout on sys.path would hide the fastsolve that asv built for the commit.
if "bench" not in sys.modules:
    _spec = importlib.util.spec_from_file_location(
        "bench", Path(__file__).parents[1] / "__init__.py"
    )
    sys.modules["bench"] = importlib.util.module_from_spec(_spec)
