"""The objects that `jit` returns when the patches are in use: one class for each role."""

import functools
from typing import Any

import numba
from numba import types
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import make_concrete_template
from numba.extending import lower_builtin

from fastsolve.jit.patches.cache import KernelCache
from fastsolve.jit.patches.compiler import LinkOnlyCompiler, RootCompiler
from fastsolve.jit.patches.late_calls import call_late
from fastsolve.jit.patches.references import by_reference
from fastsolve.jit.roles import COMMON_OPTIONS, Role


class _Kernel(CPUDispatcher):
    def parameter_type(self, kind: Any) -> Any:
        """How it takes an argument. Numba would compile another copy for each constant."""
        return types.unliteral(kind)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        pysig, args = self._compiler.fold_argument_types(args, keywords)
        args = tuple(map(self.parameter_type, args))
        template = make_concrete_template(self.__name__, self, [self.result_type(args)(*args)])
        return template, pysig, args, {}

    def result_type(self, args: tuple[Any, ...]) -> Any:
        self.compile(args)
        return self.overloads[args].signature.return_type


class _Entry(_Kernel):
    """Compiled callers look up its address when they first run, and do not link it in."""

    @functools.cached_property
    def _late_call(self) -> object:
        key = object()
        lower_builtin(key, types.VarArg(types.Any))(functools.partial(call_late, self.py_func))
        return key

    def get_overload(self, _: Any) -> object:
        return self._late_call


class _Inner(_Kernel):
    """Has no machine code of its own, so a call from Python goes to a twin that is an entry."""

    @functools.cached_property
    def _twin(self) -> Any:
        return patched_kernel(self.py_func, "entry")

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._twin(*args, **keywords)


class _Step(_Inner):
    def parameter_type(self, kind: Any) -> Any:
        return by_reference(types.unliteral(kind))


class _Deferred(_Entry, _Step):
    """A step that is compiled, or loaded, only when a call reaches it."""

    def result_type(self, args: tuple[Any, ...]) -> Any:
        results = {bool: types.boolean, int: types.int64, None: types.none}
        return results[self.py_func.__annotations__["return"]]


_CLASSES = {
    "entry": _Entry,
    "allocating": _Inner,
    "step": _Step,
    "inline": _Step,
    "deferred": _Deferred,
}


def patched_kernel(function: Any, role: Role) -> Any:
    # A kernel is looked up by its name, which is only known to be reliable within the package.
    is_ours = function.__module__.startswith("fastsolve.")
    if role == "deferred" and not is_ours:
        role = "step"
    has_machine_code = role in ("entry", "deferred")
    # Each option is given, since Numba would otherwise take it from the first caller.
    kernel = numba.njit(
        function,
        pipeline_class=RootCompiler if has_machine_code else LinkOnlyCompiler,
        nogil=role == "entry",
        no_cpython_wrapper=role != "entry",
        forceinline=role == "inline",
        _nrt=role in ("entry", "allocating"),
        **COMMON_OPTIONS,
    )
    kernel.__class__ = _Kernel if role == "entry" and not is_ours else _CLASSES[role]
    if has_machine_code:
        kernel._cache = KernelCache(function, role)
    return kernel
