"""The flag through which Python asks a running kernel to return."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def stop_requested(_: Any, flag: Any) -> Any:
    """Read ``flag[0]`` from memory, which a plain index in a loop need not do."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        value = builder.load_atomic(data, "monotonic", 1)
        return builder.icmp_unsigned("!=", value, value.type(0))

    return types.boolean(flag), emit
