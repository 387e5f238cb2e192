"""The static part of a postflop game, which names no card of the board. Host side, NumPy."""

import dataclasses
import functools
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxgames.cards.betting import BettingTree
from jaxgames.cards.deck import HAND_NAMES, HANDS
from jaxgames.forms.public.postflop.runouts import Runout, Suits, hands_with_suits, runouts
from jaxgames.forms.public.postflop.sizing import PostflopSizing
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.forms.public.treeplex import PublicTreeplex
from jaxgames.layouts.streets import Boards, Order, aligned, lay_out_streets


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PostflopStructure(PublicStructure):
    """All that is here is in abstract suits, as ``runouts`` explains.

    Attributes:
        pattern: How many cards of each suit the starting board has.
        hands: Each player's hands. Those that both players have come first, in the same order.
        runouts: The boards of each street.
        raked: Whether there is a rake.
        sizing: What the betting came from, for subgames; None if a stored game does not say.
    """

    betting: BettingTree
    pattern: Suits
    hands: tuple[Int[np.ndarray, " _"], ...]
    runouts: list[list[Runout]]
    raked: bool
    sizing: PostflopSizing | None = None

    def content(self) -> tuple[Any, ...]:
        return *super().content(), self.sizing

    def shape(self) -> tuple[Any, ...]:
        return self.betting.digest, self.pattern, self.symmetries, self.raked, *self.hands

    @property
    def symmetries(self) -> tuple[Suits, ...]:
        return self.runouts[0][0].symmetries

    @functools.cached_property
    def rivers(self) -> list[Int[np.ndarray, " _"]]:
        """Per street, a board of the last street that follows each of its boards."""
        found = [np.arange(len(self.runouts[-1]))]
        for street in reversed(self.runouts[1:]):
            found.insert(
                0, found[0][np.unique([own.above for own in street], return_index=True)[1]]
            )
        return found


def hands_in(held: np.ndarray) -> tuple[tuple[int, ...], ...]:
    """``PostflopStructure.hands``, from which of the 1,326 each player has."""
    shared = np.flatnonzero(held.all(axis=0)).tolist()
    return tuple((*shared, *np.flatnonzero(own & ~held.all(axis=0)).tolist()) for own in held)


@functools.lru_cache(maxsize=4)
def postflop_structure(
    betting: BettingTree,
    pattern: Suits,
    symmetries: tuple[Suits, ...],
    hands: tuple[tuple[int, ...], ...],
    raked: bool,
) -> PostflopStructure:
    streets, arrays = runouts(pattern, symmetries), tuple(np.array(own, np.int32) for own in hands)
    laid = []
    for player, own in enumerate(arrays):
        boards = [
            Boards(np.array([board.above for board in street], np.int32), _stand_ins(own, street))
            for street in streets
        ]
        boards[-1] = boards[-1]._replace(stand_in=None)
        moves = betting.player == player
        laid.append(lay_out_streets(betting.parent, betting.street, moves, boards, len(own)))
    treeplexes = [
        PublicTreeplex(betting, Order.plain(own), [HAND_NAMES[hand] for hand in held], _numbered)
        for own, held in zip(aligned(laid) if len(streets) > 1 else laid, hands, strict=True)
    ]
    return PostflopStructure(
        tuple(treeplexes), "postflop", betting, pattern, arrays, streets, raked
    )


def _stand_ins(hands: Int[np.ndarray, " H"], street: list[Runout]) -> Int[np.ndarray, "B H"] | None:
    column = np.zeros(len(HANDS), np.int32)
    column[hands] = np.arange(len(hands))
    by_symmetries = {
        symmetries: np.min([column[hands_with_suits(hands, suits)] for suits in symmetries], axis=0)
        for symmetries in {board.symmetries for board in street}
    }
    stand_ins = np.stack([by_symmetries[board.symmetries] for board in street])
    return None if (stand_ins == np.arange(len(hands))).all() else stand_ins


def _numbered(street: int, board: int) -> tuple[str, ...]:
    """The structure does not know the cards. ``PostflopGame.infosets`` gives the real names."""
    return (f"#{board}",) * street
