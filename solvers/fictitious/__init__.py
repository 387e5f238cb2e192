"""Fictitious play: each player responds to the others' average play."""
