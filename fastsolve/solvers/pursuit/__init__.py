"""Basis pursuit, and least squares in an L1 ball.

`api.py` checks the input. On a real matrix, `solve.py` chooses among the LASSO path (`search.py`),
the simplex method and the method of multipliers, and `certificate.py` judges each point they find.
On an operator or complex data, basis pursuit is solved by `splitting.py`.
"""
