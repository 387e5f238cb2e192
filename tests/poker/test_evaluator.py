import itertools
import math

import jax
import numpy as np
import pytest

from jaxgames.poker.cards import (
    CARD_NAMES,
    CATEGORIES,
    HANDS,
    hand_category,
    hand_strength,
    parse_cards,
    ranked,
)

# From high card to straight flush, as in any table of poker probabilities.
COUNTS = {
    5: [1302540, 1098240, 123552, 54912, 10200, 5108, 3744, 624, 40],
    7: [23294460, 58627800, 31433400, 6461620, 6180020, 4047644, 3473184, 224848, 41584],
}


def combinations(items, size):
    return np.array(list(itertools.combinations(items, size)), np.int32)


def count_categories(cards, weights=None):
    return np.bincount(hand_category(hand_strength(cards)), weights, len(CATEGORIES))


def without_flush(ranks):
    """Cards of the given ranks, whose suits go round so that none repeats and no flush forms."""
    return 4 * np.sort(ranks) + np.arange(ranks.shape[1]) % 4


@pytest.mark.parametrize("size", [5, 7])
def test_category_counts_over_all_hands(size):
    # Suits matter only in a flush: count each multiset of ranks once, then correct the flushes.
    ranks = np.array(list(itertools.combinations_with_replacement(range(13), size)))
    copies = (ranks[:, :, None] == np.arange(13)).sum(axis=1)
    suitings = np.array([math.comb(4, k) for k in range(size + 1)])[copies].prod(axis=1)
    counts = count_categories(without_flush(ranks[suitings > 0]), suitings[suitings > 0])
    for length in range(5, size + 1):
        clubs = combinations(range(0, 52, 4), length)
        others = combinations([card for card in range(52) if card % 4], size - length)
        flushes = np.hstack([clubs.repeat(len(others), 0), np.tile(others, (len(clubs), 1))])
        counts += 4 * (count_categories(flushes) - count_categories(without_flush(flushes // 4)))
    assert counts.tolist() == COUNTS[size]


@pytest.mark.parametrize("size", [5, 6, 7])
def test_order_and_ties_equal_treys(size):
    treys = pytest.importorskip("treys")
    rng = np.random.default_rng(size)
    # Thin decks make the rare categories common.
    decks = [np.arange(52), np.r_[0:16, 48:52], np.r_[0:52:4, 1:52:4]]
    hands = np.vstack([rng.permuted(np.tile(d, (2000, 1)), axis=1)[:, :size] for d in decks])
    theirs, evaluator = [treys.Card.new(name) for name in CARD_NAMES], treys.Evaluator()
    expected = [-evaluator.evaluate([theirs[card] for card in hand], []) for hand in hands]
    strengths = hand_strength(hands)
    assert set(hand_category(strengths)) == set(range(len(CATEGORIES)))
    np.testing.assert_array_equal(
        np.unique(strengths, return_inverse=True)[1], np.unique(expected, return_inverse=True)[1]
    )


def test_ranking_on_boards_numbers_the_strengths_of_the_hands_that_they_allow():
    rng = np.random.default_rng(0)
    boards = rng.permuted(np.tile(np.r_[0:24, 24:52:4], (70, 1)), axis=1)[:, :5]
    boards, holes = np.vstack([boards, boards[:9, ::-1]]), HANDS[rng.integers(1326, size=300)]
    seven = np.array([[[*board, *hole] for hole in holes] for board in boards])
    possible = (np.diff(np.sort(seven)) > 0).all(axis=-1)
    expected = np.zeros(possible.shape, int)
    expected[possible] = 1 + np.unique(hand_strength(seven[possible]), return_inverse=True)[1]
    np.testing.assert_array_equal(ranked(boards, holes), expected)


def test_jax_equals_numpy_and_absent_cards_are_skipped():
    hands = np.random.default_rng(0).permuted(np.tile(np.arange(52), (500, 1)), axis=1)[:, :7]
    padded = np.where(np.arange(7) < 5, hands, -1).astype(np.int8)
    np.testing.assert_array_equal(jax.jit(hand_strength)(padded), hand_strength(hands[:, :5]))
    assert CATEGORIES[hand_category(hand_strength(parse_cards("AsAh")))] == "pair"


def test_cards_that_are_no_hand_are_refused_or_marked():
    wrong = np.array([[7, 7], [7, 52], [7, -2]])
    for cards in wrong:
        with pytest.raises(ValueError, match="distinct cards from 0 to 51"):
            hand_strength(cards)
    assert jax.jit(hand_strength)(wrong).tolist() == [-1] * 3
