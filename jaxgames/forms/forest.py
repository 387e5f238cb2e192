"""Joins different games into one, whose roots all have weight 1, so that they sweep together.

Every player gets one extra infoset per game, with a single action. That action stands for the
game's empty sequence, which keeps the games' values apart.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.core.abilities import sequences_at_terminals
from jaxgames.core.game import FORMS, Game, register_form
from jaxgames.core.structure import Treeplex
from jaxgames.forms.tree.operator import SparseOperator
from jaxgames.forms.tree.structure import SparseStructure
from jaxgames.rules.tree import CHANCE


@register_form
class ForestGame(Game):
    """The terminals of all members, each with the reach of chance within its own tree."""

    structure: SparseStructure
    payoff_table: Float[Array, "P Z"]
    reach: Float[Array, " Z"]

    form: ClassVar[str] = "forest"

    @classmethod
    def example(cls) -> Game:
        return join_games([FORMS["tree"].example(), FORMS["normal"].example()]).game

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.reach.shape[:-1]

    @property
    def payoffs(self) -> Float[Array, "P Z"]:
        return self.payoff_table

    def build_operator(self) -> SparseOperator:
        return SparseOperator.from_terminals(self.structure, self.payoff_table, self.reach)


class Forest(NamedTuple):
    """A joined game, and per player where each member's public sequences begin and the last end."""

    game: ForestGame
    first_sequence: Int[np.ndarray, "P members+1"]


def can_join(game: Game) -> bool:
    """Whether a game is a single one with a payoff per terminal."""
    return (game.is_normal_form or game.tree is not None) and not game.batch_shape


def join_games(games: Sequence[Game]) -> Forest:
    """Joins concrete games with one float type and number of players. Nothing is compiled."""
    members = list(zip(*(game.treeplexes for game in games), strict=True))
    first_sequence = np.cumsum([[1, *(one.num_sequences for one in own)] for own in members], 1)
    treeplexes = tuple(map(_joined_treeplex, members, first_sequence))
    sequences = [
        sequences_at_terminals(game) + first_sequence[:, [k]] for k, game in enumerate(games)
    ]
    structure = SparseStructure(treeplexes, "forest", np.concatenate(sequences, 1, dtype=np.int32))
    payoffs = [np.asarray(game.payoffs).reshape(game.num_players, -1) for game in games]
    joined = ForestGame(
        structure=structure,
        payoff_table=jax.device_put(np.concatenate(payoffs, 1)),
        reach=jax.device_put(np.concatenate([_chance_reach(game) for game in games])),
    )
    return Forest(joined, first_sequence)


def _joined_treeplex(members: Sequence[Treeplex], first: Int[np.ndarray, " n"]) -> Treeplex:
    names = tuple(f"{k}:{name}" for k, one in enumerate(members) for name in ("", *one.names))
    labels = tuple(row for one in members for row in (("",), *one.labels))
    parents = [np.hstack([0, first[k] + one.parent]) for k, one in enumerate(members)]
    return Treeplex.listed(names, labels, np.concatenate(parents, dtype=np.int32))


def _chance_reach(game: Game) -> Float[np.ndarray, " Z"]:
    """``weighted_terminals`` in NumPy, since JAX would compile it anew for each tree."""
    if game.tree is None:
        return np.ones(game.payoffs.size // game.num_players, game.dtype)
    return game.tree.terminal_reach({CHANCE: np.asarray(game.chance)}).astype(game.dtype)
