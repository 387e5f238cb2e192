"""The static part of a factored game: a betting tree times private hands. Host code.

Axis letters: N betting nodes, H hands, B boards, T terminals. A board is the card that the tree
deals; where no card has been dealt there is one board.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.cards.betting import BettingTree
from jaxgames.cards.deck import all_hands
from jaxgames.errors import GameError
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.forms.public.treeplex import PublicTreeplex
from jaxgames.layouts.streets import Boards, Order, lay_out_streets
from jaxgames.rules.tree import Labels

MAX_INFOSETS = 5_000_000


class Deck(NamedTuple):
    """Card ``c`` has the rank ``c // suits``. Each player holds ``hand_size`` cards, 1 or 2."""

    cards: Labels
    suits: int
    hand_size: int

    def hands(self) -> Int[np.ndarray, "H cards"]:
        return all_hands(len(self.cards), self.hand_size)

    def hand_names(self) -> list[str]:
        return ["".join(self.cards[card] for card in hand) for hand in self.hands().tolist()]

    def dealt(self, street: int, board: int) -> Labels:
        return (self.cards[board],) * street

    def count_deals(self, held: Bool[np.ndarray, "*batch 2 H"]) -> Int[np.ndarray, "*batch"]:
        """How many pairs of the two players' hands share no card."""
        per_card = held @ np.eye(len(self.cards))[self.hands()].sum(axis=1)
        clashes = per_card.prod(axis=-2).sum(axis=-1).astype(np.int64)
        # The same two cards clash twice.
        twice = (self.hand_size - 1) * held.all(axis=-2).sum(axis=-1)
        return held.sum(axis=-1).prod(axis=-1) - clashes + twice


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FactoredStructure(PublicStructure):
    """``rows`` holds the mover's infoset at each decision, and -1 where there is none."""

    betting: BettingTree
    deck: Deck
    rows: Int[np.ndarray, "N H B"]

    def shape(self) -> tuple[Any, ...]:
        return self.betting.digest, self.deck

    @functools.cached_property
    def hands(self) -> Int[np.ndarray, "H cards"]:
        return self.deck.hands()

    def find_decision(self, line: str) -> int:
        """The node of a river after actions such as ``"check bet50"``; the root for none."""
        betting, node = self.betting, 0
        for label in self.from_root(line.replace("/", " ").split()):
            if label not in betting.actions(node):
                raise GameError(
                    f"the line {line!r} has {label!r} where the choices are "
                    f"{', '.join(betting.actions(node)) or 'none'}"
                )
            node = betting.children[node][betting.actions(node).index(label)]
        if betting.player[node] < 0:
            raise GameError(f"nobody moves after the line {line!r}: the betting is over")
        return node


@functools.lru_cache(maxsize=4)
def factored_structure(betting: BettingTree, deck: Deck, name: str) -> FactoredStructure:
    """Lists the infosets of a tree with at most one deal. Boards and ranges share the result."""
    check_size(name, betting, len(deck.cards), deck.hand_size)
    hands, boards = deck.hands(), np.arange(len(deck.cards) if betting.street.any() else 1)
    unblocked = (hands[:, :, None] != boards).all(axis=1)
    # Before the deal, board 0 stands for all of them.
    exists = np.where(betting.street[:, None, None], unblocked, boards == 0)
    stand_in = np.where(unblocked.T, np.arange(len(hands)), -1)
    dealt = [Boards(np.zeros(1, np.int32)), Boards(0 * boards, stand_in)][
        : 1 + betting.street.max()
    ]
    rows, treeplexes = np.full(exists.shape, -1, np.int32), []
    for player in range(2):
        moves = betting.player == player
        cells = np.argwhere(exists & moves[:, None, None])
        node, hand, board = cells[_public_order(betting, hands, player, *cells.T)].T
        rows[node, hand, board] = np.arange(len(node))
        streets = lay_out_streets(betting.parent, betting.street, moves, dealt, len(hands))
        listed = tuple(rows[own.decisions, :, : own.count].transpose(2, 0, 1) for own in streets)
        treeplexes.append(
            PublicTreeplex(betting, Order(streets, listed), deck.hand_names(), deck.dealt)
        )
    rows[betting.street == 0] = rows[betting.street == 0, :, :1]
    return FactoredStructure(tuple(treeplexes), name, betting, deck, rows)


def check_size(game: str, betting: BettingTree, cards: int, hand_size: int) -> None:
    """Refuses a game with too many infosets, before anything is allocated."""
    before, after = np.bincount(betting.street[betting.player >= 0], minlength=2).tolist()
    infosets = math.comb(cards, hand_size) * (before + after * (cards - hand_size))
    if infosets > MAX_INFOSETS:
        raise GameError(f"{game} has {infosets:,} infosets, past the limit of {MAX_INFOSETS:,}")


def _public_order(
    betting: BettingTree,
    hands: Int[np.ndarray, "H cards"],
    player: int,
    node: Int[np.ndarray, " I"],
    hand: Int[np.ndarray, " I"],
    board: Int[np.ndarray, " I"],
) -> Int[np.ndarray, " I"]:
    """Sorts two-card infosets by hand, and one-card ones as the expanded tree first visits them."""
    if hands.shape[1] == 2:
        return np.lexsort((node, hand))
    own, dealt = hands[hand, 0], betting.street[node] > 0
    lowest = np.arange(3)[:, None]
    other = np.argmax((lowest != own) & ~(dealt & (lowest == board)), axis=0)
    # A deal's whole subtree is visited for one board before the next.
    nodes = np.arange(len(betting.labels))
    deal_or_self = np.maximum.accumulate(np.where(betting.street == 0, nodes, 0))
    first, second = (other, own) if player else (own, other)
    return np.lexsort((node, board, deal_or_self[node], second, first))
