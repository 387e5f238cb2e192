"""A game of hold'em as NumPy arrays, and who wins its showdowns. Host side."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real

from jaxgames.core.game import Game
from jaxgames.poker.cards import HANDS
from jaxgames.poker.lines import Lines
from jaxgames.poker.runouts import Suits, hands_with_suits


class Holdem(NamedTuple):
    """One game from ``postflop`` or ``river_poker``, on the host.

    Attributes:
        strength: Per player, that of each hand on each board of the river.
    """

    lines: Lines
    ranges: Float[np.ndarray, "2 1326"]
    strength: Sequence[Float[np.ndarray, "B _"]]
    stakes: Float[np.ndarray, " N"]
    rakes: Float[np.ndarray, " N"]

    @property
    def pot(self) -> float:
        return 2 * float(self.stakes[0])

    def leads(self, street: int, board: int) -> Real[np.ndarray, "first second"]:
        """How much more often each hand of player 0 beats each of player 1 than it loses to it."""
        runouts, rivers = self.lines.runouts, [board]
        if street + 1 == len(runouts):
            return _net_wins(*(own[rivers] for own in self.strength))
        here, start = runouts[street][board], self.lines.boards[street].shape[1]
        for later in runouts[street + 1 :]:
            above = set(rivers)
            rivers = [river for river, runout in enumerate(later) if runout.above in above]
        copies = np.array([runouts[-1][river].copies // here.copies for river in rivers])
        total: Any = sum(
            count * _net_wins(*(own[rivers][copies == count] for own in self.strength))
            for count in set(copies.tolist())
        )
        # A river that stands for others counts with the hands of each of their suits.
        images = (np.ix_(self.columns(0, s), self.columns(1, s)) for s in here.symmetries)
        return np.mean([total[image] for image in images], 0) / math.perm(48 - start, 5 - start)

    def columns(self, player: int, suits: Suits) -> Int[np.ndarray, " _"]:
        """The column of each of a player's hands, after a change of the abstract suits."""
        hands, column = self.lines.hands[player], np.zeros(len(HANDS), int)
        column[hands] = np.arange(len(hands))
        real = self.lines.suits[np.array(suits)[np.argsort(self.lines.suits)]]
        return column[hands_with_suits(hands, real)]


def _net_wins(
    first: Float[np.ndarray, "B first"], second: Float[np.ndarray, "B second"]
) -> Int[np.ndarray, "first second"]:
    """On how many boards each hand beats each other, less on how many it loses to it."""
    # Small integers are several times as fast. A blocked hand has strength 0, and never loses.
    wins = [own.astype(np.int16) for own in (first, second)]
    loses = [np.where(own > 0, own, np.iinfo(np.int16).max) for own in wins]
    total = np.zeros((first.shape[1], second.shape[1]), np.int32)
    for start in range(0, len(first), most := np.iinfo(np.int8).max):
        part = np.zeros(total.shape, np.int8)
        for board in range(len(first))[start : start + most]:
            part += (wins[0][board, :, None] > loses[1][board]).view(np.int8)
            part -= (loses[0][board, :, None] < wins[1][board]).view(np.int8)
        total += part
    return total


def as_holdem(game: Any) -> Holdem | None:
    """The hold'em under any locks; None for a batch, or for another game."""
    base: Any = game.unlocked if isinstance(game, Game) else None
    if not getattr(base, "board", None):
        return None
    tables = {name: np.asarray(table) for name, table in base.tables.items()}
    strength = base.structure.deal.strengths(tables)
    ranges, stakes = (tables[name].astype(float) for name in ("ranges", "stakes"))
    rakes = tables.get("rakes", 0 * stakes).astype(float)
    return Holdem(base.names.lines, ranges, (strength[0], strength[-1]), stakes, rakes)
