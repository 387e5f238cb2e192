"""The cards to come, with one board for all that differ only by suit. Host side, NumPy.

Suits are renumbered so that the board's longest comes first. What is built from these abstract
suits depends on the board's pattern alone, so that boards of one pattern share compiled code.

A symmetry is a permutation of the suits that changes neither the board nor a range. Dealing a card
keeps those that fix its suit. Of cards that a symmetry exchanges only one is dealt, and counts for
all; of hands that one exchanges, one stands in for all until the last street.
"""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxgames.poker.cards import HAND_OF, HANDS

Suits = tuple[int, ...]

SAME_SUITS: Suits = (0, 1, 2, 3)


class Runout(NamedTuple):
    """One board of a street.

    Attributes:
        above: The board of the street before.
        dealt: The cards since the start. A card is its suit, and its place among the ranks of
            that suit which the starting board leaves.
        copies: How many runouts it stands for.
        symmetries: Those that are left.
    """

    above: int
    dealt: tuple[tuple[int, int], ...]
    copies: int
    symmetries: tuple[Suits, ...]


def abstract_suits(board: Int[np.ndarray, " cards"]) -> Suits:
    """The real suit that each abstract one stands for."""
    ranks = [sorted(board[board % 4 == suit] // 4, reverse=True) for suit in range(4)]
    return tuple(sorted(range(4), key=lambda suit: (len(ranks[suit]), ranks[suit]), reverse=True))


def with_suits(cards: Int[np.ndarray, "..."], suits: Suits | np.ndarray) -> Int[np.ndarray, "..."]:
    """The cards with each suit ``s`` changed to ``suits[s]``."""
    return cards - cards % 4 + np.asarray(suits)[cards % 4]


def hands_with_suits(
    hands: Int[np.ndarray, " H"], suits: Suits | np.ndarray
) -> Int[np.ndarray, " H"]:
    return HAND_OF[*with_suits(HANDS[hands], suits).T]


def symmetries_of(
    board: Int[np.ndarray, " cards"], ranges: Float[np.ndarray, "2 1326"]
) -> tuple[Suits, ...]:
    everyone = np.arange(len(HANDS))
    return tuple(
        suits
        for suits in itertools.permutations(SAME_SUITS)
        if set(with_suits(board, suits)) == set(board)
        and np.array_equal(ranges[:, hands_with_suits(everyone, suits)], ranges)
    )


def runouts(pattern: Suits, symmetries: tuple[Suits, ...]) -> list[list[Runout]]:
    """The boards of each street, after a board with ``pattern[s]`` cards of each suit."""
    streets = [[Runout(0, (), 1, symmetries)]]
    for _ in range(5 - sum(pattern)):
        streets.append([])
        for (above, before), suit in itertools.product(enumerate(streets[-2]), range(4)):
            alike = {suits[suit] for suits in before.symmetries}
            left = tuple(suits for suits in before.symmetries if suits[suit] == suit)
            streets[-1] += [
                Runout(above, (*before.dealt, (suit, place)), before.copies * len(alike), left)
                for place in range(13 - pattern[suit])
                if suit == min(alike) and (suit, place) not in before.dealt
            ]
    return streets


def cards_of(board: Int[np.ndarray, " cards"], street: list[Runout]) -> Int[np.ndarray, "B _"]:
    """The whole of each board of a street, in abstract suits."""
    left = [[card for card in range(suit, 52, 4) if card not in board] for suit in range(4)]
    return np.array([[*board, *(left[s][place] for s, place in own.dealt)] for own in street])


def stand_ins(hands: Int[np.ndarray, " H"], street: list[Runout]) -> Int[np.ndarray, "B H"] | None:
    """Per board, the first of the equivalent hands; None if no two are equivalent."""
    column = np.zeros(len(HANDS), np.int32)
    column[hands] = np.arange(len(hands))
    by_symmetries = {
        symmetries: np.min([column[hands_with_suits(hands, suits)] for suits in symmetries], axis=0)
        for symmetries in {board.symmetries for board in street}
    }
    found = np.stack([by_symmetries[board.symmetries] for board in street])
    return None if (found == np.arange(len(hands))).all() else found
