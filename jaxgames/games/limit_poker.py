"""Limit poker with one private card each: the rules that Kuhn and Leduc poker share.

The betting is a small public tree. A state is a node of it and a deal.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from jaxgames.games.betting import Sizing, Spot, limit_sizing, unfold
from jaxgames.rules.array_rules import ArrayRules, Cases, distinct, one_hot
from jaxgames.rules.expressions import Number
from jaxgames.rules.public_tree import DEAL
from jaxgames.rules.tree import CHANCE, TERMINAL, Labels

# Betting compares amounts, which a parameter forbids. So it is played for an ante of 1 and bets of
# powers of this number, and the digits of a stake count how many of each it holds.
_BASE = 1024


def card_names(ranks: int, suits: int) -> Labels:
    """The deck from low to high: card ``c`` has rank ``c // suits``.

    Three ranks are J, Q, K; up to 13 end at the ace; more are numbered from 1.
    """
    faces = "JQK"[-ranks:] if ranks <= 3 else "23456789TJQKA"[-ranks:]
    rank_names = faces if ranks <= 13 else [str(rank + 1) for rank in range(ranks)]
    suit_names = "shdc"[:suits] if suits <= 4 else [f".{suit + 1}" for suit in range(suits)]
    return tuple(rank + (suit if suits > 1 else "") for rank in rank_names for suit in suit_names)


class _PublicTree(NamedTuple):
    """The betting as tables. ``children`` is 0 for an illegal action; a deal adds 1 to a node."""

    mover: Int[np.ndarray, " nodes"]
    dealt: Int[np.ndarray, " nodes"]
    stakes: Int[np.ndarray, "nodes P"]
    folded: Bool[np.ndarray, "nodes P"]
    children: Int[np.ndarray, "nodes A"]
    lines: Sequence[Labels]


class Deals(NamedTuple):
    """``cards`` has each player's card and then the board, and -1 until it is dealt."""

    node: Int[np.ndarray, " n"]
    cards: Int[np.ndarray, "n P+1"]


