"""Solves and measures a ``postflop`` spot by a kernel that takes the betting tree as data.

``steps`` turns a street's betting into instructions, and ``plan`` joins those and the boards into
one table. ``calls`` adds the game's numbers and its ``rules``, and hands them to a machine: ``cpu``
or ``gpu``. Both read them as ``plan.h`` says.
"""
