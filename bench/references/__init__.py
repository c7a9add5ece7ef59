"""Plain NumPy and SciPy versions of what fastsolve computes. They share no code with it."""
