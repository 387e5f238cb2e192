"""Sums over the opponent's hands that share no card with one's own, for a whole deck's hands.

Axis letters: H hands, T terminals; G cards, each with M holders.
"""

import numpy as np
from jaxtyping import Array, Int, Real

from jaxgames.layouts.gathers import stored, take, total, without_residue

Hands = Int[np.ndarray, "H cards"]
Reach = Real[Array, "H *T"]


def compatible_sum(hands: Hands, reach: Reach) -> Reach:
    """For each hand, the total reach of the hands that it does not block."""
    everyone = stored(total(reach))
    if hands.shape[1] == 1:
        return everyone - reach
    per_card = stored(total(take(reach, _holders(hands))))
    # The same hand holds both cards, so it was removed twice.
    return everyone - take(per_card, hands[:, 0]) - take(per_card, hands[:, 1]) + reach


def compatible_mass(hands: Hands, reach: Reach) -> Reach:
    """``compatible_sum``, but zero where it is only rounding, so that nothing divides by that."""
    return without_residue(compatible_sum(hands, reach), 16 * abs(reach).sum(axis=0))


def _holders(hands: Hands) -> Int[np.ndarray, "M G"]:
    """The hands that hold each card."""
    by_card = np.argsort(hands, axis=None, kind="stable") // hands.shape[1]
    return by_card.reshape(hands.max() + 1, -1).T
