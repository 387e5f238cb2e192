"""Dominated actions and policies, found and proved on the host."""
