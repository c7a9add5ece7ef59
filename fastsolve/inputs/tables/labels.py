"""The one rule by which two lists of names are matched."""

import numbers
from typing import Any

Names = tuple[Any, ...] | None


def only_counts(labels: Any) -> bool:
    """Whether these are the labels 0, 1, 2, …, which a table gets when it is given none."""
    return all(
        isinstance(label, numbers.Real) and label == position
        for position, label in enumerate(labels)
    )


def positions(
    labels: Names, name: str, names: Names, owner: str, kind: str = "column"
) -> list[int] | None:
    """Where each of `owner`'s `names` stands among `labels`; None to go by position.

    `kind` says what the names are. Columns named 0, 1, 2, … may never have been named, whereas
    classes and groups always mean their labels.
    """
    if labels is None or names is None or labels == names:
        return None
    place = {label: position for position, label in enumerate(labels)}
    known = set(names)
    if place.keys() == known:
        if len(labels) > len(known) or len(names) > len(known):
            raise ValueError(f"{name} cannot be matched to {owner} by name, since a name repeats")
        return [place[label] for label in names]
    unnamed = only_counts(labels) or (kind == "column" and only_counts(names))
    if unnamed and all(place.get(label, j) == j for j, label in enumerate(names)):
        return None
    hint = f"; pass np.asarray({name}) to go by position" * unnamed
    lacking = [label for label in names if label not in place]
    if lacking:
        raise ValueError(f"{name} lacks {lacking[0]!r}, which is a {kind} of {owner}{hint}")
    extra = next(label for label in labels if label not in known)
    raise ValueError(f"{name} has {extra!r}, which is not a {kind} of {owner}{hint}")
