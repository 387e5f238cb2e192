"""What a network is told about a hold'em player's cards."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.cards.deck import CARD_NAMES, RANKS
from jaxgames.cards.evaluator import CATEGORIES, hand_category, straights, strength_of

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
