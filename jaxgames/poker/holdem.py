"""Heads-up limit Texas hold'em, as an environment."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxgames.core.environment import Environment
from jaxgames.games.betting import Spot, limit_sizing, moves, unfold
from jaxgames.poker.cards import (
    CARD_NAMES,
    CATEGORIES,
    RANKS,
    hand_category,
    straights,
    strength_of,
)

FOLD, CALL, RAISE = range(3)
OVER = -1

# Per round: preflop, flop, turn and river. Chips are counted in big blinds.
_BET = np.array([1, 1, 2, 2], np.int8)
_BOARD_SIZE = np.array([0, 3, 4, 5], np.int8)
_ROUNDS, _CAP = len(_BET), 4


class _Rules(NamedTuple):
    """What the betting allows, by round, whether it began with a check, and its raises."""

    legal: Bool[np.ndarray | Array, "*spots 3"]
    to_call: Float[np.ndarray | Array, "*spots"]
    call_closes: Bool[np.ndarray | Array, "*spots"]


def _tabulate_rules() -> _Rules:
    shape, sizing = (_ROUNDS, 2, _CAP + 1), limit_sizing(_BET.tolist(), _CAP)
    legal, to_call, closes = np.ones((*shape, 3), bool), np.zeros(shape), np.zeros(shape, bool)
    blinds = Spot(1, (0,), 0, stake=0, paid=(1, 0.5), lost=(None, None), bets=1)
    for first in (blinds, *(Spot.opening(0, blinds.lost, r) for r in range(1, _ROUNDS))):
        for _, line, spot in unfold(first, sizing, streets=0):
            if offers := moves(spot, sizing, streets=0):
                at = spot.street, int(line[:1] in [("check",), ("call",)]), spot.bets - first.bets
                legal[at] = "fold" in offers, True, bool({"bet", "raise"} & set(offers))
                to_call[at] = spot.bet - spot.called
                closes[at] = (offers.get("call") or offers["check"]).player < 0
    return _Rules(legal, to_call, closes)


_RULES = _tabulate_rules()


class Betting(NamedTuple):
    """The whole betting so far: a round is an optional first call, some raises, and a call.

    Attributes:
        round: From 0, before the flop, to 3, the river.
        player: Who moves; after a fold, who would have.
        checked: Per round, whether it began with a check or, before the flop, a call.
        raises: Per round, the number of bets and raises.
    """

    round: Int[Array, ""]
    player: Int[Array, ""]
    checked: Bool[Array, " 4"]
    raises: Int[Array, " 4"]

    @property
    def rules(self) -> _Rules:
        at = self.round, self.checked[self.round].astype(jnp.int8), self.raises[self.round]
        return _Rules._make(jnp.asarray(table)[at] for table in _RULES)

    @property
    def stake(self) -> Int[Array, ""]:
        """What a player has put in once they have called."""
        return 1 + (self.raises * _BET).sum()


class HoldemState(NamedTuple):
    """One hand. ``showdown`` is 1, 0 or -1 as player 0 would win, split or lose it."""

    holes: Int[Array, "2 2"]
    board: Int[Array, " 5"]
    showdown: Int[Array, ""]
    betting: Betting
    over: Bool[Array, ""]
    winnings: Float[Array, ""]


class HoldemObservation(NamedTuple):
    """The mover's cards, the board with -1 for each card to come, and the betting."""

    hole: Int[Array, " 2"]
    board: Int[Array, " 5"]
    betting: Betting


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LimitHoldem(Environment):
    """The game of the Annual Computer Poker Competition. See ``limit_holdem``."""

    @property
    def name(self) -> str:
        return "limit_holdem"

    @property
    def num_players(self) -> int:
        return 2

    @property
    def num_actions(self) -> int:
        return 3

    @property
    def max_steps(self) -> int:
        return _ROUNDS * (_CAP + 2) - 1  # The big blind is a bet, but no step.

    @property
    def payoff_scale(self) -> float:
        return 6.0

    def init(self, key: PRNGKeyArray) -> HoldemState:
        cards = _draw(key, 9)
        return self.deal(cards[:4].reshape(2, 2), cards[4:])

    def deal(self, holes: Int[Array, "2 2"], board: Int[Array, " 5"]) -> HoldemState:
        """The first state of a hand with the given cards."""
        holes, board = jnp.asarray(holes, jnp.int8), jnp.asarray(board, jnp.int8)
        first, second = strength_of(jnp.concatenate([holes, jnp.stack([board, board])], axis=1))
        betting = Betting(
            jnp.int8(0), jnp.int8(1), jnp.zeros(_ROUNDS, bool), jnp.zeros(_ROUNDS, jnp.int8)
        )
        showdown = jnp.sign(first - second).astype(jnp.int8)
        return HoldemState(holes, board, showdown, betting, jnp.bool_(False), jnp.zeros(()))

    def step(self, state: HoldemState, action: Int[Array, ""]) -> HoldemState:
        betting = state.betting
        now = jnp.arange(_ROUNDS) == betting.round
        rules = betting.rules
        closes = (action == CALL) & rules.call_closes
        shows = closes & (betting.round == _ROUNDS - 1)
        advances = closes & ~shows
        lost = (betting.stake - rules.to_call) * (action == FOLD)
        moved = state._replace(
            betting=Betting(
                round=betting.round + advances,
                player=jnp.where(advances, 0, 1 - betting.player),
                checked=betting.checked | (now & (action == CALL) & ~closes),
                raises=betting.raises + (now & (action == RAISE)),
            ),
            over=shows | (action == FOLD),
            winnings=jnp.where(betting.player == 0, -lost, lost)
            + shows * state.showdown * betting.stake,
        )
        return jax.tree.map(
            lambda old, new: jnp.where(state.over, old, new.astype(old.dtype)), state, moved
        )

    def current_player(self, state: HoldemState) -> Int[Array, ""]:
        return jnp.where(state.over, OVER, state.betting.player).astype(jnp.int32)

    def rewards(self, state: HoldemState) -> Float[Array, " 2"]:
        return jnp.stack([state.winnings, -state.winnings])

    def observe(self, state: HoldemState) -> HoldemObservation:
        betting = state.betting
        shown = jnp.arange(5) < jnp.asarray(_BOARD_SIZE)[betting.round]
        hole = jnp.where(betting.player == 0, state.holes[0], state.holes[1])
        return HoldemObservation(hole, jnp.where(shown, state.board, -1), betting)

    def legal(self, observation: HoldemObservation) -> Bool[Array, " 3"]:
        return jnp.asarray(observation.betting.rules.legal)

    def features(self, observation: HoldemObservation) -> Float[Array, " F"]:
        hole, board, betting = observation
        parts = (
            card_features(hole, board),
            jnp.arange(2) == betting.player,
            jnp.arange(_ROUNDS) == betting.round,
            betting.checked,
            jnp.arange(_CAP) < betting.raises[:, None],
            jnp.arange(_CAP) < betting.raises[betting.round],
            betting.stake / 8,
        )
        return jnp.concatenate([jnp.ravel(part).astype(float) for part in parts])

    def history_features(self, state: HoldemState) -> Float[Array, " H"]:
        seen = self.observe(state)
        hidden = jnp.where(state.betting.player == 0, state.holes[1], state.holes[0])
        return jnp.concatenate([self.features(seen), card_features(hidden, seen.board)])


