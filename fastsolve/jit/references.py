"""Pass NamedTuples of arrays between steps by address.

Numba spells out every field of every array at each call and each use. For a few tuples of a few
arrays, that would be most of the code there is to compile.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast, lower_getattr_generic
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model


class Reference(types.Type):
    """A tuple in a caller's frame. Only a step takes one, since a step cannot keep it."""

    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        super().__init__(f"&{target.name}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.instance_class.__name__, ()

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if other == self.target else None


def _holds_arrays(kind: Any) -> bool:
    return isinstance(kind, types.Array) or (
        isinstance(kind, types.BaseTuple) and any(map(_holds_arrays, kind))
    )


def by_reference(kind: Any) -> Any:
    return (
        Reference(kind) if isinstance(kind, types.BaseNamedTuple) and _holds_arrays(kind) else kind
    )


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        value.add_attribute("noalias")  # so that loops need not read its fields again
        return value


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        fields = kind.target.fields
        return by_reference(kind.target[fields.index(name)]) if name in fields else None


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    index = kind.target.fields.index(name)
    field = builder.gep(address, [ir.IntType(32)(0), ir.IntType(32)(index)], inbounds=True)
    return field if isinstance(by_reference(kind.target[index]), Reference) else builder.load(field)


@lower_cast(types.BaseNamedTuple, Reference)
def _address(context: Any, builder: Any, _: Any, __: Any, value: Any) -> Any:
    return cgutils.alloca_once_value(builder, value)
