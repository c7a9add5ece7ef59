"""The one jit decorator, with a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar, cast

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global, make_concrete_template
from numba.extending import lower_builtin

from fastsolve.jit.binding import call_late
from fastsolve.jit.linking import LinkOnlyCompiler, RootCompiler
from fastsolve.jit.references import by_reference

Function = TypeVar("Function", bound=Callable[..., Any])

_INTERNAL = {"no_cpython_wrapper": True, "pipeline_class": LinkOnlyCompiler}
_ROLES: dict[str, dict[str, Any]] = {
    "entry": {"nogil": True, "pipeline_class": RootCompiler},
    "allocating": _INTERNAL,
    # Numba would otherwise force-inline every step below an inline kernel.
    "step": {**_INTERNAL, "_nrt": False, "forceinline": False},
    "deferred": {**_INTERNAL, "_nrt": False, "forceinline": False, "pipeline_class": RootCompiler},
    "inline": {**_INTERNAL, "_nrt": False, "forceinline": True},
}
_RESULTS = {bool: numba.types.boolean, int: numba.types.int64, None: numba.types.none}


# Numba's settings that change the code it generates. Its own cache key has only the processor.
_CODE_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DEBUG_JIT",
    "DEBUG_NRT",
    "DEBUG_NRT_STACK_LIMIT",
    "DISABLE_INTEL_SVML",
    "ENABLE_AVX",
    "ENABLE_PROFILING",
    "EXTEND_VARIABLE_LIFETIMES",
    "LLVM_REFPRUNE_FLAGS",
    "LLVM_REFPRUNE_PASS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)


def _settings() -> str:
    return repr([getattr(numba.config, name, None) for name in _CODE_SETTINGS])


_IMPORT = re.compile(r"^ *from (fastsolve[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_PACKAGE = Path(__file__).parents[1]


@functools.cache
def _read_module(file: Path) -> tuple[bytes, list[Path]]:
    """A hash of a module's source, and the files of this package that it imports."""
    source = file.read_text(encoding="utf-8")
    names = [
        f"{package}.{member}".split(".")[1:]
        for package, members in _IMPORT.findall(source)
        for member in re.findall(r"\w+", members)
    ]
    stems = {"/".join(parts) for name in names for parts in (name, name[:-1])}
    return hashlib.sha256(source.encode()).digest(), [*filter(None, map(_file_of, stems))]


@functools.cache
def _file_of(stem: str) -> Path | None:
    file = _PACKAGE / f"{stem}.py"
    return file if file.is_file() else None


@functools.cache
def _digest(file: str) -> str:
    """Identify all that shapes a module's machine code but that Numba's cache does not watch."""
    files = [Path(file)] if Path(file).is_file() else []
    for one in files:
        files += [imported for imported in _read_module(one)[1] if imported not in files]
    digest = hashlib.sha256(f"{llvmlite.__version__} {_settings()}".encode())
    for part in sorted(_read_module(one)[0] for one in files):
        digest.update(part)
    return digest.hexdigest()[:16]


class _Cache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The digest has the settings at import, but a program may change them afterwards."""
        return *super()._index_key(signature, codegen), _settings()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own would first import its whole compiler, which takes a third of a second."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Kernel(CPUDispatcher):
    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Do not compile another copy for each literal that is passed."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), keywords)


class _Entry(_Kernel):
    @functools.cached_property
    def _late_call(self) -> object:
        lower_builtin(key := object(), numba.types.VarArg(numba.types.Any))(
            functools.partial(call_late, self.py_func)
        )
        return key

    def get_overload(self, _: Any) -> object:
        """What a compiled caller lowers."""
        return self._late_call


class _InnerKernel(_Kernel):
    """Has no machine code of its own, so a call from Python goes to a twin that is an entry."""

    @functools.cached_property
    def _twin(self) -> Any:
        return _compiled(self.py_func, "entry")

    def __call__(self, *args: Any) -> Any:
        return self._twin(*args)


class _Step(_InnerKernel):
    def get_call_template(self, args: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(by_reference, args)), keywords)


class _Deferred(_Entry, _InnerKernel):
    """A step that is compiled, or loaded, only when a call reaches it."""

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        args = tuple(by_reference(numba.types.unliteral(kind)) for kind in args)
        result = _RESULTS[self.py_func.__annotations__["return"]]
        template = make_concrete_template(self.__name__, self, [result(*args)])
        return template, self._compiler.pysig, args, keywords


_CLASSES = {"entry": _Entry, "deferred": _Deferred, "allocating": _InnerKernel}


def _disabled(function: Any) -> Any:
    """Stands in for a kernel, whose vector instructions and LAPACK calls Python cannot run."""

    @functools.wraps(function)
    def refuse(*args: Any, **keywords: Any) -> NoReturn:
        raise RuntimeError(
            "fastsolve's solvers exist only as compiled code, and NUMBA_DISABLE_JIT turns the "
            "compiler off. Unset it; to debug your own @njit function, call its py_func."
        )

    refuse.py_func = refuse  # type: ignore[attr-defined]
    return refuse


def _compiled(function: Any, role: str) -> Any:
    if numba.config.DISABLE_JIT:
        return _disabled(function)
    kernel = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **_ROLES[role])(function)
    kernel.__class__ = _CLASSES.get(role, _Step)
    if isinstance(kernel, _Entry):
        with contextlib.suppress(RuntimeError):  # no writable folder: compile in memory
            kernel._cache = _Cache(function)
    return kernel


def jit(
    role: Literal["entry", "allocating", "step", "inline", "deferred"],
) -> Callable[[Function], Function]:
    """Compile a kernel on first use.

    An ``entry`` is meant for Python: it releases the GIL and is cached with all that it calls.
    The other roles are compiled into their callers. An ``allocating`` kernel may create arrays.
    A ``step`` may not create or return one, and so pays for no reference counting. An ``inline``
    kernel is a step that is merged into its caller. A ``deferred`` one is a step that many problems
    never reach, so it is compiled and cached apart, when one first does.
    """

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{_digest(function.__code__.co_filename)}"
        return cast(Function, _compiled(function, role))

    return decorate


def by_type(function: Callable[..., Any]) -> Any:
    """`functools.singledispatch` that compiled code can call too, on a NamedTuple."""
    generic = functools.singledispatch(function)

    def chosen(first: Any) -> Any:
        return numba.types.Dispatcher(generic.dispatch(first.instance_class))

    class Template(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            return chosen(args[0]).get_call_type(self.context, args, keywords)

    @lower_builtin(generic, numba.types.VarArg(numba.types.Any))
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_function(chosen(signature.args[0]), signature)(builder, args)

    Template.key = generic
    infer_global(generic, numba.types.Function(Template))
    return generic
