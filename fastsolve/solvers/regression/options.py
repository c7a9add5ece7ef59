"""The options of the regression functions, each declared once with its default, check and doc.

To add one, add a field to `Options`. Every function then accepts it, checks it, and shows it in
its signature and docstring, and its checked value is in the result of `check_options`.
"""

import functools
import inspect
import textwrap
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names

Function = TypeVar("Function", bound=Callable[..., Any])

NOTHING: Floats = np.empty(0)  # stands for an array that was not given
DEFAULT_EPS = 1e-3


class Shape(NamedTuple):
    """What an option has to match in X."""

    n_rows: int
    n_columns: int
    names: Names


class Option(NamedTuple):
    default: Any
    check: Callable[[Any, str, Shape], Any]  # of the value, its name and X; gives the checked value
    kind: str  # the type, as the docstring gives it
    doc: str


def unit_sum(weights: Floats) -> Floats:
    """Sample weights, checked and scaled to sum to one along the last axis."""
    checks.require_finite(checks.non_negative(weights, "sample_weight"), "sample_weight")
    largest = weights.max(axis=-1, keepdims=True)
    if not largest.all():
        raise ValueError("sample_weight must not be all zero")
    scaled = weights / largest
    return np.ascontiguousarray(scaled / scaled.sum(axis=-1, keepdims=True))


def check_weights(sample_weight: Any, n: int) -> Floats:
    if sample_weight is None:
        return NOTHING
    return unit_sum(checks.vector(sample_weight, "sample_weight", n, "row of X"))


def _by_column(value: Any, name: str, shape: Shape) -> Floats:
    values = tables.by_column(value, name, shape.names)
    return checks.vector(values, name, shape.n_columns, "column of X")


def _column_weights(value: Any, name: str, shape: Shape) -> Floats:
    if value is None:
        return NOTHING
    return checks.non_negative(_by_column(value, name, shape), name, shape.names)


def _coefficients(value: Any, name: str, shape: Shape) -> Floats:
    if value is None:
        return NOTHING
    coef = _by_column(value, name, shape)
    checks.require_finite(coef, name, shape.names)
    return coef


def _flag(value: Any, name: str, _: Shape) -> bool:
    return checks.flag(value, name)


def _checked_later(value: Any, *_: Any) -> Any:
    """For an option whose meaning depends on another argument, and is checked with that."""
    return value


class Options(TypedDict, total=False):
    """The options that every regression takes."""

    l1_ratio: Annotated[
        float,
        Option(
            default=1.0,
            check=lambda value, name, _: checks.number(value, name, 0.0, 1.0),
            kind="float",
            doc="r, the share of the penalty that is L1: from 0 (ridge) to 1 (LASSO).",
        ),
    ]
    penalty_weight: Annotated[
        Any,
        Option(
            default=None,
            check=_column_weights,
            kind="(p,) array, optional",
            doc="v, each column's factor in the penalty. 0 frees a column, and inf excludes it.",
        ),
    ]
    sample_weight: Annotated[
        Any,
        Option(
            default=None,
            check=lambda value, _, shape: check_weights(value, shape.n_rows),
            kind="(n,) array, optional",
            doc="Makes the loss a weighted mean, so that whole numbers act as repeated rows.",
        ),
    ]
    fit_intercept: Annotated[
        bool,
        Option(
            default=True,
            check=_flag,
            kind="bool",
            doc="Whether to fit b, which is never penalised.",
        ),
    ]
    standardize: Annotated[
        bool,
        Option(
            default=False,
            check=_flag,
            kind="bool",
            doc="Penalise as if each column were divided by its weighted standard deviation. "
            "`coef` and `init` stay in the data's units; `objective` and `gap` are the "
            "standardised problem's.",
        ),
    ]
    positive: Annotated[
        bool,
        Option(
            default=False, check=_flag, kind="bool", doc="Keep every coefficient at or above zero."
        ),
    ]
    init: Annotated[
        Any,
        Option(
            default=None,
            check=_coefficients,
            kind="(p,) array, optional",
            doc="Coefficients to start from. On a path, they start the largest penalty.",
        ),
    ]
    tol: Annotated[
        float,
        Option(
            default=1e-6,
            check=lambda value, name, _: checks.number(value, name),
            kind="float",
            doc="Stop once ``gap <= tol * objective``, or the gap is rounding error.",
        ),
    ]
    max_iter: Annotated[
        int,
        Option(
            default=100_000,
            check=lambda value, name, _: checks.integer(value, name),
            kind="int",
            doc="The most iterations for one penalty.",
        ),
    ]


class PathOptions(Options, total=False):
    eps: Annotated[
        float,
        Option(
            default=DEFAULT_EPS,
            check=_checked_later,
            kind="float",
            doc="With a count of `alphas`, the last penalty as a share of the first.",
        ),
    ]


class ThreadedOptions(Options, total=False):
    workers: Annotated[
        int | None,
        Option(
            default=None,
            check=_checked_later,
            kind="int, optional",
            doc="Threads; by default one for each usable core. It never changes the result.",
        ),
    ]


class CvOptions(ThreadedOptions, total=False):
    cv: Annotated[
        Any,
        Option(
            default=5,
            check=_checked_later,
            kind="int, (n,) array of labels, (train, test) index pairs, or a splitter",
            doc="The folds. A count gives shuffled ones, and a splitter is scikit-learn's.",
        ),
    ]
    seed: Annotated[
        int | None,
        Option(default=0, check=_checked_later, kind="int or None", doc="For that shuffle."),
    ]
    eps: Annotated[
        float | None,
        Option(
            default=None,
            check=_checked_later,
            kind="float, optional",
            doc="With a count of `alphas`, the last penalty as a share of the first. By default "
            "the count reaches 0.001, and the grid goes on at the same spacing until the score has "
            "turned or levelled off.",
        ),
    ]


@functools.cache
def _declarations(accepted: type) -> tuple[dict[str, Option], dict[str, Any]]:
    """The options that are fields of `accepted`, and their checked defaults."""
    options = {name: hint.__metadata__[0] for name, hint in accepted.__annotations__.items()}
    no_data = Shape(n_rows=0, n_columns=0, names=None)
    return options, {name: one.check(one.default, name, no_data) for name, one in options.items()}


def check_options(
    caller: str, accepted: type, given: Mapping[str, Any], shape: Shape
) -> dict[str, Any]:
    """The checked value of every option in `accepted`, for the public function `caller`."""
    options, defaults = _declarations(accepted)
    checked = defaults.copy()
    for name, value in given.items():
        if name not in options:
            raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")
        option = options[name]
        if value is not option.default:
            checked[name] = option.check(value, name, shape)
    return checked


def shows_options(function: Function) -> Function:
    """Spell out ``**options: Unpack[...]`` in the signature, and at ``{options}`` in the doc."""
    signature = inspect.signature(function)
    *parameters, packed = signature.parameters.values()
    [accepted] = typing.get_args(packed.annotation)
    entries = []
    for name, hint in accepted.__annotations__.items():
        annotation, option = typing.get_args(hint)
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation
            )
        )
        text = textwrap.indent(textwrap.fill(option.doc, width=92), "    ")
        entries.append(f"{name} : {option.kind}\n{text}")
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    if function.__doc__:  # python -OO drops it
        doc = inspect.cleandoc(function.__doc__)
        function.__doc__ = doc.replace("{options}", "\n".join(entries))
    return function
