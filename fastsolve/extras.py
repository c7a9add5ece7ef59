"""Import an optional dependency, or say how to install it."""

import importlib
from types import ModuleType


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{module.partition('.')[0]} is not installed; "
            f'in the fastsolve folder, run: pip install ".[{extra}]"'
        ) from error
