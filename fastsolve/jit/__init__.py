"""All that knows Numba's insides: the kernel decorator, its cache, and the vector type."""
