"""Other solvers, each called in the fastest way known here. None of this imports fastsolve."""
