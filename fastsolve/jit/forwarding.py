"""Let compiled code call an object that picks a kernel by the types of the arguments."""

from collections.abc import Sequence
from typing import Any

import numba
from numba import types
from numba.extending import models, register_model, typeof_impl


class Forwarder:
    """The base of such objects. The choice is made when the caller is compiled."""

    __name__: str

    def target(self, argument_types: Sequence[Any]) -> Any:
        """The kernel to call, or another forwarder."""
        raise NotImplementedError

    def __reduce__(self) -> str:
        """Pickle by name, as a function is."""
        return self.__name__

    def __repr__(self) -> str:
        return f"<kernel {self.__module__}.{self.__name__}>"


class ForwarderType(types.Dummy, types.Callable):
    def __init__(self, forwarder: Forwarder) -> None:
        self.forwarder = forwarder
        super().__init__(repr(forwarder))

    @property
    def key(self) -> Forwarder:
        return self.forwarder

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        # Numba would otherwise compile another copy for each constant that is passed.
        args = tuple(map(types.unliteral, args))
        keywords = {name: types.unliteral(kind) for name, kind in keywords.items()}
        target = self.forwarder.target((*args, *keywords.values()))
        return numba.typeof(target).get_call_type(context, args, keywords)

    def get_impl_key(self, signature: Any) -> Any:
        return numba.typeof(self.forwarder.target(signature.args)).get_impl_key(signature)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True


register_model(ForwarderType)(models.OpaqueModel)
typeof_impl.register(Forwarder, lambda forwarder, _: ForwarderType(forwarder))
