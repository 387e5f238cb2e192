"""Runs kernels of our own on an NVIDIA card, with no compiler of the user's.

The ``driver`` compiles one and launches it from a traced function. ``trials`` tries each kind of
kernel on a card before its first use.
"""
