"""All that knows Numba's insides: the kernel decorator, its cache, and the vector type.

Kernels import from `kernel`, `lanes`, `packed` and `stop`. Behind the decorator are two compilers:
Numba's own (`stock`), and one that is patched to finish sooner (`patches`).
"""
