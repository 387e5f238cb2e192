"""Solvers that learn from play."""
