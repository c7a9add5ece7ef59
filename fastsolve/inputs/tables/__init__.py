"""pandas, Polars and Arrow tables: all that knows what a table is.

`libraries` hides how they differ, `labels` compares names, `reading` gets the numbers, and
`matching` pairs one argument with another. Every function also accepts a value that is not a
table, and then has nothing to do.
"""

from fastsolve.inputs.tables.labels import Names, positions
from fastsolve.inputs.tables.libraries import (
    columns,
    entries,
    ordered_levels,
    row_labels,
    without_index,
)
from fastsolve.inputs.tables.matching import (
    by_coefficient,
    by_column,
    by_row_and_column,
    by_variable,
    entry_labels,
    require_rows_of_data,
    require_same_rows,
    require_same_rows_in_stack,
)
from fastsolve.inputs.tables.reading import (
    column_names,
    is_number,
    member_values,
    require_numbers,
    values,
)

__all__ = [
    "Names",
    "by_coefficient",
    "by_column",
    "by_row_and_column",
    "by_variable",
    "column_names",
    "columns",
    "entries",
    "entry_labels",
    "is_number",
    "member_values",
    "ordered_levels",
    "positions",
    "require_numbers",
    "require_rows_of_data",
    "require_same_rows",
    "require_same_rows_in_stack",
    "row_labels",
    "values",
    "without_index",
]
