"""Short text for the values of a grid."""

import collections
import math
import numbers
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastsolve.montecarlo.cells import without_digest

_FEWEST_DIGITS, _MOST_DIGITS = 4, 17


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def number_text(value: float, digits: int = _FEWEST_DIGITS) -> str:
    """A number to so many significant `digits`, which never round a moderate whole number."""
    if value == 0 or not math.isfinite(value):
        return f"{abs(value) if value == 0 else value:g}"
    if not 1e-4 <= abs(value) < 1e6:
        text = np.format_float_scientific(value, digits - 1, trim="-", exp_digits=1)
        return text.replace("e+", "e").replace(".e", "e")
    digits = max(digits, len(str(int(abs(value)))))
    return np.format_float_positional(float(value), digits, fractional=False, trim="-")


def _short_text(value: Any, digits: int) -> str:
    if is_number(value):
        return number_text(value, digits)
    if isinstance(value, tuple):
        return f"({', '.join(_short_text(item, digits) for item in value)})"
    if isinstance(value, dict):
        items = (f"{name}: {_short_text(item, digits)}" for name, item in value.items())
        return f"{{{', '.join(items)}}}"
    return without_digest(str(value))


def value_texts(values: Sequence[Any]) -> list[str]:
    """Text for each of an axis's distinct values: short, but enough to tell them apart."""
    digits = _FEWEST_DIGITS
    amounts = [value for value in values if is_number(value)]
    while digits < _MOST_DIGITS:
        if len({number_text(amount, digits) for amount in amounts}) == len(amounts):
            break
        digits += 1
    texts = [_short_text(value, digits) for value in values]
    uses = collections.Counter(texts)
    return [
        text if uses[text] == 1 else _full_text(value)
        for text, value in zip(texts, values, strict=True)
    ]


def _full_text(value: Any) -> str:
    return value if isinstance(value, str) and without_digest(value) != value else repr(value)


def wrapped(text: str, width: int) -> str:
    """`text` in lines of at most `width` characters."""
    lines = text.split("\n")
    return "\n".join(line if len(line) <= width else textwrap.fill(line, width) for line in lines)
