"""Dense least squares by LAPACK's QR factorisation."""

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.lapack import PLAIN, bind

_gels = bind("lapack", "dgels")
_BLOCK = 64  # the most columns that LAPACK factors at a time


@jit("inline")
def least_squares_room(n_columns: int) -> int:
    """The floats of workspace that `solve_least_squares` needs to run at full speed."""
    return (_BLOCK + 1) * (n_columns + _BLOCK)


@jit("step")
def solve_least_squares(matrix: Floats, n_columns: int, target: Floats, room: Floats) -> bool:
    """Minimise ‖matrix·x − target‖, and leave x at the start of `target`. False if singular.

    The matrix is flat and column-major, has no more columns than rows, and is used up.
    """
    n_rows = target.size
    info = _gels((PLAIN, n_rows, n_columns, 1, matrix, n_rows, target, n_rows, room, room.size))
    return bool(info == 0)
