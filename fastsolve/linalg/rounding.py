"""Allowances for rounding error that several solvers share."""

# Of a gradient or an objective, relative to the size of the terms that were summed.
SUM_ROUNDING = 16 * 2.0**-52
# Of Ax or y − Ax, relative to ‖y‖, and of an iterate that was computed from them.
RESIDUAL_ROUNDING = 1e-14

# Squares of values outside this range overflow or underflow.
SMALLEST_SPREAD = 1e-120
LARGEST_VALUE = 1e120
# Adding this keeps a divisor or a score above zero, and changes no value of ordinary size.
TINY = 1e-300
# A standard deviation under this share of the mean is rounding error: the column is constant.
CONSTANT = 64 * 2.0**-52
