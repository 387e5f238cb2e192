"""Storing: circular and reservoir memories, an iteration's own steps, and running sums.

An item is any pytree of arrays. A batch comes with a mask, since episodes are padded; the mask's
axes are the batch's leading axes, and items arrive in its row-major order.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxgames.layouts.gathers import stored

# A reservoir counts items exactly up to here. Each further unit of its count stands for a factor
# of exp(COARSE / MAX_SEEN), so the rest of an int32 is room for 10²³ items.
MAX_SEEN, COARSE = 2**31 - 2**24, 2**12
# Up to this iteration a term keeps at least eight of its bits in a float32 sum.
PLAIN_ITERATIONS = 2**16
# The fractional part of the golden ratio, in 32 bits. Its multiples spread evenly.
GOLDEN = 0x9E3779B9


@dataclasses.dataclass(frozen=True)
class Memory:
    """Slots, of which the first ``size`` are filled."""

    items: Any
    size: Int[Array, ""]

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.items)[0])

    def watched(self) -> tuple[()]:
        """What must stay finite: nothing, since it is large, and a fault shows in the losses."""
        return ()

    def sample(self, key: PRNGKeyArray, count: int) -> Any:
        """``count`` items, drawn uniformly with replacement. An empty memory gives zeros."""
        slots = stored(_below(key, jnp.full(count, self.size)))
        return jax.tree.map(lambda column: jnp.take(column, slots, 0, mode="clip"), self.items)

    def _written(self, slots: Int[Array, " B"], batch: Any, keep: Bool[Array, " B"]) -> Any:
        slots = jnp.where(keep, slots, self.capacity)

        def write(column: Array, new: Array) -> Array:
            rows = new.reshape(len(slots), *column.shape[1:]).astype(column.dtype)
            return column.at[slots].set(rows, mode="drop")

        return jax.tree.map(write, self.items, batch)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class CircularMemory(Memory):
    """Holds the latest items. The next one goes to slot ``cursor``."""

    cursor: Int[Array, ""]

    @classmethod
    def empty(cls, item: Any, capacity: int) -> Self:
        """Room for ``capacity`` items with the shapes and types of ``item``."""
        return cls(_slots(item, capacity), jnp.int32(0), jnp.int32(0))

    def cleared(self) -> Self:
        """The same slots, with none filled."""
        return dataclasses.replace(self, size=jnp.int32(0), cursor=jnp.int32(0))

    def add(self, batch: Any, mask: Bool[Array, "*B"]) -> Self:
        """The memory after the items of ``batch`` where ``mask`` is true."""
        mask = mask.ravel()
        rank, count = _rank(mask)
        survives = mask & (rank >= count - self.capacity)
        return dataclasses.replace(
            self,
            items=self._written((self.cursor + rank) % self.capacity, batch, survives),
            size=jnp.minimum(self.size + count, self.capacity),
            cursor=(self.cursor + count) % self.capacity,
        )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ReservoirMemory(Memory):
    """Holds a uniform sample of all the items so far (Vitter's algorithm R).

    Attributes:
        seen: How many items have arrived; past ``MAX_SEEN`` on a logarithmic scale (Morris 1978).
        claims: Scratch space, in which the items of a batch compete for a slot.
    """

    seen: Int[Array, ""]
    claims: Int[Array, " capacity"]

    @classmethod
    def empty(cls, item: Any, capacity: int) -> Self:
        """Room for ``capacity`` items with the shapes and types of ``item``."""
        claims = jnp.zeros(capacity, jnp.int32)
        return cls(_slots(item, capacity), jnp.int32(0), jnp.int32(0), claims)

    def add(
        self, batch: Any, mask: Bool[Array, "*B"], key: PRNGKeyArray, recency: ArrayLike = 0
    ) -> Self:
        """The memory after the items of ``batch`` where ``mask`` is true.

        With ``recency`` γ, items are admitted 1 + γ times as often, so that in the long run the
        n-th is held with a probability proportional to n^γ.
        """
        # The n-th item past MAX_SEEN is thinned by MAX_SEEN / n, and then treated like that one.
        excess = jnp.maximum(self.seen - MAX_SEEN, 0)
        chance, rounding = jax.random.uniform(jax.random.fold_in(key, 0), (2,), jnp.float32)
        mask = mask.ravel() & (chance < jnp.exp(-excess * (COARSE / MAX_SEEN)))
        rank, count = _rank(mask)
        before = jnp.minimum(self.seen, MAX_SEEN - count)
        coarse = self.seen + (count / COARSE + rounding).astype(jnp.int32)
        arrival = before + rank
        discount = (arrival * (recency / (1 + recency))).astype(jnp.int32)
        rivals = jnp.maximum(arrival + 1 - discount, self.capacity)
        slots = jnp.where(arrival < self.capacity, arrival, _below(key, rivals))
        slots = jnp.where(mask, jnp.minimum(slots, self.capacity), self.capacity)
        # One at a time, the last item to hit a slot would keep it. A scatter promises no order.
        claims = self.claims.at[slots].set(0, mode="drop").at[slots].max(rank, mode="drop")
        wins = jnp.take(claims, slots, mode="clip") == rank
        return dataclasses.replace(
            self,
            items=self._written(slots, batch, wins),
            size=jnp.minimum(self.size + count, self.capacity),
            seen=jnp.where(self.seen < MAX_SEEN, before + count, coarse),
            claims=claims,
        )


def live_batches(steps: Any, live: Bool[Array, "T B"], size: int) -> Callable[[PRNGKeyArray], Any]:
    """Draws ``size`` of the steps that took place, with replacement."""
    places = jnp.arange(live.size, dtype=jnp.int32)
    memory = CircularMemory.empty(places[0], live.size).add(places, live)
    columns = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), steps)

    def draw(key: PRNGKeyArray) -> Any:
        chosen = memory.sample(key, size)
        return jax.tree.map(lambda column: jnp.take(column, chosen, 0, mode="clip"), columns)

    return draw


def added(total: Float[Array, "*S"], term: Float[Array, "*S"], t: Int[Array, ""]) -> Array:
    """``total + term`` in iteration ``t``.

    Rounding to the nearest float would lose every term below half of the sum's last digit. So late
    in a run each is shifted by up to half a digit either way, which makes it count on average.
    """
    shift = (t.astype(jnp.uint32) * jnp.uint32(GOLDEN)).astype(jnp.int32) / 2.0**32
    return total + (term + jnp.where(t > PLAIN_ITERATIONS, shift, 0) * jnp.spacing(total))


def _slots(item: Any, capacity: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), item)


def _rank(mask: Bool[Array, " B"]) -> tuple[Int[Array, " B"], Int[Array, ""]]:
    """Each kept item's position among the kept ones, and their number."""
    running = jnp.cumsum(mask, dtype=jnp.int32)
    return running - 1, running[-1]


def _below(key: PRNGKeyArray, limits: Int[Array, " B"]) -> Int[Array, " B"]:
    """Integers in ``[0, limit)``, each with its probability to within 2⁻³²; 0 for a limit of 0.

    This is the high word of ``bits * limit`` (Lemire 2019), which unlike ``randint`` needs no
    division. It is put together from halves, since 64-bit integers may be switched off.
    """
    bits, limits = jax.random.bits(key, limits.shape, jnp.uint32), limits.astype(jnp.uint32)
    (a, b), (c, d) = ((word >> 16, word & 0xFFFF) for word in (bits, limits))
    middle = a * d + (b * d >> 16)
    return (a * c + (middle >> 16) + ((middle & 0xFFFF) + b * c >> 16)).astype(jnp.int32)
