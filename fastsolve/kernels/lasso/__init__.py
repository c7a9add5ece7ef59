"""The penalised least-squares engine. `path.solve_path` is its front door."""