@dataclasses.dataclass
class LimitPoker(ArrayRules[Deals]):
    """Everyone antes. A second round, if there is one, follows one board card.

    Attributes:
        bets: The size of a bet or raise in each round.
        max_bets: How many bets and raises a round allows.
        ante: What each player pays before the deal.
    """

    num_players: int
    ranks: int
    suits: int
    bets: tuple[Number] | tuple[Number, Number]
    max_bets: int
    ante: Number = 1
    actions = ("fold", "check", "call", "bet", "raise")

    @functools.cached_property
    def outcomes(self) -> Labels:  # type: ignore[override]
        return card_names(self.ranks, self.suits)

    def count(self) -> Iterator[int]:
        deck = self.ranks * self.suits
        yield from (math.perm(deck, dealt) for dealt in range(self.num_players))
        yield from (math.perm(deck, self.num_players + spot.street) for *_, spot in self._walk())

    def root(self) -> Deals:
        return Deals(np.zeros(1, np.int32), np.full((1, self.num_players + 1), -1, np.int32))

    def mover(self, states: Deals) -> Int[np.ndarray, " n"]:
        return self._public.mover[states.node]

    def legal(self, states: Deals) -> Bool[np.ndarray, "n A"]:
        return (self._public.children > 0)[states.node]

    def play(self, states: Deals, action: Int[np.ndarray, " n"]) -> Deals:
        return Deals(self._public.children[states.node, action], states.cards)

    def possible(self, states: Deals) -> Bool[np.ndarray, "n O"]:
        return (states.cards[:, :, None] != np.arange(len(self.outcomes))).all(1)

    def deal(self, states: Deals, outcome: Int[np.ndarray, " n"]) -> Deals:
        states.cards[np.arange(len(outcome)), self._public.dealt[states.node]] = outcome
        return Deals(states.node + 1, states.cards)

    def payoffs(self, states: Deals) -> Cases:
        rank, (example, pot) = states.cards // self.suits, distinct(self._public.stakes.T)
        strength = np.where(rank[:, :-1] == rank[:, -1:], self.ranks, rank[:, :-1])
        strength[self._public.folded[states.node]] = -1
        wins = strength == strength.max(1, keepdims=True)
        amount = functools.cache(self.amount)

        def pay(pot: int, *wins: int) -> list[Number]:
            stakes = self._public.stakes[example[pot]].tolist()
            share = amount(sum(stakes)) / sum(wins)
            pairs = zip(wins, stakes, strict=True)
            return [(share if won else 0) - amount(stake) for won, stake in pairs]

        return Cases.of(np.vstack([pot[states.node], wins.T]), pay)

    @property
    def sizing(self) -> Sizing:
        """The bets, in the units that ``amount`` converts."""
        return limit_sizing((_BASE, _BASE**2), self.max_bets)

    def amount(self, stake: int) -> Number:
        """What a stake is worth, if it comes from an ante of 1 and ``sizing``."""
        counts = stake % _BASE, stake // _BASE % _BASE, stake // _BASE**2
        sizes = zip(counts, (self.ante, *self.bets), strict=False)
        return sum(count * size for count, size in sizes if count)

    def view(self, states: Deals) -> Int[np.ndarray, "k n"]:
        own = states.cards[np.arange(len(states.node)), self.mover(states)]
        return np.stack([states.node, own, states.cards[:, -1] + 1])

    def names(self, views: Int[np.ndarray, "k n"]) -> list[str]:
        cards, lines = self.outcomes, self._public.lines
        return [
            " ".join([cards[own], *(label or cards[board - 1] for label in lines[node])])
            for node, own, board in views.T.tolist()
        ]

    def features(self, views: Int[np.ndarray, "k n"]) -> Shaped[np.ndarray, "n features"]:
        """The mover; the rank and suit of each card seen; per turn, fold, call or raise."""
        node, own, board = views
        cards = np.stack([own, board - 1], axis=1)[:, : len(self.bets)]
        histories = [" ".join(a or "/" for a in line).split("/") for line in self._public.lines]
        longest = max(len(actions.split()) for rounds in histories for actions in rounds)
        kinds = np.full((len(histories), len(self.bets), longest), -1)
        for public in np.unique(node):
            for round_, actions in enumerate(histories[public]):
                for turn, label in enumerate(actions.split()):
                    kinds[public, round_, turn] = (self.actions.index(label) + 1) // 2
        suit = np.where(cards < 0, -1, cards % self.suits)
        return np.hstack(
            [
                one_hot(self._public.mover[node], self.num_players),
                one_hot(cards // self.suits, self.ranks),
                one_hot(suit, self.suits if self.suits > 1 else 0),
                one_hot(kinds[node], 3),
            ]
        )

    @functools.cached_property
    def _public(self) -> _PublicTree:
        parents, lines, spots = zip(*self._walk(), strict=True)
        # The deals of the private cards come first, each as a node like the root of the betting.
        deals, number = self.num_players, {label: a for a, label in enumerate(self.actions)}
        children = np.zeros((deals + len(spots), len(self.actions)), np.int32)
        for node, (parent, line) in enumerate(zip(parents, lines, strict=True)):
            if line and line[-1]:
                children[deals + parent, number[line[-1]]] = deals + node
        mover = [CHANCE if spot.player == DEAL else max(spot.player, TERMINAL) for spot in spots]
        dealt = [*range(deals), *(deals + spot.street for spot in spots)]
        spots, lines = spots[:1] * deals + spots, lines[:1] * deals + lines
        return _PublicTree(
            np.array([CHANCE] * deals + mover),
            np.array(dealt),
            np.array([spot.totals for spot in spots], np.int64),
            np.array([[lost is not None for lost in spot.lost] for spot in spots]),
            children,
            lines,
        )

    def _walk(self) -> Iterator[tuple[int, Labels, Spot]]:
        first = Spot.opening(1, (None,) * self.num_players)
        return unfold(first, self.sizing, len(self.bets))
