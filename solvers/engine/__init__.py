"""Runs every solver. A solve goes down these files in order, and none calls back up.

1. ``batch``: the arguments become problems along one flat axis.
2. ``dispatch``: a ``vmap`` joins that axis, and a derivative turns off to ``derivatives``.
3. ``paths``: the choice of a device, a backend and the width of a tile.
4. ``threads``: a batch in the host's memory is cut into chunks, which the cores share.
5. ``tiles``: in one program, each device gets a share, and solves it a tile at a time.
6. ``backends``: XLA solves a tile, or a kernel does: ``postflop``, ``on_chip`` or ``resident``.
7. ``loop``: blocks of the solver's steps, and the result.
"""
