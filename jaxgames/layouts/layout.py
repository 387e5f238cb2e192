"""What the sweeps ask of a layout, and the pieces that all layouts share."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxgames.layouts import gathers
from jaxgames.layouts.gathers import stored, stored_on_cpu, with_lanes

Vector = Float[Array, "_ *L"]
"""One number for each sequence of a player, in a private order."""
Columns = Float[Array, "actions infosets *L"]
PerInfoset = Float[Array, "infosets *L"]
Legal = Bool[np.ndarray | Array, "actions infosets ..."]
# ``fold(legal, q, *others)`` gives the value of each infoset from those of its actions.
Fold = Callable[..., PerInfoset]
# ``report(q, v)`` gives what an up sweep returns for the actions. Where v is zero, that is q.
Report = Callable[[Columns, PerInfoset], Columns]

# Row by row, a sum over actions is repeated for each action, so a taller block is stored instead.
MAX_JOINED_ROWS = 4
# XLA fuses no concatenation of more arrays than this.
MAX_JOINED_PARTS = 8
# It shares a longer one among cores, with code that is slower than writing the parts one by one.
MIN_WRITTEN_IN_PARTS = 2**18


class Layout(Protocol):
    """The order of one player's sequences in a vector, and the sweeps that depend on it.

    A position in a vector is a slot. Every method passes trailing lane axes through.
    """

    @property
    def size(self) -> int:
        """The number of slots, padding included."""

    @property
    def root(self) -> int:
        """The slot of the empty sequence."""

    @property
    def slot(self) -> Int[np.ndarray, " sequences"]:
        """The slot of each public sequence."""

    @property
    def sequence(self) -> Int[np.ndarray, " S"]:
        """The public sequence in each slot, and -1 in padding."""

    def uniform(self, dtype: np.dtype) -> Vector:
        """The uniform policy."""

    def per_infoset(self, function: Callable[..., Array], *vectors: Vector) -> Vector:
        """``function(legal, *columns)`` on every infoset, broadcast to the shape of the columns."""

    def down(self, policy: Vector) -> Vector:
        """The product of the policy along the path to each sequence."""

    def up(self, fold: Fold, report: Report, values: Vector, *others: Vector) -> Vector:
        """Adds to each sequence's value those of the infosets that follow it."""

    def to_sequences(self, vector: Vector) -> Float[Array, "sequences *L"]: ...
    def from_sequences(self, values: Float[Array, "sequences *L"]) -> Vector: ...
    def to_dense(self, vector: Vector) -> Float[Array, "I A *L"]: ...
    def from_dense(self, dense: Float[Array, "I A *L"], empty: float) -> Vector: ...


def masked(legal: Legal, columns: Columns, fill: float) -> Columns:
    if isinstance(legal, np.ndarray) and legal.all():
        return columns
    return jnp.where(with_lanes(legal, columns.ndim), columns, fill)


def join(blocks: Iterable[Columns]) -> Vector:
    """Lays blocks end to end."""
    blocks = list(blocks)
    if gathers.platform() == "cpu":
        size = sum(block.shape[0] * block.shape[1] for block in blocks)
        if size >= MIN_WRITTEN_IN_PARTS:
            return stored(_written_in_turn(_rows(blocks)))
        if len(rows := _rows(blocks)) <= MAX_JOINED_PARTS:
            return stored(lax.concatenate(rows, 0))
    return stored(lax.concatenate(list(map(_flat, blocks)), 0))


def _flat(block: Columns) -> Vector:
    """Fused with the reshape, a CPU's loop would not be vectorised."""
    return stored_on_cpu(block).reshape(-1, *block.shape[2:])


def _rows(blocks: Iterable[Columns]) -> list[Vector]:
    return [row for own in blocks for row in (own if len(own) <= MAX_JOINED_ROWS else [_flat(own)])]


def _written_in_turn(parts: Sequence[Vector]) -> Vector:
    *starts, size = itertools.accumulate(map(len, parts), initial=0)
    vector = stored(jnp.zeros_like(parts[0], shape=(size, *parts[0].shape[1:])))
    for start, part in zip(starts, parts, strict=True):
        vector = lax.dynamic_update_slice_in_dim(vector, part, start, 0)
    return vector