def limit_holdem() -> LimitHoldem:
    """Heads-up limit Texas hold'em, an environment for the learners. Rewards are in big blinds.

    Player 0 is the big blind; player 1, the small blind, moves first before the flop and second
    after it. Bets are one big blind before and on the flop, and two on the turn and river. A round
    is capped at four bets, of which the big blind is one. The actions are fold (only against a
    bet), check or call, and bet or raise.
    """
    return LimitHoldem()


def _draw(key: PRNGKeyArray, count: int) -> Int[Array, " count"]:
    """Cards without replacement, far cheaper than the sort that a whole shuffle takes."""
    cards = jax.random.randint(key, (count,), 0, 52 - np.arange(count))
    # Each draw is a position among the cards left, so it skips over the earlier ones.
    for earlier in reversed(range(count - 1)):
        cards += (np.arange(count) > earlier) & (cards >= cards[earlier])
    return cards


_RANK_BITS = 1 << np.arange(len(RANKS), dtype=np.int32)


def card_features(hole: Int[Array, " 2"], board: Int[Array, " 5"]) -> Float[Array, " F"]:
    """The cards themselves, and what a player would read from them: made hands and draws.

    Counts are unary, so that what is learned about one carries over to its neighbours.
    """
    cards = jnp.concatenate([hole, board])
    hole_ranks, board_ranks = jnp.stack([hole.max(), hole.min()]) // 4, board // 4
    board_alone = jnp.concatenate([jnp.full_like(hole, -1), board])
    categories = hand_category(strength_of(jnp.stack([cards, board_alone])))
    pocket_pair = hole_ranks[0] == hole_ranks[1]
    paired = (hole_ranks[:, None] == board_ranks).any(axis=1) | pocket_pair
    overcards = (board_ranks > hole_ranks[:, None]).sum(axis=1)
    parts = (
        _members(hole, len(CARD_NAMES)),
        _members(board, len(CARD_NAMES)),
        _unary(hole_ranks, len(RANKS) - 1),
        pocket_pair,
        _unary(categories, len(CATEGORIES) - 1),
        _unary(categories[0] - categories[1], 3),
        paired,
        # Top pair, second pair and so on.
        paired[:, None] & (overcards[:, None] <= np.arange(3)),
        _unary(overcards, 3),
        *(_unary(_longest_suit(part) - 1, 4) for part in (cards, board)),
        *(_unary(_straight_outs(part), 2) for part in (cards, board)),
    )
    return jnp.concatenate([jnp.ravel(part).astype(float) for part in parts])


def _members(values: Array, size: int) -> Array:
    return (values[:, None] == np.arange(size)).any(axis=0)


def _unary(counts: Array, most: int) -> Array:
    return counts[..., None] > np.arange(most)


def _longest_suit(cards: Array) -> Array:
    return ((cards[:, None] >= 0) & (cards[:, None] % 4 == np.arange(4))).sum(axis=0).max()


def _straight_outs(cards: Array) -> Array:
    """How many ranks would give ``cards`` a straight."""
    held = (_members(cards // 4, len(RANKS)) * _RANK_BITS).sum()
    return (straights(held | _RANK_BITS) > 0).sum()
