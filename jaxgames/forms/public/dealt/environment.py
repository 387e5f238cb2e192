"""The environment of a factored game, which deals two hands and walks the betting tree.

Axis letters: N betting nodes, A actions, H hands, C cards, B boards, I infosets, F features.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxgames.cards.betting import FOLD, SHOWDOWN
from jaxgames.core.environment import TabularEnvironment, root_mean_square
from jaxgames.forms.public.dealt.card_removal import compatible_sum
from jaxgames.forms.public.dealt.structure import FactoredStructure
from jaxgames.layouts.gathers import prepend, take
from jaxgames.playing.episodes import choose
from jaxgames.rules.public_tree import DEAL


class FactoredState(NamedTuple):
    """A betting node, both hands, and the card that the tree deals if play gets that far."""

    node: Int[Array, ""]
    hands: Int[Array, " 2"]
    board: Int[Array, ""]


class _Tables(NamedTuple):
    """``following`` is the node after each action, past any deal; a terminal follows itself."""

    following: Int[np.ndarray, "N A"]
    legal: Bool[np.ndarray, "N A"]
    infoset: Int[np.ndarray, "N H B"]
    node_hand_board: Int[np.ndarray, "I 3"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FactoredEnvironment(TabularEnvironment):
    """Plays a ``FactoredGame``, whose fields it shares."""

    structure: FactoredStructure = dataclasses.field(metadata={"static": True})
    ranges: Float[Array, "2 H"]
    strength: Float[Array, "H B"]
    stakes: Float[Array, " N"]

    @property
    def name(self) -> str:
        return self.structure.name

    @property
    def num_players(self) -> int:
        return 2

    @property
    def num_actions(self) -> int:
        return _tables(self.structure).legal.shape[1]

    @property
    def max_steps(self) -> int:
        return max(len(line) - line.count("") for line in self.structure.betting.lines)

    @property
    def payoff_scale(self) -> Float[Array, ""]:
        ends = np.isin(self.structure.betting.player, [FOLD, SHOWDOWN])
        return root_mean_square(self.stakes[ends])

    @property
    def policy_shapes(self) -> tuple[tuple[int, int], ...]:
        return tuple(treeplex.legal.shape for treeplex in self.structure.treeplexes)

    def init(self, key: PRNGKeyArray) -> FactoredState:
        hands, noise = self.structure.hands, jax.random.uniform(key, (3, 2), jnp.float32)
        # Counting in integers keeps rounding from dealing a hand that has no opponent.
        opponents = compatible_sum(hands, (self.ranges[1] > 0).astype(jnp.int32))
        marginal = self.ranges[0] * compatible_sum(hands, self.ranges[1]) * (opponents > 0)
        cards, dealt = np.arange(len(self.structure.deck.cards)), []
        left = jnp.ones(len(cards), self.ranges.dtype)
        for player, weights in enumerate((marginal, self.ranges[1])):
            dealt.append(self._draw_hand(noise[player], weights, left))
            left *= (cards[:, None] != _at(hands, dealt[-1])).all(axis=1)
        board = _draw(noise[2, 0], left) if self.structure.betting.street.any() else jnp.int32(0)
        return FactoredState(jnp.int32(0), jnp.stack(dealt), board)

    def _draw_hand(
        self, noise: Float[Array, " 2"], weights: Float[Array, " H"], left: Float[Array, " C"]
    ) -> Int[Array, ""]:
        """A hand of the cards that are left, in proportion to its weight."""
        if self.structure.deck.hand_size == 1:
            return _draw(noise[0], weights * take(left, self.structure.hands[:, 0]))
        # Two draws among 52 cards cost far less than one among 1,326 hands.
        hand_of = _hand_of_cards(self.structure.hands)
        pairs = take(prepend(0, weights), hand_of + 1)
        card = _draw(noise[0], left * jnp.matmul(pairs, left, precision="highest"))
        return _at(hand_of, card)[_draw(noise[1], left * pairs[card])]

    def step(self, state: FactoredState, action: Int[Array, ""]) -> FactoredState:
        return state._replace(node=_at(_tables(self.structure).following, state.node)[action])

    def current_player(self, state: FactoredState) -> Int[Array, ""]:
        return _at(self.structure.betting.player, state.node)

    def rewards(self, state: FactoredState) -> Float[Array, " 2"]:
        betting, kind = self.structure.betting, self.current_player(state)
        first, second = self.strength[state.hands, state.board]
        after_fold = _at(2 * betting.player[betting.parent] - 1, state.node)
        sign = (kind == FOLD) * after_fold + (kind == SHOWDOWN) * jnp.sign(first - second)
        return self.stakes[state.node] * jnp.stack([sign, -sign])

    def observe(self, state: FactoredState) -> Int[Array, ""]:
        hand = jnp.where(self.current_player(state) == 0, state.hands[0], state.hands[1])
        return jnp.asarray(_tables(self.structure).infoset)[state.node, hand, state.board]

    def legal(self, observation: Int[Array, ""]) -> Bool[Array, " A"]:
        tables = _tables(self.structure)
        return _at(tables.legal, _at(tables.node_hand_board[:, 0], observation))

    def features(self, observation: Int[Array, ""]) -> Float[Array, " F"]:
        """The decision, one-hot, and the mover's cards."""
        node, hand, board = _at(_tables(self.structure).node_hand_board, observation)
        decisions = np.flatnonzero(self.structure.betting.player >= 0)
        return jnp.concatenate([decisions == node, self._card_features(node, hand, board)])

    def history_features(self, state: FactoredState) -> Float[Array, " H"]:
        hidden = jnp.where(self.current_player(state) == 0, state.hands[1], state.hands[0])
        other = self._card_features(state.node, hidden, state.board)
        return jnp.concatenate([self.features(self.observe(state)), other])

    def _card_features(self, node: Array, hand: Array, board: Array) -> Float[Array, " _"]:
        """The rank and suit of each card, and the hand's strength once the board is known."""
        betting, deck = self.structure.betting, self.structure.deck
        cards = _at(self.structure.hands, hand)
        known = _at(betting.street == betting.street.max(), node)
        if betting.street.any():
            cards = jnp.append(cards, jnp.where(known, board, -1))
        ranks = cards[:, None] // deck.suits == np.arange(len(deck.cards) // deck.suits)
        suits = (cards[:, None] % deck.suits == np.arange(deck.suits)) & (cards[:, None] >= 0)
        strength = known * self.strength[hand, board] / self.strength.max()
        return jnp.concatenate([ranks.ravel(), suits.ravel(), strength[None]])


