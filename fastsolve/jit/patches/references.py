"""Pass NamedTuples of arrays between steps by address.

Numba spells out every field of every array at each call and each use. For a few tuples of a few
arrays, that would be most of the code there is to compile.

Through an address, a step can read a field or call another kernel. Any other use fails to compile,
and the fallback compiler then gives the step a copy of the tuple, which is ordinary Numba.
"""

from typing import Any

from llvmlite.ir import IntType
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import lower_cast, lower_getattr_generic
from numba.core.ir_utils import build_definitions
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model

_I32 = IntType(32)


class Reference(types.Type):
    """The address of a tuple in a caller's frame."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.instance_class = target.instance_class
        self.fields = target.fields
        self.types = target.types
        super().__init__(f"&{target.name}")

    @property
    def key(self) -> Any:
        return self.target

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.instance_class.__name__, ()

    def unify(self, context: Any, other: Any) -> Any:
        """A variable that is sometimes an address and sometimes a tuple holds the tuple."""
        return self.target if other == self.target else None


def holds_arrays(kind: Any) -> bool:
    if isinstance(kind, types.Optional):
        return holds_arrays(kind.type)
    if isinstance(kind, types.BaseTuple):
        return any(map(holds_arrays, kind))
    return isinstance(kind, types.Array | types.List | Reference)


def by_reference(kind: Any) -> Any:
    """The type in which a step takes an argument."""
    is_large = isinstance(kind, types.BaseNamedTuple) and holds_arrays(kind)
    return Reference(kind) if is_large else kind


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        # Nothing writes to a tuple, so loops need not read its fields again.
        value.add_attribute("noalias")
        return value


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return by_reference(kind.types[kind.fields.index(name)]) if name in kind.fields else None


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    index = kind.fields.index(name)
    field_type = kind.types[index]
    field = builder.gep(address, [_I32(0), _I32(index)], inbounds=True)
    if by_reference(field_type) != field_type:
        return field
    return _borrowed(context, builder, field_type, builder.load(field))


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A kernel that counts references will release the value, so it has to acquire it."""
    if context.enable_nrt:
        context.nrt.incref(builder, kind, value)
    return value


@lower_cast(types.BaseNamedTuple, Reference)
def _address(context: Any, builder: Any, _: Any, __: Any, value: Any) -> Any:
    return cgutils.alloca_once_value(builder, value)


@lower_cast(Reference, types.BaseNamedTuple)
def _value(context: Any, builder: Any, _: Any, __: Any, address: Any) -> Any:
    return builder.load(address)


@intrinsic
def _copy(_: Any, reference: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _borrowed(context, builder, reference.target, builder.load(args[0]))

    return reference.target(reference), emit


@register_pass(mutates_CFG=True, analysis_only=False)
class CopyReferences(FunctionPass):
    """Replace each argument that came by address with the tuple itself."""

    _name = "fastsolve_copy_references"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        first_block = state.func_ir.blocks[min(state.func_ir.blocks)]
        body = []
        for statement in first_block.body:
            value = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(value, ir.Arg) and isinstance(state.args[value.index], Reference):
                body += _assign_copy(statement, first_block.scope)
            else:
                body.append(statement)
        first_block.body = body
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


def _assign_copy(assignment: Any, scope: Any) -> list[Any]:
    """``x = _copy(argument)``, in place of ``x = argument``."""
    place = assignment.loc
    address = scope.make_temp(place)
    function = scope.make_temp(place)
    return [
        ir.Assign(assignment.value, address, place),
        ir.Assign(ir.Global("_copy", _copy, place), function, place),
        ir.Assign(ir.Expr.call(function, [address], (), place), assignment.target, place),
    ]
