"""Random games: new payoffs for any game, normal forms, and trees.

Payoffs and normal forms trace, so ``jax.vmap`` over keys makes a batch.
"""

import dataclasses
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, DTypeLike, Float, PRNGKeyArray

from jaxgames.core.game import Game, check_is_game
from jaxgames.core.numbers import float_type
from jaxgames.errors import GameError
from jaxgames.forms.normal.game import normal_form
from jaxgames.forms.tree.game import compile_description
from jaxgames.games.arguments import whole_number
from jaxgames.memory import check_fits
from jaxgames.rules.builder import MAX_NODES, MAX_PAYOFFS, TreeBuilder, check_size
from jaxgames.rules.tree import CHANCE, Labels
from jaxgames.specification import canonical

_LABEL_BYTES = 100
# The chances, in a random tree, that play ends, that chance moves, and that another player sees.
_ENDS_EARLY = 0.15
_CHANCE_MOVES = 0.2
_OBSERVED = 0.4

_Memory = tuple[tuple[int, int], ...]


def random_payoffs(key: PRNGKeyArray, game: Game, zero_sum: bool = False) -> Game:
    """``game`` with every payoff drawn anew, uniformly from [0, 1).

    With ``zero_sum``, the last player pays what the others win.
    """
    check_is_game(game)
    payoffs = _uniform(key, game.payoffs.shape, game.dtype)
    return game.with_payoffs(_balance(payoffs, len(game.batch_shape)) if zero_sum else payoffs)


def random_normal_form(key: PRNGKeyArray, shape: Sequence[int], zero_sum: bool = False) -> Game:
    """A normal-form game in which player p has ``shape[p]`` actions.

    Payoffs are uniform on [0, 1). With ``zero_sum``, the last player pays what the others win.
    """
    if not isinstance(shape, Sequence) or not shape:
        raise GameError(f"shape lists each player's number of actions, as (3, 3), not {shape!r}")
    shape = [whole_number("random_normal_form", "a number of actions", size, 1) for size in shape]
    needed = len(shape) * math.prod(shape) * float_type(float).itemsize + _LABEL_BYTES * sum(shape)
    check_fits(needed, f"a normal form with {shape} actions", "take fewer actions or players")
    payoffs = _uniform(key, (len(shape), *shape), float)
    return normal_form(_balance(payoffs, 0) if zero_sum else payoffs)


def random_tree(
    seed: int = 0,
    players: int = 2,
    depth: int = 6,
    *,
    max_actions: int = 3,
    zero_sum: bool = False,
    max_nodes: int = MAX_NODES,
) -> Game:
    """A random tree, the same for a seed on every machine.

    Chance and the players move in no fixed order, and some lines of play end early. A move is
    hidden from each other player more often than not, so infosets span nodes and depths.

    Args:
        seed: A non-negative integer.
        players: How many play. In a small tree, one of them may never move.
        depth: The most moves in a line of play.
        max_actions: A node has from two to this many children.
        zero_sum: Whether the last player pays what the others win. Other payoffs are uniform
            on [0, 1).
        max_nodes: The largest tree to build.
    """
    seed = whole_number("random_tree", "seed", seed, 0)
    players = whole_number("random_tree", "players", players, 1)
    depth = whole_number("random_tree", "depth", depth, 1)
    max_actions = whole_number("random_tree", "max_actions", max_actions, 2)
    name = canonical(
        "random_tree",
        seed=(seed, 0),
        players=(players, 2),
        depth=(depth, 6),
        max_actions=(max_actions, 3),
        zero_sum=(bool(zero_sum), False),
    )
    builder = TreeBuilder(players, max_nodes)
    growth = (1 - _ENDS_EARLY) * (2 + min(max_actions, 2**63)) / 2
    check_size(f"a typical {name}", (int(growth**d) for d in range(depth + 1)), max_nodes)
    if players * growth**depth > MAX_PAYOFFS:
        raise GameError(f"a typical {name} has more than {MAX_PAYOFFS:,} payoffs")
    _Grower(random.Random(seed), builder, depth, max_actions, zero_sum).grow(((),) * players)
    return compile_description(builder.finish().named(name))


def _uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    # A draw with many axes takes seconds longer to compile than a flat one.
    return jax.random.uniform(key, (math.prod(shape),), dtype).reshape(shape)


def _balance(payoffs: Float[Array, "*shape"], player_axis: int) -> Float[Array, "*shape"]:
    others = jax.lax.slice_in_dim(payoffs, 0, -1, axis=player_axis)
    return jnp.concatenate([others, -others.sum(player_axis, keepdims=True)], player_axis)


class _Infoset(NamedTuple):
    name: str
    actions: Labels


@dataclasses.dataclass
class _Grower:
    """Draws only with ``Random.random``, whose stream is the same in every version of Python."""

    source: random.Random
    builder: TreeBuilder
    depth: int
    max_actions: int
    zero_sum: bool
    infosets: dict[tuple[int, _Memory], _Infoset] = dataclasses.field(default_factory=dict)

    def grow(self, memories: tuple[_Memory, ...]) -> None:
        """Adds a subtree, given the (mover, move) pairs that each player has seen."""
        draw, depth = self.source.random, self.builder.depth
        if depth == self.depth or (depth >= 2 and draw() < _ENDS_EARLY):
            *others, last = (draw() for _ in memories)
            self.builder.terminal([*others, -sum(others) if self.zero_sum else last])
            return
        if draw() < _CHANCE_MOVES:
            mover, moves = CHANCE, self._moves("c")
            weights = [0.1 + draw() for _ in moves]
            self.builder.chance(moves, [weight / sum(weights) for weight in weights])
        else:
            mover = int(draw() * len(memories))
            if (key := (mover, memories[mover])) not in self.infosets:
                self.infosets[key] = _Infoset(f"i{len(self.infosets)}", self._moves("a"))
            name, moves = self.infosets[key]
            self.builder.decision(mover, name, moves)
        sees = [player == mover or draw() < _OBSERVED for player in range(len(memories))]
        for move in range(len(moves)):
            pairs = zip(memories, sees, strict=True)
            self.grow(tuple((*memory, (mover, move)) if seen else memory for memory, seen in pairs))

    def _moves(self, prefix: str) -> Labels:
        count = 2 + int(self.source.random() * (self.max_actions - 1))
        return tuple(f"{prefix}{move}" for move in range(count))
