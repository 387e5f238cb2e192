"""Goofspiel (Ross 1971) for two players, with hidden bids."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Real, Shaped

from jaxgames.core.game import Game
from jaxgames.errors import unknown_name
from jaxgames.forms.tree.game import compile_description
from jaxgames.games.arguments import whole_number
from jaxgames.rules.array_rules import ArrayRules, describe, one_hot
from jaxgames.rules.builder import MAX_NODES
from jaxgames.rules.tree import CHANCE, TERMINAL, Labels
from jaxgames.specification import canonical

_RESULTS = ("lost", "tied", "won")
_ORDERS = ("descending", "ascending", "random")


def goofspiel(cards: int = 4, *, prizes: str = "descending", max_nodes: int = MAX_NODES) -> Game:
    """Goofspiel: bid each of your cards once, in secret, for prizes of the same values.

    The higher bid takes the prize, and a tie discards it. Players learn who won each prize, but
    not the other's bid. Whoever has more points at the end wins 1. The last card plays itself.
    An infoset's name is the mover's bids and their results, then the prize on offer:
    ``"4 won, 1 lost, prize 2"``. Random prizes are all named: ``"prize 3, 4 won, prize 1"``.

    Args:
        cards: How many cards each player has, and how many prizes there are.
        prizes: Their order: "descending", "ascending" or "random".
        max_nodes: The largest tree to build.
    """
    cards = whole_number("goofspiel", "cards", cards, 2)
    if prizes not in _ORDERS:
        raise unknown_name("order of goofspiel's prizes", prizes, _ORDERS)
    name = canonical("goofspiel", cards=(cards, 4), prizes=(prizes, "descending"))
    return compile_description(describe(_Goofspiel(cards, prizes), name, max_nodes))


class _States(NamedTuple):
    """``bids`` is by round and player, and 0 until made. So is a random prize until it is drawn."""

    turn: Int[np.ndarray, " n"]
    bids: Int[np.ndarray, "n rounds P"]
    prizes: Int[np.ndarray, "n rounds"]


@dataclasses.dataclass
class _Goofspiel(ArrayRules[_States]):
    cards: int
    order: str
    num_players = 2

    @functools.cached_property
    def actions(self) -> Labels:  # type: ignore[override]
        return tuple(str(card + 1) for card in range(self.cards))

    @property
    def outcomes(self) -> Labels:  # type: ignore[override]
        return self.actions if self.order == "random" else ()

    def count(self) -> Iterator[int]:
        yield (width := 1)
        for left in range(self.cards, 1, -1):
            for _ in range(3 if self.order == "random" else 2):
                yield (width := width * left)

    def root(self) -> _States:
        rising = np.arange(1, self.cards + 1, dtype=np.int8)
        prizes = {"ascending": rising, "descending": rising[::-1], "random": 0 * rising}[self.order]
        bids = np.zeros((1, self.cards - 1, 2), np.int8)
        return _States(np.zeros(1, np.int8), bids, prizes[None, :-1])

    def mover(self, states: _States) -> Int[np.ndarray, " n"]:
        waits = np.count_nonzero(states.prizes, axis=1) <= states.turn // 2
        mover = np.where(waits, CHANCE, states.turn % 2)
        return np.where(states.turn < 2 * (self.cards - 1), mover, TERMINAL)

    def possible(self, states: _States) -> Bool[np.ndarray, "n O"]:
        return self._hand(states.prizes)

    def deal(self, states: _States, outcome: Int[np.ndarray, " n"]) -> _States:
        states.prizes[np.arange(len(outcome)), states.turn // 2] = outcome + 1
        return states

    def legal(self, states: _States) -> Bool[np.ndarray, "n A"]:
        return self._hand(self._sides(states)[0])

    def play(self, states: _States, action: Int[np.ndarray, " n"]) -> _States:
        states.bids[np.arange(len(action)), states.turn // 2, states.turn % 2] = action + 1
        return states._replace(turn=states.turn + 1)

    def payoffs(self, states: _States) -> Real[np.ndarray, "n P"]:
        margins = states.bids[..., 0] - states.bids[..., 1]
        # Both hands and the prizes have the same total, which gives the last round.
        last_prize = sum(range(self.cards + 1)) - states.prizes.sum(1)
        lead = (np.sign(margins) * states.prizes).sum(1) - np.sign(margins.sum(1)) * last_prize
        return np.sign(lead)[:, None] * [1, -1]

    def view(self, states: _States) -> Int[np.ndarray, "k n"]:
        own, other = self._sides(states)
        results = np.where(own > 0, np.sign(own - other) + 1, 0)
        return np.vstack([states.turn % 2, own.T, results.T, states.prizes.T])

    def names(self, views: Int[np.ndarray, "k n"]) -> list[str]:
        def name(bids: list[int], results: list[int], prizes: list[int]) -> str:
            past = [f"{bid} {_RESULTS[r]}" for bid, r in zip(bids, results, strict=True) if bid]
            if self.order == "random":
                past = [f"prize {prize}, {text}" for prize, text in zip(prizes, past, strict=False)]
            return ", ".join([*past, f"prize {prizes[len(past)]}"])

        return list(map(name, *(part.tolist() for part in np.split(views[1:].T, 3, axis=1))))

    def features(self, views: Int[np.ndarray, "k n"]) -> Shaped[np.ndarray, "n features"]:
        """The mover; the cards in hand; per round, the own bid, its result and a random prize."""
        bids, results, prizes = np.split(views[1:].T, 3, axis=1)
        return np.hstack(
            [
                one_hot(views[0], 2),
                self._hand(bids),
                one_hot(bids[:, :-1] - 1, self.cards),
                one_hot(np.where(bids > 0, results, -1)[:, :-1], len(_RESULTS)),
                one_hot(prizes - 1, len(self.outcomes)),
            ]
        )

    def _sides(self, states: _States) -> tuple[Int[np.ndarray, "n rounds"], ...]:
        """The mover's bids and the other player's."""
        rows, mover = np.arange(len(states.turn)), states.turn % 2
        return states.bids[rows, :, mover], states.bids[rows, :, 1 - mover]

    def _hand(self, bids: Int[np.ndarray, "n rounds"]) -> Bool[np.ndarray, "n A"]:
        return (bids[:, :, None] != np.arange(1, self.cards + 1)).all(1)