@functools.lru_cache(maxsize=4)
def _tables(structure: FactoredStructure) -> _Tables:
    betting = structure.betting
    width = max(map(len, betting.children))
    following = np.array(
        [np.resize(children or node, width) for node, children in enumerate(betting.children)]
    )
    following += betting.player[following] == DEAL
    legal = np.arange(width) < np.array([len(children) for children in betting.children])[:, None]
    offset = len(structure.treeplexes[0].parent) * (betting.player == 1)[:, None, None]
    infoset = np.where(structure.rows < 0, -1, structure.rows + offset)
    numbers, cells = np.unique(infoset, return_index=True)
    located = np.stack(np.unravel_index(cells[numbers >= 0], infoset.shape), axis=1)
    known = np.maximum(infoset, 0).astype(np.int32)
    return _Tables(following.astype(np.int32), legal, known, located.astype(np.int32))


def _hand_of_cards(hands: Int[np.ndarray, "H 2"]) -> Int[np.ndarray, "C C"]:
    """The hand that two cards make, in either order; -1 for the same card twice."""
    table = np.full((hands.max() + 1,) * 2, -1, np.int32)
    table[hands, hands[:, ::-1]] = np.arange(len(hands))[:, None]
    return table


def _at(table: np.ndarray, index: Int[Array, ""]) -> Array:
    return take(jnp.asarray(table), index)


def _draw(noise: Float[Array, ""], weights: Float[Array, " n"]) -> Int[Array, ""]:
    return choose(noise, weights / weights.sum())
