"""Penalised regression: the LASSO and its relatives, for each family of losses."""
