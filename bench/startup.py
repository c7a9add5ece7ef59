"""Time a new process from its start to its first answer: python -m bench.startup"""

import os
import subprocess
import sys
import tempfile
import time

_DATA = "import numpy as np; X = np.random.default_rng(0).standard_normal((50, 100)); y = X[:, 0]"

FIRST_CALLS = {
    name: f"import fastsolve as fs; fs.{name}({arguments})"
    for name, arguments in {
        "lasso": "X, y, 0.1",
        "lasso_batch": "X, X, 0.1",
        "logistic": "X, y > 0, 0.1",
        "fista": "X, y, fs.L1(0.1)",
        "basis_pursuit": "X, y",
        "graphical_lasso": "X @ X.T, 5.0",
        "soft_impute": "X, 10.0",
        "svt": "X",
        "complete": "X",
        "low_rank_recovery": "X, y, (10, 10)",
        "lda_error": "400, 800, 800, 2.0",
    }.items()
}
_PEERS = {
    "scikit-learn's Lasso": "from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, y)",
    "skglm's Lasso": "from skglm import Lasso; Lasso(0.1).fit(X, y)",
}


def seconds(call: str, cold: bool = False) -> float:
    """The least of three runs; or of two with an empty cache, if `cold`."""
    times = []
    for _ in range(2 if cold else 3):
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
            command, start = [sys.executable, "-P", "-c", f"{_DATA}; {call}"], time.perf_counter()
            subprocess.run(command, env=environment, check=True)
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    print("| First call | Cache empty | Cache filled |\n| --- | --- | --- |")
    for name, call in (_PEERS | FIRST_CALLS).items():
        print(f"| {name} | {seconds(call, cold=True):.1f} s | {seconds(call):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
