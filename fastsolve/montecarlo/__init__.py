"""Simulators, and the estimates that they return."""
