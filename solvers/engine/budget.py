"""How long the loop runs, and how that time divides into blocks and records."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxgames.tracing import is_traced


class Blocks(NamedTuple):
    """How many blocks there are; and for a block, its steps and the record that it leads up to."""

    total: Any
    steps: Callable[[Int[Array, ""]], Int[Array, ""]]
    record: Callable[[Int[Array, ""]], Int[Array, ""]]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Budget:
    """How long to run. Only the records are static, so a new length needs no new compilation.

    The loop counts blocks from ``first``. Block -1 is empty, so that a game which should have
    stopped already takes no step, and a run in several calls ends where one call would.

    Attributes:
        iterations: How many to run at most.
        block: How many lie between two checks. Each block has a record, while there are any.
        records: The length of the trace.
        first: 0 or -1.
        record_at: If given, the iteration of each record. Blocks then count from the latest one.
    """

    iterations: Any
    block: Any
    records: int = dataclasses.field(metadata={"static": True})
    first: Any = 0
    record_at: tuple[int, ...] = dataclasses.field(default=(), metadata={"static": True})

    def blocks(self) -> Blocks:
        """Their total is concrete if the budget is, as reverse mode requires."""
        xp: Any = jnp if is_traced(self) else np
        if not self.record_at:
            return Blocks(
                xp.maximum(-(-self.iterations // self.block), 1),
                lambda block: jnp.minimum(self.block, self.iterations - block * self.block),
                lambda block: jnp.clip(block, 0, self.records - 1),
            )
        edges = xp.minimum(np.array([0, *self.record_at], np.int32), self.iterations)
        gaps = xp.diff(edges)
        # A record of the starting point takes a block too.
        counts = xp.maximum(-(-gaps // self.block), np.arange(self.records) == 0)
        ends = xp.cumsum(counts)

        def record(block: Int[Array, ""]) -> Int[Array, ""]:
            return jnp.minimum(jnp.searchsorted(ends, block, "right"), self.records - 1)

        def steps(block: Int[Array, ""]) -> Int[Array, ""]:
            gap, start = jnp.stack([gaps, ends - counts])[:, record(block)]
            return jnp.minimum(self.block, gap - (block - start) * self.block)

        return Blocks(ends[-1], steps, record)
