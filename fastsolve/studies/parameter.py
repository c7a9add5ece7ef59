"""What a user may set in a study."""

from typing import Any, NamedTuple


class Parameter(NamedTuple):
    name: str
    default: Any
    meaning: str

    def __str__(self) -> str:
        """As `--set` takes it, with its meaning on the next line."""
        values = self.default if isinstance(self.default, tuple | list) else [self.default]
        shown = ",".join(str(getattr(value, "__name__", value)) for value in values)
        return f"    {self.name}={shown}\n        {self.meaning}"
