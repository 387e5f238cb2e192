"""Applies a function to each board of a street, a few boards at a time and in place.

A flop is gigabytes, and one board of it fits a core's cache. So a sweep does all its work on a few
boards before it turns to the next, and no array of the size of the game is made on the way.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from jaxgames.layouts import gathers

# How many entries of one array to work on at once: what suits a cache, or a GPU's memory.
CPU_ENTRIES, ACCELERATOR_ENTRIES = 2**14, 2**26

# Within ``with boards_over(mesh)``, the devices of that mesh share the boards of the last street.
boards_over = jax.make_user_context()


class Place(NamedTuple):
    """Board ``b`` is the ``shape`` that lies at ``start + b * prod(shape)`` on the first axis."""

    start: int
    shape: tuple[int, ...]


def over_boards(
    function: Callable[..., tuple[Sequence[Array | None], Any]],
    count: int,
    placed: Sequence[tuple[Place, Array]],
    work: int = 0,
) -> tuple[list[Array], Any]:
    """The arrays after each board's turn, and whatever else the turns give, stacked.

    Args:
        function: ``function(board, *parts)`` returns a new part or None for each array, and a
            pytree of other results.
        count: How many boards there are.
        placed: The arrays, each with the place of the boards in it.
        work: The entries of the function's largest array, if that is larger than the parts.
    """
    places, arrays = zip(*placed, strict=True)
    sizes = [math.prod(place.shape) for place in places]
    if boards_over.value and count > 1 and _is_aligned(placed, sizes):
        return _on_every_device(function, count, placed, places[0].start // sizes[0])
    work = max(work, *(n * math.prod(x.shape[1:]) for n, x in zip(sizes, arrays, strict=True)))
    room = CPU_ENTRIES if gathers.platform() == "cpu" else ACCELERATOR_ENTRIES
    turns = 1 if boards_over.value else min(count, math.ceil(count * work / room))
    width = math.ceil(count / turns)

    def turn(arrays: Sequence[Array], done: Any) -> tuple[list[Array], Any]:
        # The last turn may go back over a few boards, which then keep what they have.
        first = jnp.minimum(done, count - width) if count % width else done
        starts = [place.start + first * n for place, n in zip(places, sizes, strict=True)]
        parts = [
            lax.dynamic_slice_in_dim(x, start, width * n).reshape(width, *place.shape, *x.shape[1:])
            for x, place, start, n in zip(arrays, places, starts, sizes, strict=True)
        ]
        boards = first + jnp.arange(width, dtype=jnp.int32)
        if width > 1:
            news, results = jax.vmap(function)(boards, *parts)
        else:
            alone = function(boards[0], *(part[0] for part in parts))
            news, results = jax.tree.map(lambda x: gathers.stored_on_cpu(x)[None], alone)
        written = list(arrays)
        for k, new in enumerate(news):
            if new is not None:
                if count % width:
                    new = jnp.where(gathers.with_lanes(boards >= done, new.ndim), new, parts[k])
                flat = gathers.stored_on_cpu(new.astype(arrays[k].dtype)).reshape(
                    -1, *arrays[k].shape[1:]
                )
                written[k] = lax.dynamic_update_slice_in_dim(arrays[k], flat, starts[k], 0)
        return written, results

    if width == count:
        return turn(arrays, 0)
    # A derivative works each turn out again, since keeping all of them would undo the saving.
    step = jax.checkpoint(turn, prevent_cse=False)
    written, results = lax.scan(step, list(arrays), jnp.arange(0, count, width, dtype=jnp.int32))

    def stacked(x: Array) -> Array:
        whole, again = lax.collapse(x, 0, 2), -count % width
        return jnp.concatenate([whole[:-width], x[-1, again:]]) if again else whole

    return written, jax.tree.map(stacked, results)


def _is_aligned(placed: Sequence[tuple[Place, Array]], sizes: Sequence[int]) -> bool:
    """Whether each array is whole boards, with the real ones at the same positions in all."""
    pairs = zip(placed, sizes, strict=True)
    found = {(*divmod(place.start, n), *divmod(len(x), n)) for (place, x), n in pairs}
    return len(found) == 1 and found.pop()[1::2] == (0, 0)


def _on_every_device(
    function: Callable, count: int, placed: Sequence[tuple[Place, Array]], first: int
) -> tuple[list[Array], Any]:
    """One turn for all of each array, so that every device keeps to the boards that it holds."""
    mesh = boards_over.value
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    share = functools.partial(lax.with_sharding_constraint, shardings=sharding)
    parts = [share(x.reshape(-1, *place.shape, *x.shape[1:])) for place, x in placed]
    positions = share(jnp.arange(len(parts[0]), dtype=jnp.int32) - first)
    boards = jnp.clip(positions, 0, count - 1)
    news, results = jax.vmap(function)(boards, *parts)
    written = [x for _, x in placed]
    for k, new in enumerate(news):
        if new is not None:
            real = gathers.with_lanes(boards == positions, new.ndim)
            kept = jnp.where(real, new.astype(parts[k].dtype), parts[k])
            written[k] = share(kept.reshape(written[k].shape))
    return written, jax.tree.map(lambda x: x[first : first + count], results)
