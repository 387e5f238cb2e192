"""Runs a solver's whole loop in one CUDA kernel, which is generated from the traced loop.

``backend`` is the way in, and tries a card first. ``whole_loop`` traces the engine's loop, and
launches it. In between, ``reading`` turns it into a ``graph`` of single numbers, ``placement``
shares them out among a team of threads, ``operands`` finds each one's way from memory, ``schedule``
puts in the barriers, ``registers`` says what stays where between them, ``source`` fills in
``kernel.cu``, and ``launching`` hands that to ``jaxgames.cuda``.
"""
