"""Ranks poker hands by bit operations on sets of ranks, in NumPy or in JAX.

A set of ranks is a 13-bit integer, with the deuce lowest. Two sets of one size compare as poker
compares them, highest card first, so a hand's strength is its category, then the set of ranks that
make it, then the set of its kickers.
"""

import functools
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxgames.errors import GameError
from jaxgames.tracing import is_visible

CATEGORIES = (
    "high card",
    "pair",
    "two pair",
    "three of a kind",
    "straight",
    "flush",
    "full house",
    "four of a kind",
    "straight flush",
)
_SET_BITS = 13

Integers = TypeVar("Integers", np.ndarray, jax.Array)


def hand_strength(cards: Integers) -> Integers:
    """The strength of the best five among up to seven cards. The larger wins; equal ones split.

    Args:
        cards: ``[..., cards]`` distinct numbers ``4 * rank + suit``, where -1 stands for no card.
            A NumPy array is evaluated by NumPy, and a JAX array by JAX.

    Returns:
        One int32 per hand.

    Raises:
        GameError: A hand has a card twice, or a number that is no card. A traced one gets -1.
    """
    xp: Any = jnp if isinstance(cards, jax.Array) else np
    distinct = sum(xp.bitwise_count(suit) for suit in suit_sets(cards))
    valid = (distinct == (cards != -1).sum(axis=-1)) & (cards < 4 * _SET_BITS).all(axis=-1)
    if is_visible(valid) and not valid.all():
        wrong = np.asarray(cards)[~np.asarray(valid)][0].tolist()
        raise GameError(f"a hand is distinct cards from 0 to 51, and -1 for none, not {wrong}")
    return xp.where(valid, strength_of(cards), -1)


def strength_of(cards: Integers) -> Integers:
    """``hand_strength`` of cards that are known to be distinct."""
    xp: Any = jnp if isinstance(cards, jax.Array) else np
    clubs, diamonds, hearts, spades = suits = suit_sets(cards)
    held = clubs | diamonds | hearts | spades
    pairs = (clubs & diamonds) | (hearts & spades) | ((clubs | diamonds) & (hearts | spades))
    trips = (clubs & diamonds & (hearts | spades)) | (hearts & spades & (clubs | diamonds))
    quads = clubs & diamonds & hearts & spades
    flush: Any = sum(xp.where(xp.bitwise_count(suit) >= 5, suit, 0) for suit in suits)

    def highest(count: int, ranks: Any) -> Any:
        return xp.asarray(_highest_table(count))[ranks]

    two_pairs, best_trips = highest(2, pairs), highest(1, trips)
    filling = highest(1, pairs & ~best_trips)
    made_and_kickers = (
        (highest(5, held), 0),
        (pairs, highest(3, held & ~pairs)),
        (xp.where(xp.bitwise_count(pairs) >= 2, two_pairs, 0), highest(1, held & ~two_pairs)),
        (trips, highest(2, held & ~trips)),
        (highest(1, straights(held)), 0),
        (highest(5, flush), 0),
        (xp.where(filling > 0, best_trips, 0), filling),
        (quads, highest(1, held & ~quads)),
        (highest(1, straights(flush)), 0),
    )
    strength = xp.zeros_like(held)
    for category, (made, kickers) in enumerate(made_and_kickers):
        score = (category << 2 * _SET_BITS) | (made << _SET_BITS) | kickers
        strength = xp.where(made > 0, score, strength)
    return strength


def hand_category(strength: Integers) -> Integers:
    """The position in ``CATEGORIES`` of a strength, from high card to straight flush."""
    return strength >> 2 * _SET_BITS


def suit_sets(cards: Integers) -> list[Integers]:
    """Per suit, the set of its ranks among ``cards``."""
    bits = (cards >= 0).astype(np.int32) << (abs(cards) // 4).astype(np.int32)
    return [(bits * (cards % 4 == suit)).sum(axis=-1, dtype=np.int32) for suit in range(4)]


def straights(ranks: Integers) -> Integers:
    """One bit for each run of five in a set of ranks; a higher run has a higher bit."""
    with_low_ace = (ranks << 1) | (ranks >> (_SET_BITS - 1))
    runs = with_low_ace
    for shift in range(1, 5):
        runs = runs & (with_low_ace >> shift)
    return runs


@functools.cache
def _highest_table(count: int) -> np.ndarray:
    """For every set of ranks, its ``count`` highest members."""
    ranks = np.arange(1 << _SET_BITS, dtype=np.int32)
    for _ in range(_SET_BITS - count):
        ranks = np.where(np.bitwise_count(ranks) > count, ranks & (ranks - 1), ranks)
    return ranks
