"""Regularized dynamics, and the quantal response equilibria that they approach."""
