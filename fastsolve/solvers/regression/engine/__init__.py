"""The compiled path driver, and its solver of penalised least squares."""
