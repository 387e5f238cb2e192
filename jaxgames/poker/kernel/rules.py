"""A game's locks, as the rows that a kernel reads at the nodes that have any."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int


class Rules(NamedTuple):
    """One player's locks. A site is a decision on a board.

    Attributes:
        sites: For each street, board and decision, its first row among those of ``fixed``, or -1.
            It is empty if there are no locks.
        fixed: The probability of each action for each hand, and -1 where that is free.
    """

    sites: Int[np.ndarray | Array, " _"]
    fixed: Float[np.ndarray | Array, "_ A H"]


def rules_of(game: Any) -> tuple[Rules, ...]:
    found = [Rules(np.zeros(0, np.int32), np.zeros((0, 0, 0), game.dtype))] * 2
    for player, own in enumerate(() if game is game.unlocked else game.structure.sites):
        if len(own.rows):
            fixed, numbers = game.fixed_at_sites(player), np.concatenate(own.numbers, axis=None)
            sites = np.where(numbers < 0, -1, numbers * fixed.shape[1]).astype(np.int32)
            found[player] = Rules(sites, fixed)
    return tuple(found)
