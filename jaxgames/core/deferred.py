"""A policy that is too large to keep as arrays unless somebody asks for them."""

import abc
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

Index = slice | Int[np.ndarray, "..."]

# How many rows to read at a time, when all are wanted.
BLOCK_ROWS = 2**18


class DeferredPolicy(Sequence[Float[Array, "I A"]]):
    """One game's policy, which builds a player's array when it is indexed or iterated.

    Saving it, measuring it and looking at its nodes build nothing. ``tuple(policy)`` is the
    ordinary policy, and so is what any of JAX's transformations makes of it.
    """

    def __init_subclass__(cls) -> None:
        def as_tuple(_: None, arrays: Any) -> Any:
            return tuple(arrays)

        jax.tree_util.register_pytree_node(cls, lambda own: (tuple(own), None), as_tuple)

    @property
    @abc.abstractmethod
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """That of each player's array."""

    @abc.abstractmethod
    def rows(self, player: int, index: Index) -> Float[np.ndarray, "... A"]:
        """``self[player][index]``. It runs on the host."""

    def build(self, player: int) -> Float[Array, "I A"]:
        table = np.empty(self.shapes[player], self.rows(player, slice(1)).dtype)
        for start in range(0, len(table), BLOCK_ROWS):
            table[start : start + BLOCK_ROWS] = self.rows(player, slice(start, start + BLOCK_ROWS))
        return jnp.asarray(table)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, index: Any) -> Any:
        players, built = range(len(self))[index], vars(self).setdefault("_built", {})
        if isinstance(players, range):
            return tuple(self[player] for player in players)
        if players not in built:
            # What is kept must not belong to a trace that the caller happens to be in.
            with jax.core.eval_context():
                built[players] = self.build(players)
        return built[players]

    def __repr__(self) -> str:
        return f"<Policy: {' and '.join(str(list(shape)) for shape in self.shapes)}, not yet built>"


def rows_of(policy: Sequence[Any], player: int, index: Index) -> Float[np.ndarray, "... A"]:
    """Some rows of one game's policy, without building the rest. It runs on the host."""
    if isinstance(policy, DeferredPolicy):
        return policy.rows(player, index)
    return np.asarray(policy[player])[index]
