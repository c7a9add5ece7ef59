"""The input checks. Each names the argument at fault and returns the form that kernels take."""

import math
import numbers
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import tables
from fastsolve.inputs.tables import Names
from fastsolve.machine import require_memory as require_memory
from fastsolve.parallel import default_workers

Matrix = Any  # a contiguous float64 array, or a canonical float64 CSC array

_FLOAT64 = np.dtype(np.float64)


def number(value: Any, name: str, low: float = 0.0, high: float = math.inf) -> float:
    """A finite real number from `low` to `high`."""
    if type(value) is not float:
        value = value[()] if isinstance(value, np.ndarray) else value
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}")
        value = float(value)
    if not (low <= value <= high and math.isfinite(value)):
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be finite and {bounds}, not {value}")
    return float(value)


def integer(value: Any, name: str, low: int = 1, high: float = 2**62) -> int:
    """A whole number from `low` to `high`; 1e6 counts as one."""
    if type(value) is not int:
        whole = isinstance(value, numbers.Real) and float(value).is_integer()
        if isinstance(value, bool) or not whole:
            raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not low <= value <= high:
        bound = f"at least {low}" if value < low else f"at most {high}"
        raise ValueError(f"{name} must be {bound}, not {value}")
    return int(value)


def flag(value: Any, name: str) -> bool:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(value: Any, name: str, options: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in options:
        *others, last = (f'"{option}"' for option in options)
        raise ValueError(
            f"{name} must be {', '.join(others)}{' or ' * bool(others)}{last}, not {value!r}"
        )
    return value


def worker_count(workers: Any) -> int:
    return default_workers() if workers is None else integer(workers, "workers")


def seed_entropy(seed: Any) -> int:
    """The user's seed, or a fresh one for None."""
    if seed is None:
        return int(np.random.SeedSequence().generate_state(1, np.uint64)[0])
    return integer(seed, "seed", 0, math.inf)


def _require_real(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")


def real_array(value: Any, name: str) -> Floats:
    """A contiguous float64 array, shared with the caller's if it is one already."""
    if type(value) is np.ndarray and value.dtype is _FLOAT64 and value.flags.forc:
        return value
    if sparse.issparse(value):
        raise TypeError(f"{name} must be dense; pass {name}.toarray()")
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; drop or fill them first")
    value = tables.values(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    _require_real(array.dtype, name)
    if array.dtype == _FLOAT64 and array.flags.forc:
        return array
    require_memory(array.size, f"{name}, as float64,")
    if array.dtype == object:
        tables.require_numbers(array, name)
    try:
        return array.astype(np.float64, order="F" if _runs_down_columns(array) else "C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers, with none missing: {error}") from None


def _runs_down_columns(array: np.ndarray) -> bool:
    return array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])


def _refuse_entry(name: str, where: tuple[int, ...], entry: float, names: Names) -> NoReturn:
    column = f", in column {names[where[-1]]!r}," if names else ""
    raise ValueError(
        f"{name} must be finite, but {name}{list(where)}{column} is {entry}"
        + " or missing" * bool(names and math.isnan(entry))
    )


def require_finite(array: Floats, name: str, names: Names = None) -> None:
    """`names` label the last axis."""
    if array.size and not (math.isfinite(array.min()) and math.isfinite(array.max())):
        where = tuple(int(i) for i in np.argwhere(~np.isfinite(array))[0])
        _refuse_entry(name, where, array[where], names)


def require_finite_matrix(value: Matrix, name: str, names: Names = None) -> None:
    if not sparse.issparse(value):
        require_finite(value, name, names)
    elif not np.isfinite(value.data).all():
        entries = value.tocoo()
        e = np.flatnonzero(~np.isfinite(entries.data))[0]
        _refuse_entry(name, (int(entries.row[e]), int(entries.col[e])), entries.data[e], names)


def vector(value: Any, name: str, length: int, one_per: str) -> Floats:
    """A private copy of `length` numbers, given flat or as a column."""
    array = real_array(value, name)
    if array.shape != (length,) and array.shape != (length, 1):
        raise ValueError(
            f"{name} must have one value for each {one_per}, {length} in all, "
            f"but has shape {array.shape}"
        )
    return array.flatten()


def non_negative(array: Floats, name: str, names: Names = None) -> Floats:
    """`array`, if it holds no negative value and no NaN. `names` label the first axis."""
    if not (array >= 0).all():
        where = np.unravel_index(array.argmin(), array.shape)
        label = f" for {names[where[0]]!r}" if names else ""
        raise ValueError(f"{name} must not be negative or NaN, but holds {array[where]}{label}")
    return array


def valid_sparse(value: Any, name: str) -> Any:
    _require_real(value.dtype, name)
    # SciPy's routines trust the indices and its checks write to the matrix: check a shallow copy.
    try:
        if value.format == "coo":
            value = sparse.coo_array((value.data, (value.row, value.col)), shape=value.shape)
        elif value.format in ("csr", "csc", "bsr"):
            value = type(value)((value.data, value.indices, value.indptr), shape=value.shape)
            value.check_format(full_check=True)
            if value.nnz == 0 and value.indptr.any():
                raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
    return value


def _canonical_csc(value: Any, name: str) -> Matrix:
    require_memory(value.shape[1] + 2 * value.nnz, name)
    value = valid_sparse(value, name)
    columns = value.tocsc()
    if not columns.has_canonical_format:
        columns = columns.copy() if columns is value else columns
        columns.sum_duplicates()
    columns.data = np.ascontiguousarray(columns.data, np.float64)
    return columns


def matrix(value: Any, name: str) -> Matrix:
    """A non-empty dense or sparse matrix. Its values are not yet known to be finite."""
    is_sparse = False
    if type(value) is not np.ndarray:
        value = tables.values(value, name, implied=0.0)
        is_sparse = sparse.issparse(value)
    array = value if is_sparse else real_array(value, name)
    if array.ndim != 2 or 0 in array.shape:
        raise ValueError(
            f"{name} must be 2-D, with at least one row and one column, but has shape {array.shape}"
        )
    return _canonical_csc(array, name) if is_sparse else array


def is_operator(value: Any) -> bool:
    return hasattr(value, "matvec")


def is_complex(value: Any) -> bool:
    """Whether an array, a list, a table, a sparse matrix or an operator is complex."""
    if isinstance(getattr(value, "dtype", None), np.dtype):
        return bool(value.dtype.kind == "c")
    try:
        return np.iscomplexobj(value)
    except ValueError:  # ragged, which the check that follows explains
        return False


def complex_array(value: Any, name: str, names: Names = None) -> Any:
    """`real_array` for finite values that may be complex."""
    names = names or tables.column_names(value)
    array = np.asanyarray(tables.values(value, name, allow_complex=True))
    real, imaginary = real_array(array.real, name), real_array(array.imag, name)
    require_finite(real, name, names)
    require_finite(imaginary, name, names)
    return real + 1j * imaginary


def linear_map(value: Any, name: str) -> Any:
    """A real `matrix`, or a SciPy `LinearOperator` for an operator or a complex matrix."""
    given, value = value, tables.values(value, name, implied=0.0, allow_complex=True)
    if not is_operator(value) and not is_complex(value):
        return matrix(value, name)
    from scipy.sparse import linalg  # slow to import, and seldom needed

    names = None if is_operator(given) else tables.column_names(given)
    if sparse.issparse(value):
        real, imaginary = matrix(value.real, name), matrix(value.imag, name)
        require_finite_matrix(real, name, names)
        require_finite_matrix(imaginary, name, names)
        value = real + 1j * imaginary
    elif not is_operator(value):
        value = complex_array(value, name, names)
    if len(value.shape) != 2 or 0 in value.shape:
        raise ValueError(f"{name} must be 2-D and not empty, but has shape {value.shape}")
    return linalg.aslinearoperator(value)


def matrix_shape(shape: Any, size: int) -> tuple[int, int]:
    if np.shape(shape) != (2,) or math.prod(integer(side, "shape") for side in shape) != size:
        raise ValueError(f"shape must be the rows and columns of {size} entries, not {shape!r}")
    return int(shape[0]), int(shape[1])


def label_codes(values: Any, name: str) -> tuple[Any, Ints]:
    """The distinct labels in ascending order, and each value's position among them."""
    array = np.asarray(values)
    try:
        if not (array != array).any():
            return np.unique(array, return_inverse=True)
    except TypeError:
        pass
    raise ValueError(f"{name} has labels that are missing or of mixed types")


def labels(y: Any, n: int, one_per: str, weights: Floats, binary: bool) -> tuple[Any, Ints]:
    """The classes of `y`, lowest first, and each row's position among them."""
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError("y has masked entries; drop those rows first")
    array = np.asarray(tables.entries(y))
    if array.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"y must have one label for each {one_per}, {n} in all, but has shape {array.shape}"
        )
    if array.dtype.kind == "c":
        raise TypeError("y must hold labels, not complex numbers")
    if array.dtype.kind == "f":
        require_finite(array, "y")
    classes, codes = label_codes(array.ravel(), "y")
    if levels := tables.ordered_levels(y):
        order = np.argsort([levels.index(label) for label in classes])
        classes, codes = classes[order], np.argsort(order)[codes]
    seen = np.unique(codes[weights > 0]).size if weights.size else classes.size
    if seen < 2:
        raise ValueError(
            "y has only one class" + " with any weight" * (classes.size > 1) + ", and needs two"
        )
    if binary and classes.size > 2:
        raise ValueError(
            f'y must have two classes, not {classes.size}; fista with loss="multinomial" takes more'
        )
    return classes, codes
