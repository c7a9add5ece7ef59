"""The commonest kinds of indexing, with Numba's meaning but less code to compile."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


def _is_plain(index: Any) -> bool:
    return isinstance(index, types.Integer) and getattr(index, "literal_value", 0) >= 0


class _Lower(Lower):
    def _address(self, array: Any, index: Any) -> Any:
        """Of an entry or a row of a contiguous array of numbers; None for any other indexing."""
        kind, index_kind, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        kinds = list(index_kind) if isinstance(index_kind, types.BaseTuple) else [index_kind]
        usual = (
            isinstance(kind, types.Array)
            and kind.layout == "C"
            and isinstance(kind.dtype, types.Number)
        )
        if not (usual and kind.ndim <= 2 and all(map(_is_plain, kinds))):
            return None
        value, model, given = (
            self.loadvar(array.name),
            self.context.data_model_manager[kind],
            self.loadvar(index.name),
        )
        indices = (
            cgutils.unpack_tuple(builder, given)
            if isinstance(index_kind, types.BaseTuple)
            else [given]
        )
        indices = [
            self.context.cast(builder, *pair, types.intp)
            for pair in zip(indices, kinds, strict=True)
        ]
        shape = model.get(builder, value, "shape")
        for axis, one in enumerate(kinds):
            if one.signed and not isinstance(one, types.Literal):
                from_end = builder.add(indices[axis], builder.extract_value(shape, axis))
                is_negative = cgutils.is_neg_int(builder, indices[axis])
                indices[axis] = builder.select(is_negative, from_end, indices[axis])
        for axis, one in enumerate(indices if self.context.enable_boundscheck else []):
            cgutils.do_boundscheck(
                self.context,
                builder,
                one,
                builder.extract_value(model.get(builder, value, "shape"), axis),
                axis,
            )
        offset = indices[0]
        if kind.ndim == 2:
            offset = builder.mul(
                offset, builder.extract_value(model.get(builder, value, "shape"), 1)
            )
            offset = builder.add(offset, indices[1]) if len(indices) == 2 else offset
        return builder.gep(model.get(builder, value, "data"), [offset])

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt:  # otherwise there is nothing to release
            super().delvar(name)

    def _row(self, array: Any, kind: Any, data: Any) -> Any:
        builder, models = self.builder, self.context.data_model_manager
        whole, value, row = (
            models[self.typeof(array.name)],
            self.loadvar(array.name),
            self.context.get_constant_null(kind),
        )
        fields = {name: whole.get(builder, value, name) for name in ("meminfo", "itemsize")}
        fields["data"], fields["nitems"] = (
            data,
            builder.extract_value(whole.get(builder, value, "shape"), 1),
        )
        fields["shape"], fields["strides"] = (
            cgutils.pack_array(builder, [fields[name]]) for name in ("nitems", "itemsize")
        )
        for name, field in fields.items():
            row = models[kind].set(builder, row, field, name)
        self.incref(kind, row)
        return row

    def lower_getitem(
        self, result: Any, expression: Any, value: Any, index: Any, signature: Any
    ) -> Any:
        if (address := self._address(value, index)) is None:
            return super().lower_getitem(result, expression, value, index, signature)
        kind = signature.return_type
        found = (
            self._row(value, kind, address)
            if isinstance(kind, types.Array)
            else self.builder.load(address)
        )
        return self.context.cast(self.builder, found, kind, result)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        array, given = self.typeof(target.name), self.typeof(index.name)
        entry = isinstance(array, types.Array) and array.ndim == (
            len(given) if isinstance(given, types.BaseTuple) else 1
        )
        if not entry or (address := self._address(target, index)) is None:
            return super().lower_setitem(target, index, value, signature)
        self.builder.store(
            self.context.cast(
                self.builder, self.loadvar(value.name), self.typeof(value.name), array.dtype
            ),
            address,
        )


@register_pass(mutates_CFG=True, analysis_only=False)
class PlainLowering(NativeLowering):
    _name = "fastsolve_lowering"
    lowering_class = _Lower
