"""What a policy does and wins, hand by hand, at one node of hold'em. Host side, NumPy.

It reads only the rows on the way to the node and below it, one board at a time, and compiles
nothing. A vector over hands is in the order of the player's columns on the board at hand.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxgames.core.game import Game
from jaxgames.core.numbers import check_distributions
from jaxgames.core.policy_checks import TOLERANCE, Policy, checked_policy
from jaxgames.errors import GameError
from jaxgames.games.betting import FOLD, SHOWDOWN
from jaxgames.poker.cards import (
    HAND_NAMES,
    HANDS,
    blocked_by,
    compatible_hands,
    format_cards,
)
from jaxgames.poker.lines import Lines, RealBoard
from jaxgames.poker.runouts import Suits, hands_with_suits
from jaxgames.rules.public_tree import DEAL

Own = Float[np.ndarray, "T own"]
Other = Float[np.ndarray, "T other"]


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

    def leads(self, street: int, board: int) -> Float[np.ndarray, "first second"]:
        """How much more often each hand of player 0 beats each of player 1 than it loses to it."""
        runouts, rivers = self.lines.runouts, [board]
        here, start = runouts[street][board], self.lines.boards[street].shape[1]
        for later in runouts[street + 1 :]:
            above = set(rivers)
            rivers = [river for river, runout in enumerate(later) if runout.above in above]
        copies = np.array([runouts[-1][river].copies // here.copies for river in rivers])
        total = sum(
            count * _net_wins(*(own[rivers][copies == count] for own in self.strength))
            for count in set(copies.tolist())
        )
        # A river that stands for others counts with the hands of each of their suits.
        images = (np.ix_(*self._with_suits(suits)) for suits in here.symmetries)
        return sum(total[image] for image in images) / (
            len(here.symmetries) * math.perm(48 - start, 5 - start)
        )

    def _with_suits(self, suits: Suits) -> Iterator[Int[np.ndarray, " _"]]:
        """Per player, the column of each hand after a change of the abstract suits."""
        real = self.lines.suits[np.array(suits)[np.argsort(self.lines.suits)]]
        for hands in self.lines.hands:
            column = np.zeros(len(HANDS), int)
            column[hands] = np.arange(len(hands))
            yield column[hands_with_suits(hands, real)]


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


class Play:
    """A policy in a game of hold'em."""

    def __init__(self, game: Game, policy: Policy) -> None:
        if (holdem := as_holdem(game)) is None:
            raise GameError(f"expected one river or postflop game in factored form, not {game!r}")
        self.holdem, self.lines = holdem, holdem.lines
        self.betting = self.lines.structure.tree
        policy = checked_policy(game, policy, distributions=False, batched=False)
        self._tables = [np.asarray(rows) for rows in game.complete(policy)]
        self._on_board = functools.lru_cache(maxsize=4)(self._read_board)
        compatible = compatible_hands()[np.ix_(*self.lines.hands)].astype(float)
        self._compatible = compatible.T, compatible
        self._leads = functools.lru_cache(maxsize=2)(
            lambda street, board: holdem.leads(street, board) * compatible
        )

    def probabilities(self, node: int, deal: RealBoard) -> Float[np.ndarray, "H A"]:
        """What the mover does with each hand."""
        return self._on_board(deal.street, deal.board)[node]

    def weights(self, node: int, deal: RealBoard) -> list[Float[np.ndarray, " _"]]:
        """Each player's range after the line to a node, without the hands that the board blocks."""
        free = ~blocked_by(self.lines.boards[deal.street][deal.board])
        weights = [
            (own * free)[hands]
            for own, hands in zip(self.holdem.ranges, self.lines.hands, strict=True)
        ]
        while node:
            above = int(self.betting.parent[node])
            if (player := self.betting.player[above]) == DEAL:
                # The board before is alike under a change of suits, so the columns stay.
                board = self.lines.runouts[deal.street][deal.board].above
                deal = RealBoard(deal.street - 1, board, deal.suits)
            else:
                action = self.betting.children[above].index(node)
                weights[player] = weights[player] * self.probabilities(above, deal)[:, action]
            node = above
        return weights

    def facing(
        self, player: int, other: Float[np.ndarray, "*T other"]
    ) -> Float[np.ndarray, "*T own"]:
        """For each hand, the total weight of the other's hands that it does not block."""
        return other @ self._compatible[player]

    def lead(self, player: int, deal: RealBoard, other: Other) -> Own:
        """The weight of the hands that each hand beats, less that of those that beat it."""
        leads = self._leads(deal.street, deal.board)
        return -(other @ leads) if player else other @ leads.T

    def values(self, player: int, nodes: Sequence[int], deal: RealBoard) -> Own:
        """Each hand's payoff from some nodes on, summed over the other's ``weights`` at each."""
        other = np.array([self.weights(node, deal)[1 - player] for node in nodes])
        return self.winnings(player, nodes, deal, other)

    def winnings(self, player: int, tops: Sequence[int], deal: RealBoard, other: Other) -> Own:
        """Each hand's payoff from some nodes on, summed over the other's weights there."""
        own = np.ones(len(self.lines.hands[player]))
        pending: list[tuple[Any, ...]] = [(k, top, own, other[k]) for k, top in enumerate(tops)]
        ends: dict[int, list[Any]] = {}
        while pending:
            k, node, own, others = entry = pending.pop()
            if (mover := int(self.betting.player[node])) < 0:
                ends.setdefault(mover, []).append(entry)
                continue
            for child, p in zip(
                self.betting.children[node], self.probabilities(node, deal).T, strict=True
            ):
                reach = (own * p, others) if mover == player else (own, others * p)
                pending.append((k, child, *reach))
        total = np.zeros((len(tops), len(own)))
        for kind, entries in ends.items():
            top, nodes, own, others = map(np.array, zip(*entries, strict=True))
            paid = own * self._paid(player, kind, nodes, deal, others)
            total += (top == np.arange(len(tops))[:, None]) @ paid
        return total

    def _paid(
        self, player: int, kind: int, nodes: np.ndarray, deal: RealBoard, other: Other
    ) -> Own:
        stakes, rakes = self.holdem.stakes[nodes, None], self.holdem.rakes[nodes, None]
        if kind == FOLD:
            folds = self.betting.moved_last[nodes, None] == player
            return np.where(folds, -stakes, stakes - rakes) * self.facing(player, other)
        if kind == SHOWDOWN:
            taken = rakes / 2 * self.facing(player, other) if rakes.any() else 0
            return (stakes - rakes / 2) * self.lead(player, deal, other) - taken
        later = functools.partial(self.winnings, player, (nodes + 1).tolist())
        return self._over_cards(player, deal, other, later)

    def _over_cards(
        self, player: int, deal: RealBoard, other: Other, later: Callable[[RealBoard, Other], Own]
    ) -> Own:
        """The mean of ``later`` over the cards that can come. Equivalent ones share its result."""
        lines = self.lines
        found: dict[int, np.ndarray] = {}
        column = np.zeros(len(HANDS), int)
        column[lines.hands_at(deal, player)] = np.arange(len(lines.hands[player]))
        total, following = np.zeros((len(other), len(lines.hands[player]))), lines.following(deal)
        for after in following.values():
            if after.board not in found:
                free = ~blocked_by(lines.boards[after.street][after.board])
                value = later(after, other * free[lines.hands[1 - player]])
                found[after.board] = value * free[lines.hands[player]]
            total[:, column[lines.hands_at(after, player)]] += found[after.board]
        # The players hold four of those cards.
        return total / (len(following) - 4)

    def _read_board(self, street: int, board: int) -> dict[int, Float[np.ndarray, "H _"]]:
        found: dict[int, np.ndarray] = {}
        for player, treeplex in enumerate(self.lines.structure.treeplexes):
            nodes = treeplex.order.streets[street].decisions.tolist()
            rows = self._tables[player][treeplex.rows_on(street, board)]
            widths = np.array([len(self.betting.children[node]) for node in nodes], int)
            legal = np.broadcast_to(np.arange(rows.shape[-1]) < widths[:, None, None], rows.shape)

            def place(index: tuple[int, ...], player: int = player, nodes: Any = nodes) -> str:
                node, column = divmod(index[0], len(self.lines.hands[player]))
                line = " ".join(filter(None, self.betting.lines[nodes[node]]))
                return (
                    f"the probabilities of player {player} with "
                    f"{HAND_NAMES[self.lines.hands[player][column]]} on "
                    f"{format_cards(self.lines.boards[street][board])} after {line!r}"
                )

            flat = (x.reshape(-1, rows.shape[-1]) for x in (rows, legal))
            check_distributions(next(flat), next(flat), place, TOLERANCE)
            found |= {node: rows[k, :, : widths[k]] for k, node in enumerate(nodes)}
        return found
