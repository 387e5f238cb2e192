"""Solves and measures a ``postflop`` spot by a kernel that takes the betting tree as data.

``steps`` turns a street's betting into instructions, and ``plan`` joins those and the boards into
one table. ``calls`` adds the game's numbers and its ``rules``, and hands them to a machine. For
``cpu``, ``threads.cc`` shares out the boards, ``sweep.cc`` follows the instructions, and
``terminals.h`` values folds and showdowns; ``build`` compiles those when the package is installed.
For ``gpu``, ``gpu_rank.cu`` puts the hands in order of strength, ``gpu_sweep.cu`` follows the
instructions of ``gpu_steps``, and ``jaxgames.cuda`` compiles those when they are first needed.
"""
