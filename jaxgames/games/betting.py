"""The rules of betting, for every poker game here, and their public tree."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from jaxgames.errors import GameError
from jaxgames.rules.public_tree import COMPARISON, CONSTANT, DEAL, PublicTree
from jaxgames.rules.tree import Labels

FOLD, SHOWDOWN = CONSTANT, COMPARISON
# Every node costs a row per hand, so this is already millions of infosets on a river.
MAX_BETTING_NODES = 5_000
# Each node's name holds its line, so names grow with the square of this.
MAX_LINE = 1_024


class Spot(NamedTuple):
    """A moment of the betting.

    Attributes:
        player: Who moves, or ``DEAL``, ``FOLD`` or ``SHOWDOWN``.
        waiting: Who moves after that in this round, unless somebody bets.
        street: The betting round, from 0.
        stake: What each player who is still in put in before this round.
        paid: What each has put in during this round.
        lost: What each who folded left in the pot, and None for the others.
        bets: How many bets and raises this round has seen.
        stack: What each player had left as this round began.
        caller: Who ended the round before with a call, if anybody did.
    """

    player: int
    waiting: tuple[int, ...]
    street: int
    stake: float
    paid: tuple[float, ...]
    lost: tuple[float | None, ...]
    bets: int = 0
    stack: float = math.inf
    caller: int | None = None

    @classmethod
    def opening(cls, stake: float, lost: Sequence[float | None], street: int = 0) -> Self:
        """The start of a round, which the first player who is still in opens."""
        first, *waiting = (player for player, amount in enumerate(lost) if amount is None)
        return cls(first, tuple(waiting), street, stake, (0.0,) * len(lost), tuple(lost))

    @property
    def bet(self) -> float:
        """The bet to match."""
        return max(self.paid)

    @property
    def called(self) -> float:
        """How much of it the mover has matched."""
        return self.paid[self.player]

    @property
    def totals(self) -> tuple[float, ...]:
        """What each player has in the pot."""
        pairs = zip(self.paid, self.lost, strict=True)
        return tuple(self.stake + paid if lost is None else lost for paid, lost in pairs)


# The bets or raises on offer at a spot: each label, and the amount that it brings the bet to.
Sizing = Callable[[Spot], Mapping[str, float]]


def limit_sizing(sizes: Sequence[float], cap: int) -> Sizing:
    """One size of bet and raise for each round, of which a round allows ``cap``."""
    return lambda spot: (
        {"raise" if spot.bets else "bet": spot.bet + sizes[spot.street]} if spot.bets < cap else {}
    )


def moves(spot: Spot, sizing: Sizing, streets: int) -> dict[str, Spot]:
    """What can follow a spot, by label, in a game of ``streets`` rounds."""
    if spot.player == DEAL:
        dealt = Spot.opening(spot.stake + spot.bet, spot.lost, spot.street + 1)
        dealt = dealt._replace(stack=spot.stack - spot.bet, caller=spot.caller)
        ending = DEAL if dealt.street + 1 < streets else SHOWDOWN
        return {"": dealt if dealt.stack > 0 else dealt._replace(player=ending)}
    if (player := spot.player) < 0:
        return {}

    def own(values: tuple[Any, ...], value: float) -> tuple[Any, ...]:
        return *values[:player], value, *values[player + 1 :]

    def passed_on(after: Spot) -> Spot:
        if after.lost.count(None) == 1:
            return after._replace(player=FOLD)
        if not after.waiting:
            ending = DEAL if spot.street + 1 < streets else SHOWDOWN
            return after._replace(player=ending, caller=player if after.bet else None)
        return after._replace(player=after.waiting[0], waiting=after.waiting[1:])

    offers = {"check": spot}
    if spot.called < spot.bet:
        folded = spot._replace(lost=own(spot.lost, spot.totals[player]))
        offers = {"fold": folded, "call": spot._replace(paid=own(spot.paid, spot.bet))}
    others = (*range(player + 1, len(spot.lost)), *range(player))
    raised = spot._replace(
        waiting=tuple(p for p in others if spot.lost[p] is None), bets=spot.bets + 1
    )
    offers |= {
        label: raised._replace(paid=own(spot.paid, to)) for label, to in sizing(spot).items()
    }
    return {label: passed_on(after) for label, after in offers.items()}


def unfold(first: Spot, sizing: Sizing, streets: int) -> Iterator[tuple[int, Labels, Spot]]:
    """Every spot from ``first`` on, depth first, with its parent's number and the line to it."""
    pending: list[tuple[int, Labels, Spot]] = [(-1, (), first)]
    for node in itertools.count():
        if not pending:
            return
        yield (entry := pending.pop())
        _, line, spot = entry
        following = reversed(moves(spot, sizing, streets).items())
        pending += [(node, (*line, label), after) for label, after in following]


def betting_tree(
    ante: float,
    sizing: Sizing,
    *,
    streets: int = 1,
    stack: float = math.inf,
    max_nodes: int = MAX_BETTING_NODES,
    first: Spot | None = None,
) -> tuple[PublicTree, Float[np.ndarray, " N"]]:
    """The tree for two players, and what the loser would pay if the hand ended at each node."""
    walk = unfold(first or Spot.opening(ante, (None, None))._replace(stack=stack), sizing, streets)
    nodes: list[tuple[int, str, Spot]] = []
    for parent, line, spot in walk:
        if len(nodes) == max_nodes or len(line) > MAX_LINE:
            excess = f"more than {max_nodes:,} nodes"
            if len(line) > MAX_LINE:
                excess = f"a line of more than {MAX_LINE:,} moves"
            raise GameError(f"the betting tree has {excess}; allow fewer bet sizes or raises")
        nodes.append((parent, line[-1] if line else "", spot))
    parents, labels, spots = zip(*nodes, strict=True)
    players = np.array([spot.player for spot in spots], np.int32)
    stakes = np.array([min(spot.totals) for spot in spots])
    return PublicTree(np.array(parents, np.int32), players, labels), stakes
