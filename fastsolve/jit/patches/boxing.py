"""Hand a kernel's result to Python without running any Python code.

Numba would unpickle each array's type, and call each NamedTuple's constructor. A Ctrl-C that came
during the kernel would be raised inside those, where Numba does not expect an exception.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.pythonapi import PythonAPI


class DirectResults(PythonAPI):
    def __init__(self, context: Any, builder: Any) -> None:
        super().__init__(context, builder)
        self._tuple_classes: list[Any] = []  # their pickles, and their values once unpickled

    def serialize_object(self, value: Any) -> Any:
        pickled = super().serialize_object(value)
        if isinstance(value, type) and issubclass(value, tuple):
            self._tuple_classes.append(pickled)
        return pickled

    def unserialize(self, pickled: Any) -> Any:
        """Unpickle a constant on first use only."""
        if not isinstance(pickled, ir.GlobalVariable):
            return super().unserialize(pickled)
        slot = cgutils.add_global_variable(
            self.module, self.pyobj, self.module.get_unique_name("fastsolve.constant")
        )
        slot.linkage = "internal"
        slot.initializer = self.pyobj(None)
        is_first_use = cgutils.is_null(self.builder, self.builder.load(slot))
        with cgutils.if_unlikely(self.builder, is_first_use):
            self.builder.store(super().unserialize(pickled), slot)
        value = self.builder.load(slot)
        self.incref(value)
        if pickled in self._tuple_classes:
            self._tuple_classes.append(value)
        return value

    def call(self, callee: Any, items: Any = None, keywords: Any = None) -> Any:
        """Build a NamedTuple with `tuple.__new__`, which is written in C."""
        if callee not in self._tuple_classes:
            return super().call(callee, items, keywords)
        new = self.unserialize(self.serialize_object(tuple.__new__))
        result = self.call_function_objargs(new, (callee, items))
        self.decref(new)
        return result
