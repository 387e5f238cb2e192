"""The seam between the loop and the hardware. ``paths.BACKENDS`` lists what lies behind it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from solvers.engine.batch import Batch
from solvers.engine.budget import Budget
from solvers.protocol.result import Result


class Backend(NamedTuple):
    """One way to solve a tile: one problem, or ``tile.size`` of them if ``tile.is_batched``.

    The engine cuts a batch into tiles, spreads them over cores and devices, and takes derivatives.

    Attributes:
        name: What ``explain`` reports as the path.
        declines: ``declines(tile, device)`` says why it cannot take the tile, or gives None. It
            sees only the shapes of the leaves, and its answer is cached.
        run: ``run(tile, budget)`` is traced, and gives what ``xla.run`` would, to rounding.
        platform: The only platform on which it is asked, if any.
        extra_bytes: ``extra_bytes(tile, device)`` is the memory that each game needs beyond XLA's.
            The tile then narrows to fit, so such a backend must take any width.
    """

    name: str
    declines: Callable[[Batch, Any], str | None]
    run: Callable[[Batch, Budget], Result]
    platform: str | None = None
    extra_bytes: Callable[[Batch, Any], int] | None = None
