"""The commonest kinds of indexing, with Numba's meaning but less code to compile.

These are an entry or a row of a contiguous vector or matrix of numbers. Numba's own code handles
any index of any array, and LLVM then spends its time reducing that to a multiply and an add.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


def _index_types(kind: Any) -> list[Any]:
    return list(kind) if isinstance(kind, types.BaseTuple) else [kind]


def _is_common(array: Any, index: Any) -> bool:
    if type(array) is not types.Array or not isinstance(array.dtype, types.Number):
        return False
    indices = _index_types(index)
    return (
        array.layout == "C"
        and array.aligned
        and 1 <= len(indices) <= array.ndim <= 2
        and all(isinstance(one, types.Integer) for one in indices)
    )


def _may_be_negative(index: Any) -> bool:
    return bool(index.literal_value < 0 if isinstance(index, types.Literal) else index.signed)


class _Lower(Lower):
    def lower_getitem(
        self, result: Any, expression: Any, array: Any, index: Any, signature: Any
    ) -> Any:
        if not _is_common(self.typeof(array.name), self.typeof(index.name)):
            return super().lower_getitem(result, expression, array, index, signature)
        address = self._address(array, index)
        kind = signature.return_type
        if isinstance(kind, types.Array):
            value = self._row(array, kind, address)
        else:
            value = self.builder.load(address)
        return self.context.cast(self.builder, value, kind, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        array_type = self.typeof(array.name)
        index_type = self.typeof(index.name)
        sets_one_entry = (
            _is_common(array_type, index_type)
            and len(_index_types(index_type)) == array_type.ndim
            and isinstance(self.typeof(value.name), types.Number | types.Boolean)
        )
        if not sets_one_entry:
            return super().lower_setitem(array, index, value, signature)
        self.builder.store(self._cast_var(value, array_type.dtype), self._address(array, index))

    def delvar(self, name: str) -> None:
        """Without reference counts there is nothing to release."""
        if self.context.enable_nrt:
            super().delvar(name)

    def _fields(self, array: Any, *names: str) -> list[Any]:
        model = self.context.data_model_manager[self.typeof(array.name)]
        value = self.loadvar(array.name)
        return [model.get(self.builder, value, name) for name in names]

    def _address(self, array: Any, index: Any) -> Any:
        """The address of an entry, or of a row's first entry."""
        builder = self.builder
        data, shape = self._fields(array, "data", "shape")
        offset, *column = self._positions(index, shape)
        if self.typeof(array.name).ndim == 2:
            offset = builder.mul(offset, builder.extract_value(shape, 1))
        if column:
            offset = builder.add(offset, *column)
        return builder.gep(data, [offset])

    def _positions(self, index: Any, shape: Any) -> list[Any]:
        """The index on each axis, counted from the start, and checked if bounds checks are on."""
        builder = self.builder
        index_type = self.typeof(index.name)
        given = self.loadvar(index.name)
        is_tuple = isinstance(index_type, types.BaseTuple)
        values = cgutils.unpack_tuple(builder, given) if is_tuple else [given]
        positions = []
        for axis, kind in enumerate(_index_types(index_type)):
            position = self.context.cast(builder, values[axis], kind, types.intp)
            length = builder.extract_value(shape, axis)
            if _may_be_negative(kind):
                is_negative = cgutils.is_neg_int(builder, position)
                position = builder.select(is_negative, builder.add(position, length), position)
            if self.context.enable_boundscheck:
                cgutils.do_boundscheck(self.context, builder, position, length, axis)
            positions.append(position)
        return positions

    def _row(self, matrix: Any, row_type: Any, data: Any) -> Any:
        builder = self.builder
        owner, itemsize, shape = self._fields(matrix, "meminfo", "itemsize", "shape")
        length = builder.extract_value(shape, 1)
        fields = {
            "meminfo": owner,
            "data": data,
            "itemsize": itemsize,
            "nitems": length,
            "shape": cgutils.pack_array(builder, [length]),
            "strides": cgutils.pack_array(builder, [itemsize]),
        }
        row = self.context.get_constant_null(row_type)
        for name, field in fields.items():
            row = self.context.data_model_manager[row_type].set(builder, row, field, name)
        self.incref(row_type, row)
        return row


@register_pass(mutates_CFG=True, analysis_only=False)
class DirectIndexing(NativeLowering):
    _name = "fastsolve_lowering"
    lowering_class = _Lower
