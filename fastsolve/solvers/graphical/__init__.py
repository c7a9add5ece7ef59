"""The graphical lasso: minimise −log det Θ + tr(SΘ) + Σ alphaᵢⱼ·|Θᵢⱼ| over positive definite Θ.

Its dual maximises log det W + p over the box |W − S| ≤ alpha, and at the optimum W is Θ's inverse.
A call goes through these files in turn:

- api.py and cross_validation.py are the public functions, and inputs.py checks their arguments.
- driver.py splits the problem into connected components, and shares them among threads.
- methods.py solves each one, by the attempts in attempts.py and, rarely, by refit.py.
- sweep.py is the step that both attempts repeat, and certificate.py is their stopping test.
"""
