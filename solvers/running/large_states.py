"""The vectors of a large spot on their way to a checkpoint and back, a few boards at a time.

Each is a ``.npy`` file in the public order of sequences. Orbax would hold two more copies of it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from numpy.lib import format as npy

from jaxgames import GameError
from jaxgames.layouts.streets import Order, slots_on_board

SUFFIX = ".npy"
_STRETCH = 2**21
_with_part = jax.jit(lax.dynamic_update_slice, donate_argnums=0)


class LargeVector(NamedTuple):
    """One player's vector, and the order of that player's layout."""

    order: Order
    vector: Float[Array, " S"]

    def write(self, file: BinaryIO) -> None:
        npy.write_array_header_1_0(file, self._header)
        for start, size, slots in _stretches(self.order):
            file.write(np.asarray(lax.dynamic_slice(self.vector, [start], [size]))[slots].tobytes())

    def overwritten(self, path: Path) -> Float[Array, " S"]:
        """The vector that a file holds, in the memory of this one, which is used up."""
        vector, dtype = self.vector, self.vector.dtype
        with path.open("rb") as file:
            npy.read_magic(file)
            shape, _, stored = npy.read_array_header_1_0(file)
            if (shape, stored.itemsize) != (self._header["shape"], dtype.itemsize):
                raise GameError(f"its {path.stem} is not of type {dtype}{[*self._header['shape']]}")
            for start, size, slots in _stretches(self.order):
                part = np.zeros(size, dtype)
                part[slots] = np.frombuffer(file.read(len(slots) * dtype.itemsize), dtype)
                vector = jax.block_until_ready(_with_part(vector, part, [start]))
        return vector

    @property
    def _header(self) -> dict[str, Any]:
        descr = npy.dtype_to_descr(self.vector.dtype)
        return {"descr": descr, "fortran_order": False, "shape": (self.order.num_sequences,)}


def _stretches(order: Order) -> Iterator[tuple[int, int, Int[np.ndarray, " _"]]]:
    """The start and size of each stretch of a vector, and where its sequences lie within it."""
    tail = order.streets[-1]
    yield 0, tail.place.start, np.append(0, order.head[order.head >= 0])
    slots, size = slots_on_board(tail), tail.rows.size * tail.hands
    count = max(1, _STRETCH // size)
    listed = size * np.arange(count)[:, None] + slots[slots >= 0]
    for first in range(0, tail.count, count):
        own = listed[: tail.count - first]
        yield tail.place.start + first * size, len(own) * size, own.ravel()
