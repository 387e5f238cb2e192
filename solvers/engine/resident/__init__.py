"""Runs a solver's whole loop in one CUDA kernel, which is generated from the traced loop.

The stages, in order: ``reading`` turns the loop into a ``graph`` of single numbers (with ``moves``
and ``arithmetic``), ``placement`` shares them out among one of the ``teams`` of threads,
``operands`` finds each one's way from the ``storage``, ``schedule`` puts in the barriers,
``registers`` says what stays where between them, ``source`` fills in ``kernel.cu``, and ``launch``
has the ``driver`` run it. ``loop`` traces and launches the engine's loop, ``trial`` tries a card
first, and ``backend`` is the way in. docs/resident.md explains the design.
"""
