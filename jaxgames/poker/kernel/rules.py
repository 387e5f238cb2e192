"""A game's locks, as the rows that a kernel reads at the nodes that have any."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.core.game import Game
from jaxgames.poker.kernel.plan import Plan


class Rules(NamedTuple):
    """One player's locks. A site is a decision on a board.

    Attributes:
        sites: For each street, board and decision, its first row among those of ``fixed``, or -1.
            It is empty if there are no locks.
        fixed: The probability of each action for each hand, and -1 where that is free.
    """

    sites: Int[np.ndarray | Array, " _"]
    fixed: Float[np.ndarray | Array, "_ A H"]


def rules_of(game: Game, plan: Plan) -> tuple[Rules, ...]:
    free = Rules(np.zeros(0, np.int32), np.zeros((0, 0, 0), game.dtype))
    if game is game.unlocked:
        return free, free
    return tuple(_locks(game, p) if own.any() else free for p, own in enumerate(game.locked))


def _locks(game: Any, player: int) -> Rules:
    own, locked = game.base.treeplexes[player], game.locked[player]
    marked, chosen = [], []
    for number, street in enumerate(own.order.streets):
        for board in range(street.count):
            rows = own.rows_on(number, board)
            marked.append(locked[rows].any(axis=1))
            chosen.append(rows[marked[-1]])
    is_site, rows, given = (
        np.concatenate(marked),
        np.concatenate(chosen),
        game.probabilities[player],
    )
    sites = np.where(is_site, (np.cumsum(is_site) - 1) * own.shape[1], -1).astype(np.int32)
    fixed = given.__array_namespace__().where(locked[rows, None], given[rows], -1)
    return Rules(sites, fixed.swapaxes(1, 2))
