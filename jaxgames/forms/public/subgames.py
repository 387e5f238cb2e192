"""The numbers of a public game's subgame. K counts a player's moves on the way to it."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.core.policy_checks import Policy
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.tracing import nan_unless


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Path:
    """The way to a node on a board. Other boards compile nothing new.

    Attributes:
        rows: Per player, the infoset of each hand at each move; -1 if it cannot be there.
        actions: Per player, the action of each move.
    """

    node: int = dataclasses.field(metadata={"static": True})
    board: Int[np.ndarray | Array, ""]
    rows: tuple[Int[np.ndarray | Array, "K H"], ...]
    actions: tuple[Int[np.ndarray | Array, " K"], ...]


@dataclasses.dataclass(frozen=True)
class PublicSubgame(abc.ABC):
    """A ``SubgameMaker``. A subclass is a pytree, and defines ``build``."""

    structure: PublicStructure = dataclasses.field(metadata={"static": True})
    path: Path

    @abc.abstractmethod
    def build(self, game: Any, reaches: Sequence[Float[Array, " _"]]) -> Any:
        """The subgame, given the probability with which each player takes each hand there."""

    def __call__(self, game: Any, policy: Policy) -> tuple[Any, Float[Array, ""]]:
        path = self.path
        first, second = map(_own_reach, policy, path.rows, path.actions)
        node = np.array([path.node])
        (facing,) = game.build_operator().pay(0, node, path.board, second[None], paying=False)
        reach = (first * facing).sum()
        return self.build(game, nan_unless(reach > 0, (first, second))), reach


def _own_reach(
    table: Float[Array, "I A"],
    rows: Int[np.ndarray | Array, "K H"],
    actions: Int[np.ndarray | Array, " K"],
) -> Float[Array, " H"]:
    if not len(rows):
        return jnp.ones(rows.shape[1], table.dtype)
    return jnp.where(rows < 0, 0, jnp.maximum(table[rows, actions[:, None]], 0)).prod(axis=0)
