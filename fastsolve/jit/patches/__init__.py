"""Changes to Numba's private compiler, which shorten compilation and never change a result.

Nothing here is imported unless the installed Numba is one of `kernel.PATCHED_VERSIONS`.
"""
