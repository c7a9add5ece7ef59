"""Named experiments. Each module has its `Parameters`, and `run`, `table` and `draw`."""

from fastsolve.studies import lda

STUDIES = {"lda": lda}
