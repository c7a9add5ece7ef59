"""Pickle a trial together with the user's own code, as it is in memory now.

A worker may lack the user's modules, or find them edited since, or miss a setting made on them.
"""

import functools
import io
import marshal
import pickle
import sys
import threading
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from fastsolve.montecarlo.fingerprint import Fingerprint
from fastsolve.montecarlo.imports import is_users

_REGISTRY = threading.Lock()  # cloudpickle's list of modules to send by value is global
_CACHED_FUNCTION = type(functools.cache(len))
_UNPICKLABLE = (TypeError, ValueError, AttributeError, pickle.PicklingError)
_LOADER_FIELDS = {"__builtins__", "__loader__", "__spec__"}


class _GlobalsOf:
    """Unpickles as a module's dict, so that the module and its functions go on sharing one."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (self._module,)


def _fill_module(module: ModuleType, members: dict[str, Any]) -> None:
    vars(module).update(members)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class _Pickler(cloudpickle.Pickler):
    """Sends the modules in `members` by value, each with the members that are listed for it."""

    def __init__(self, file: io.BytesIO, members: dict[ModuleType, dict[str, Any]]) -> None:
        super().__init__(file)
        self._members = members
        for module in members:
            self.globals_ref[id(vars(module))] = _GlobalsOf(module)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and value in self._members:
            return ModuleType, (value.__name__,), self._members[value], None, None, _fill_module
        if isinstance(value, _CACHED_FUNCTION) and is_users(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name from tracebacks
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _dumps(value: Any, members: dict[ModuleType, dict[str, Any]]) -> bytes:
    file = io.BytesIO()
    _Pickler(file, members).dump(value)
    return file.getvalue()


def _can_pickle(value: Any, modules: list[ModuleType]) -> bool:
    try:
        _dumps(value, {module: {} for module in modules})
    except _UNPICKLABLE:
        return False
    return True


def _dumps_with_modules(value: Any, fingerprint: Fingerprint) -> bytes:
    modules = fingerprint.module_objects
    members = {
        module: {name: one for name, one in vars(module).items() if name not in _LOADER_FIELDS}
        for module in modules
    }
    try:
        return _dumps(value, members)
    except _UNPICKLABLE:
        # A module may hold something, such as a connection, that the trial never mentions.
        for module, found in members.items():
            for name in [name for name in found if not _can_pickle(found[name], modules)]:
                if name in fingerprint.mentioned:
                    raise TypeError(f"{module.__name__}.{name} cannot be pickled") from None
                del found[name]
        return _dumps(value, members)


def pack(value: Any, fingerprint: Fingerprint) -> bytes:
    """`fingerprint` is that of `value`."""
    # cloudpickle would send all that lies below a package, so only plain modules are added.
    plain = {one.__name__ for one in fingerprint.module_objects if not hasattr(one, "__path__")}
    with _REGISTRY:
        names = fingerprint.modules | plain
        names -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
        modules = [sys.modules[name] for name in names if name in sys.modules and is_users(name)]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return _dumps_with_modules(value, fingerprint)
        except _UNPICKLABLE as error:
            raise TypeError(
                f"trial or grid cannot be sent to another process ({error}); create that inside "
                "the trial, or pass workers=1, or a ThreadPoolExecutor as executor"
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
