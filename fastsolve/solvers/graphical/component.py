"""The working state of one connected component, rescaled so that W has a unit diagonal."""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    load,
    load_at,
    load_first,
    padded,
    prefetch,
    splat,
    store,
    where_positive,
)
from fastsolve.linalg.products import eight_offsets
from fastsolve.linalg.vectors import copy, on_cache_line, zeros
from fastsolve.solvers.graphical.problem import Matrices, Problem


class Box(NamedTuple):
    """The dual constraint on one row of W: each entry lies within `radius` of `centre`."""

    centre: Floats  # the row of S
    radius: Floats  # the row of penalties


class Component(NamedTuple):
    """Matrices are flat, with rows `stride` apart. Vectors and W are padded with zeros."""

    problem: Problem
    variables: Ints  # their positions in the whole problem, ascending
    size: int
    stride: int
    scales: Floats  # the inverse of each variable's deviation
    covariance: Floats  # W
    precision: Floats  # Θ; row j is as of the last update of column j, so it may be asymmetric
    trial: Floats  # the matrix last tested for definiteness; the test spares its lower triangle
    box: Box  # room for `read_box`


@jit("entry")
def workspace_size(bounds: Ints) -> int:
    """The floats that hold the three matrices of any one of these components."""
    size = 0
    for k in range(len(bounds)):
        size = max(size, bounds[k, 1] - bounds[k, 0])
    return 3 * (size + LANES) * (size + 2 * LANES) + LANES


@jit("allocating")
def new_component(problem: Problem, variables: Ints, workspace: Floats) -> Component:
    """A component whose matrices lie in `workspace`, and are not yet initialised."""
    size = variables.size
    width = padded(size)
    stride = width | LANES  # An odd count of cache lines avoids set conflicts.
    area = width * stride
    matrices = on_cache_line(workspace)
    vectors = zeros(3 * width)
    scales = vectors[:width]
    for i in range(size):
        scales[i] = 1.0 / problem.deviations[variables[i]]
    return Component(
        problem=problem,
        variables=variables,
        size=size,
        stride=stride,
        scales=scales,
        covariance=matrices[:area],
        precision=matrices[area : 2 * area],
        trial=matrices[2 * area : 3 * area],
        box=Box(centre=vectors[width : 2 * width], radius=vectors[2 * width :]),
    )


@jit("step")
def read_row(component: Component, matrix: Floats, j: int, out: Floats) -> None:
    """Read the component's row j from a p×p matrix, and rescale it as a covariance."""
    variables = component.variables
    size = component.size
    p = component.problem.deviations.size
    row = variables[j] * p
    first = row + variables[0]
    contiguous = variables[size - 1] - variables[0] < size
    row_scale = component.scales[j]
    for i in range(0, size, LANES):
        if contiguous:
            prefetch(matrix, first + i + p)
            entries = load_first(matrix, first + i, size - i)
        else:
            entries = load_at(matrix, eight_offsets(variables, i, 1), row)
        scales = load(component.scales, i)
        store(out, i, where_positive(scales, entries * scales * row_scale, splat(0.0)))


@jit("step")
def read_box(component: Component, j: int, box: Box) -> None:
    """Fill `box` for row j. The diagonal of W never moves, so it is left unconstrained."""
    problem = component.problem
    read_row(component, problem.sample, j, box.centre)
    if problem.penalties.size:
        read_row(component, problem.penalties, j, box.radius)
    else:
        row_scale = component.scales[j]
        for i in range(0, component.size, LANES):
            store(box.radius, i, problem.alpha * load(component.scales, i) * row_scale)
    box.centre[j] = 0.0
    box.radius[j] = math.inf


@jit("inline")
def load_column(matrix: Floats, stride: int, top: int, column: int) -> Lanes:
    """Eight entries down a column, from row `top`."""
    rows = (0, stride, 2 * stride, 3 * stride, 4 * stride, 5 * stride, 6 * stride, 7 * stride)
    return load_at(matrix, rows, top * stride + column)


@jit("step")
def mirror_lower(component: Component, matrix: Floats) -> None:
    """Copy the lower triangle over the upper."""
    stride = component.stride
    for top in range(0, component.size, LANES):
        for i in range(top):
            store(matrix, i * stride + top, load_column(matrix, stride, top, i))
        bottom = min(top + LANES, component.size)
        for i in range(top, bottom):
            for j in range(i + 1, bottom):
                matrix[i * stride + j] = matrix[j * stride + i]


@jit("step")
def adopt_covariance(component: Component, lower: Floats) -> None:
    """Take W, off its diagonal, from the lower triangle of a matrix."""
    for j in range(component.size):
        row = j * component.stride
        copy(lower[row : row + j], component.covariance[row:])
    mirror_lower(component, component.covariance)


@jit("step")
def write_solution(component: Component, dual_point: Floats, out: Matrices) -> float:
    """Write Θ, and the W in the lower triangle of `dual_point`, to `out` in the user's units.

    Returns what the change of units adds to log det Θ.
    """
    variables = component.variables
    deviations = component.problem.deviations
    mirror_lower(component, dual_point)
    log_det_shift = 0.0
    for j in range(component.size):
        deviation = deviations[variables[j]]
        log_det_shift -= 2.0 * math.log(deviation)
        covariance = dual_point[j * component.stride :]
        covariance[j] = 1.0
        precision = component.precision[j * component.stride :]
        covariance_out = out.covariance[variables[j] * deviations.size :]
        precision_out = out.precision[variables[j] * deviations.size :]
        for i in range(component.size):
            other = np.uint64(variables[i])
            unit = deviation * deviations[other]
            covariance_out[other] = covariance[i] * unit
            if precision[i] != 0.0:
                precision_out[other] = precision[i] / unit
    return log_det_shift
