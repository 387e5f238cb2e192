"""Solving a part of a game again."""
