"""The compiled path driver, and its solver of penalised least squares.

Read `problem` for the objective, `path` and `rounds` for the driver, `restricted` for the solve at
one penalty, and `certificate` for the test that ends it. `costs` holds what tunes their choices.
"""
