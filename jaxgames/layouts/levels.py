"""The layout for a tree whose infosets come by depth, with one number of actions at each depth.

A vector is the empty sequence and then an ``[actions, infosets]`` block for each depth. That is the
public order with each block transposed, so only the links between depths need tables.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxgames.layouts.gathers import on_device, prepend, stored, stored_on_cpu, take, total
from jaxgames.layouts.layout import Fold, Report, Vector, join
from jaxgames.layouts.ragged import rank_within

# The infosets are passed as lanes of one column, so that no mask is as large as the game.
Block = Float[Array, "actions 1 infosets *L"]


class Level(NamedTuple):
    """Slots ``start + action * infosets + infoset``."""

    start: int
    actions: int
    infosets: int

    @property
    def stop(self) -> int:
        return self.start + self.actions * self.infosets

    @property
    def legal(self) -> np.ndarray:
        return np.ones((self.actions, 1), bool)

    def block(self, vector: Vector) -> Block:
        part = lax.slice_in_dim(vector, self.start, self.stop)
        return part.reshape(self.actions, 1, self.infosets, *vector.shape[1:])


def levels_of(shapes: Iterable[tuple[int, int]]) -> tuple[Level, ...]:
    """The empty sequence's level, and one for each pair of actions and infosets."""
    levels = [Level(0, 1, 1)]
    for actions, infosets in shapes:
        levels.append(Level(levels[-1].stop, actions, infosets))
    return tuple(levels)


class LevelLayout:
    """A ``Layout`` of levels.

    Args:
        levels: From ``levels_of``.
        parents: Gives the slot of the sequence that leads to each infoset of a level.
    """

    root = 0

    def __init__(
        self, levels: Sequence[Level], parents: Callable[[int], Int[np.ndarray, " infosets"]]
    ) -> None:
        self.levels, self.size, self._parents = levels, levels[-1].stop, parents

    @functools.cached_property
    def slot(self) -> Int[np.ndarray, " sequences"]:
        return self._transposed(lambda level: (level.actions, level.infosets))

    @functools.cached_property
    def sequence(self) -> Int[np.ndarray, " S"]:
        return self._transposed(lambda level: (level.infosets, level.actions))

    def uniform(self, dtype: np.dtype) -> Vector:
        return join(jnp.full(level[1:], 1 / level.actions, dtype) for level in self.levels)

    def per_infoset(self, function: Callable[..., Array], *vectors: Vector) -> Vector:
        results = []
        for level in self.levels:
            blocks = [level.block(vector) for vector in vectors]
            results.append(jnp.broadcast_to(function(level.legal, *blocks), blocks[0].shape))
        return _joined(results)

    def down(self, policy: Vector) -> Vector:
        blocks = [self.levels[0].block(policy)]
        for level, (parent, _) in zip(self.levels[1:], self._links, strict=True):
            reach = stored_on_cpu(take(blocks[-1].reshape(-1, *policy.shape[1:]), parent))
            blocks.append(stored(level.block(policy) * reach))
        return _joined(blocks)

    def up(self, fold: Fold, report: Report, values: Vector, *others: Vector) -> Vector:
        reports, below = [], None
        for depth, level in reversed(list(enumerate(self.levels))):
            q = level.block(values)
            if below is not None:
                later = total(take(prepend(0, below[0]), self._links[depth][1]))
                q = stored(q + later.reshape(q.shape))
            below = stored_on_cpu(fold(level.legal, q, *map(level.block, others)))
            reports.append(report(q, below))
        return _joined(reversed(reports))

    def to_sequences(self, vector: Vector) -> Float[Array, "sequences *L"]:
        return jnp.concatenate([rows.reshape(-1, *rows.shape[2:]) for rows in self._rows(vector)])

    def from_sequences(self, values: Float[Array, "sequences *L"]) -> Vector:
        lanes = values.shape[1:]
        return join(
            values[start : start + actions * infosets].reshape(-1, actions, *lanes).swapaxes(0, 1)
            for start, actions, infosets in self.levels
        )

    def to_dense(self, vector: Vector) -> Float[Array, "I A *L"]:
        root, *blocks = self._rows(vector)
        width, lanes = max(level.actions for level in self.levels), [(0, 0)] * (vector.ndim - 1)
        padded = [jnp.pad(rows, [(0, 0), (0, width - rows.shape[1]), *lanes]) for rows in blocks]
        return jnp.concatenate(padded or [root[:0]])

    def from_dense(self, dense: Float[Array, "I A *L"], empty: float) -> Vector:
        blocks, row = [jnp.full_like(dense, empty, shape=(1, 1, *dense.shape[2:]))], 0
        for _, actions, infosets in self.levels[1:]:
            blocks.append(dense[row : row + infosets, :actions].swapaxes(0, 1))
            row += infosets
        return join(blocks)

    @functools.cached_property
    def _links(self) -> list[tuple[Array, Array]]:
        """Per pair of levels, the lower's parents, and the upper's children counted from 1."""
        links = []
        for depth, (upper, lower) in enumerate(itertools.pairwise(self.levels), 1):
            parent = self._parents(depth) - upper.start
            rank = rank_within(parent)
            children = np.zeros((rank.max() + 1, upper.stop - upper.start), np.uint32)
            children[rank, parent] = np.arange(1, 1 + lower.infosets)
            links.append(on_device((parent, children)))
        return links

    def _rows(self, vector: Vector) -> list[Float[Array, "_ _ *L"]]:
        return [level.block(vector)[:, 0].swapaxes(0, 1) for level in self.levels]

    def _transposed(self, shape: Callable[[Level], tuple[int, int]]) -> Int[np.ndarray, " S"]:
        numbers = np.arange(self.size, dtype=np.int32)
        blocks = [numbers[own.start : own.stop].reshape(shape(own)).T for own in self.levels]
        return np.concatenate(blocks, axis=None)


def _joined(blocks: Iterable[Array]) -> Vector:
    return join(block[:, 0] for block in blocks)
