"""Per-sequence vectors: the way to and from the public view, and operations per infoset.

A vector holds one number per sequence of one player, in an order that is private and may change.
It also has padding, which every operation ignores as long as it is not NaN or infinite. Arithmetic
between a player's vectors, and with scalars, works entry by entry.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy, checked_policy
from jaxgames.layouts.gathers import largest, smallest, total, with_lanes
from jaxgames.layouts.layout import Columns, Legal, Vector, masked
from jaxgames.layouts.overruled import FreeLayout


@jax.tree_util.register_pytree_node_class
class Vectors(tuple[Vector, ...]):
    """One vector per player.

    A solver's state keeps its vectors in this tuple, which marks them as being in the private
    order: checkpoints and ``solve_many`` convert them.
    """

    __slots__ = ()

    def updated(self, player: int, vector: Vector) -> Self:
        """A copy with another vector for ``player``."""
        return type(self)((*self[:player], vector, *self[player + 1 :]))

    def tree_flatten(self) -> tuple[tuple[Any, ...], None]:
        return tuple(self), None

    @classmethod
    def tree_unflatten(cls, _: None, children: Iterable[Any]) -> Self:
        return cls(children)


def is_vectors(node: Any) -> bool:
    """An ``is_leaf`` for ``jax.tree.map`` that finds the vectors in a solver's state."""
    return isinstance(node, Vectors)


def to_sequences(game: Game, player: int, vector: Vector) -> Float[Array, "sequences *L"]:
    """The public order: the empty sequence, then each infoset's legal actions."""
    return game.treeplex(player).layout.to_sequences(vector)


def from_sequences(game: Game, player: int, values: Float[Array, "sequences *L"]) -> Vector:
    """The inverse of ``to_sequences``."""
    return game.treeplex(player).layout.from_sequences(jnp.asarray(values))


def to_dense(game: Game, player: int, vector: Vector) -> Float[Array, "I A *L"]:
    """The public view, with zero on illegal actions. It leaves out the empty sequence."""
    return game.treeplex(player).layout.to_dense(vector)


def from_dense(
    game: Game, player: int, dense: Float[Array, "I A *L"], *, empty: float = 1.0
) -> Vector:
    """The inverse of ``to_dense``. The empty sequence gets ``empty``: 1 suits a policy or plan."""
    return game.treeplex(player).layout.from_dense(jnp.asarray(dense, game.dtype), empty)


def from_policy(game: Game, player: int, rows: Float[Array, "I A *L"]) -> Vector:
    """``from_dense`` for a policy. Where a lock leaves some actions free, it picks among those."""
    layout, vector = game.treeplex(player).layout, from_dense(game, player, rows)
    return layout.rescaled(vector) if isinstance(layout, FreeLayout) else vector


def zeros(game: Game, player: int) -> Vector:
    """A vector of zeros."""
    return jnp.zeros(game.treeplex(player).layout.size, game.dtype)


def uniform(game: Game, player: int) -> Vector:
    """The uniform policy."""
    return game.treeplex(player).layout.uniform(game.dtype)


def at_root(game: Game, player: int, vector: Vector) -> Float[Array, "*L"]:
    """The entry of the empty sequence. After an up sweep it is the value of the whole game."""
    return vector[game.treeplex(player).layout.root]


def per_infoset(
    game: Game, player: int, function: Callable[..., Array], *vectors: Vector
) -> Vector:
    """Applies a rule of your own to every infoset.

    ``function(legal, *blocks)`` gets arrays ``[actions, infosets, ...]`` and returns another,
    which is then zeroed where ``legal`` is false. It is called a few times, for different shapes.
    """

    def on_block(legal: Legal, *blocks: Columns) -> Columns:
        return masked(legal, function(with_lanes(legal, blocks[0].ndim), *blocks), 0)

    return game.treeplex(player).layout.per_infoset(on_block, *vectors)


def infoset_sum(game: Game, player: int, vector: Vector) -> Vector:
    """The sum over each infoset's actions, broadcast back to those actions."""
    layout = game.treeplex(player).layout
    return layout.per_infoset(lambda legal, x: total(masked(legal, x, 0)), vector)


def infoset_max(game: Game, player: int, vector: Vector) -> Vector:
    """The maximum over each infoset's actions, broadcast back to those actions."""
    layout = game.treeplex(player).layout
    return layout.per_infoset(lambda legal, x: largest(masked(legal, x, -np.inf)), vector)


def proportional(legal: Legal, block: Columns) -> Columns:
    # This keeps a NaN as ``maximum`` does, in fewer instructions.
    positive = masked(legal, jnp.where(block <= 0, 0, block), 0)
    mass = total(positive)
    even = with_lanes((legal / legal.sum(0)).astype(block.dtype), block.ndim)
    return jnp.where(mass == 0, even, positive / jnp.where(mass == 0, 1, mass))


def normalize(game: Game, player: int, weights: Vector) -> Vector:
    """The policy in proportion to the positive weights, and uniform where there are none."""
    return game.treeplex(player).layout.per_infoset(proportional, weights)


def greedy(
    game: Game, player: int, values: Vector, slack: Float[Array, "*#L"] | float = 0
) -> Vector:
    """The pure policy that takes the first action whose value is within ``slack`` of the best."""

    def on_block(legal: Legal, block: Columns) -> Columns:
        block = masked(legal, block, -np.inf)
        action = lax.broadcasted_iota(block.dtype, block.shape, 0)
        first_best = smallest(jnp.where(block < largest(block) - slack, len(block), action))
        return (action == first_best).astype(block.dtype)

    return game.treeplex(player).layout.per_infoset(on_block, values)


def shifted(legal: Legal, logits: Columns) -> tuple[Columns, Float[Array, "infosets *L"]]:
    """Logits less each infoset's largest, with -inf in padding; and that largest."""
    logits = masked(legal, logits, -np.inf)
    top = lax.stop_gradient(largest(logits))
    return logits - top, top


def softmax(game: Game, player: int, logits: Vector) -> Vector:
    """The policy in proportion to ``exp(logits)``."""

    def on_block(legal: Legal, block: Columns) -> Columns:
        weights = jnp.exp(shifted(legal, block)[0])
        return weights / total(weights)

    return game.treeplex(player).layout.per_infoset(on_block, logits)


def log_softmax(game: Game, player: int, logits: Vector) -> Vector:
    """The logarithm of ``softmax``. Use that, and not ``exp``, to return to a policy."""

    def on_block(legal: Legal, block: Columns) -> Columns:
        block = shifted(legal, block)[0]
        return masked(legal, block - jnp.log(total(jnp.exp(block))), 0)

    return game.treeplex(player).layout.per_infoset(on_block, logits)


def policy_vectors(game: Game, policy: Policy | None) -> Vectors:
    """The vectors of one game's policy, after checking it; of the uniform policy for None."""
    if policy is None:
        return Vectors(uniform(game, p) for p in range(game.num_players))
    rows = checked_policy(game, policy, batched=False)
    return Vectors(from_policy(game, p, own) for p, own in enumerate(rows))


def dense_policy(game: Game, per_player: Sequence[Vector]) -> Policy:
    """The public view of every player's vector."""
    return tuple(to_dense(game, p, vector) for p, vector in enumerate(per_player))
