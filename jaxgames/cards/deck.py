"""The 52 cards and the 1,326 two-card hands, and how they are written."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.errors import GameError

RANKS = "23456789TJQKA"
SUITS = "cdhs"
# A card is the number 4 * rank + suit.
CARD_NAMES = tuple(rank + suit for rank in RANKS for suit in SUITS)


def all_hands(cards: int, size: int) -> Int[np.ndarray, "H size"]:
    """Every hand from a deck, in the public order: from the highest cards down."""
    return np.array(list(itertools.combinations(reversed(range(cards)), size)), np.int32)


# From AsAh down to 2d2c.
HANDS = all_hands(len(CARD_NAMES), 2)
HAND_NAMES = tuple(CARD_NAMES[high] + CARD_NAMES[low] for high, low in HANDS.tolist())


def parse_cards(text: str) -> Int[np.ndarray, " cards"]:
    """Reads cards such as ``"KhTc7d"`` as the numbers ``4 * rank + suit``.

    Ranks are ``23456789TJQKA`` and suits ``cdhs``, in either case. Spaces and commas are skipped.

    Raises:
        GameError: A card is malformed or repeated.
    """
    if not isinstance(text, str):
        raise GameError(f"cards are written as text such as 'KhTc7d', not as {text!r}")
    letters = "".join(text.replace(",", " ").split())
    cards: list[int] = []
    for start in range(0, len(letters), 2):
        written = letters[start : start + 2]
        if written.capitalize() not in CARD_NAMES:
            raise GameError(
                f"{written!r} in {text!r} is not a card: write a rank of {RANKS}, "
                f"then a suit of {SUITS}"
            )
        card = CARD_NAMES.index(written.capitalize())
        if card in cards:
            raise GameError(f"the card {written!r} is repeated in {text!r}")
        cards.append(card)
    return np.array(cards, np.int32)


def format_cards(cards: Iterable[int]) -> str:
    return "".join(CARD_NAMES[card] for card in cards)


def format_board(cards: Sequence[int]) -> str:
    """The flop from high to low, and then the turn and the river."""
    return " ".join(CARD_NAMES[card] for card in (*sorted(cards[:3], reverse=True), *cards[3:]))


def blocked_by(cards: Int[np.ndarray, " cards"]) -> Bool[np.ndarray, " 1326"]:
    """Which hands hold one of ``cards``."""
    return np.isin(HANDS, cards).any(axis=-1)


def compatible_hands() -> Bool[np.ndarray, "1326 1326"]:
    """Which two hands share no card."""
    cards = (1 << HANDS.astype(np.int64)).sum(axis=1)
    return cards[:, None] & cards == 0


def rivers(turn: str) -> list[str]:
    """The 48 boards that complete a four-card board, from the 2c up to the As."""
    cards = parse_cards(turn)
    if len(cards) != 4:
        raise GameError(f"a turn has 4 cards, but {turn!r} has {len(cards)}")
    return [format_cards([*cards, card]) for card in range(len(CARD_NAMES)) if card not in cards]
