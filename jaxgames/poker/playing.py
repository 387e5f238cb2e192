"""What a policy does and wins, hand by hand, at one node of hold'em. Host side, NumPy.

It reads only the rows on the way to the node and below it, one board at a time, and compiles
nothing. It stops at the next deal if ``measures`` has the values there.

A vector over hands is in the order of the player's columns on the board at hand.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy, checked_policy
from jaxgames.errors import GameError
from jaxgames.games.betting import FOLD, SHOWDOWN
from jaxgames.poker.board_rows import BoardRows
from jaxgames.poker.cards import blocked_by, compatible_hands
from jaxgames.poker.lines import RealBoard
from jaxgames.poker.measures import AtDeals, Measures, keep_measures, measure_by_kernel
from jaxgames.poker.showdowns import as_holdem
from jaxgames.policies.plans import evaluate
from jaxgames.rules.public_tree import DEAL
from jaxgames.sweeps.gains import values_and_gains

Own = Float[np.ndarray, "T own"]
Other = Float[np.ndarray, "T other"]

# The kernel subtracts the blocked hands from all, which loses the digits of a smaller remainder.
_LEAST_UNBLOCKED = 1e-4
# Times the chance of a deal and a board, less than this may underflow in float32.
_LEAST_WEIGHT = 1e-20


class Play:
    """A policy in a game of hold'em."""

    def __init__(self, game: Game, policy: Policy) -> None:
        if (holdem := as_holdem(game)) is None:
            raise GameError(f"expected one river or postflop game in factored form, not {game!r}")
        self.holdem, self.lines = holdem, holdem.lines
        self.betting = self.lines.structure.tree
        self._game, self.rows = game, BoardRows(game, self.lines, policy)
        self._seen: set[tuple[int, int]] = set()
        self._on_board = functools.lru_cache(maxsize=4)(self.rows.by_node)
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
        return _times(other, self._compatible[player])

    def lead(self, player: int, deal: RealBoard, other: Other) -> Own:
        """The weight of the hands that each hand beats, less that of those that beat it."""
        leads = self._leads(deal.street, deal.board)
        return -_times(other, leads) if player else _times(other, leads.T)

    def values(self, player: int, nodes: Sequence[int], deal: RealBoard) -> Own:
        """Each hand's payoff from some nodes on, summed over the other's ``weights`` at each."""
        other = np.array([self.weights(node, deal)[1 - player] for node in nodes])
        measures = self._measures_for(deal) if self._is_precise(player, other) else None
        return self.winnings(player, nodes, measures.at_deals if measures else {}, deal, other)

    def totals(self) -> tuple[Float[np.ndarray, " 2"], Float[np.ndarray, " 2"]]:
        """Each player's value and deviation gain. Without the kernel, this compiles."""
        if measures := self._quick_measures:
            return measures.values, measures.gains
        policy = self._game.complete(checked_policy(self._game, self.rows.policy))
        return jax.device_get(evaluate(values_and_gains, self._game, policy))

    def measures(self) -> Measures:
        if not (measures := self._quick_measures):
            measures = Measures(self._game, *self.totals(), self.at_deals())
            keep_measures(self.rows.policy, measures)
        return measures

    def at_deals(self) -> AtDeals:
        """Without the kernel, they take a pass over the rivers in NumPy."""
        if measures := self._quick_measures:
            return measures.at_deals
        streets = self.lines.structure.treeplexes[0].order.streets
        known: dict[tuple[int, int], np.ndarray] = {}
        for number, player in itertools.product(reversed(range(len(streets) - 1)), range(2)):
            nodes, found = streets[number].deals.tolist(), []
            for board in range(streets[number].count):
                deal = RealBoard(number, board, np.arange(4))
                other = np.array([self.weights(node, deal)[1 - player] for node in nodes])
                found.append(self.winnings(player, nodes, known, deal, other))
            known[player, number] = np.array(found, self._game.dtype)
        return known

    @functools.cached_property
    def _quick_measures(self) -> Measures | None:
        if self.rows.known:
            return self.rows.known
        self.rows.check()
        return measure_by_kernel(self._game, self.rows.policy)

    def _measures_for(self, deal: RealBoard) -> Measures | None:
        """A river needs none, and one turn of a flop is not worth a pass over all the others."""
        if deal.street + 1 == len(self.lines.boards):
            return None
        self._seen.add((deal.street, deal.board))
        return self.rows.known if deal.street and len(self._seen) == 1 else self._quick_measures

    def _is_precise(self, player: int, other: Other) -> bool:
        """Whether the kernel's rounding and underflow are small beside every hand's value."""
        own, ranges = self.holdem.ranges[player, self.lines.hands[player]], self.holdem.ranges
        facing = self.facing(player, other)
        is_swamped = facing < _LEAST_UNBLOCKED * other.sum(axis=1, keepdims=True)
        is_tiny = own * facing < _LEAST_WEIGHT * ranges.max(axis=1).prod()
        return not ((is_swamped | is_tiny) & (own * facing > 0)).any()

    def winnings(
        self, player: int, tops: Sequence[int], known: AtDeals, deal: RealBoard, other: Other
    ) -> Own:
        """``values``, given the other's weights at those nodes."""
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
            paid = own * self._paid(player, kind, nodes, known, deal, others)
            total += (top == np.arange(len(tops))[:, None]) @ paid
        return total

    def _paid(
        self,
        player: int,
        kind: int,
        nodes: np.ndarray,
        known: AtDeals,
        deal: RealBoard,
        other: Other,
    ) -> Own:
        stakes, rakes = self.holdem.stakes[nodes, None], self.holdem.rakes[nodes, None]
        if kind == FOLD:
            folds = self.betting.moved_last[nodes, None] == player
            return np.where(folds, -stakes, stakes - rakes) * self.facing(player, other)
        if kind == SHOWDOWN:
            taken = rakes / 2 * self.facing(player, other) if rakes.any() else 0
            return (stakes - rakes / 2) * self.lead(player, deal, other) - taken
        if (player, deal.street) in known:
            deals = self.lines.structure.treeplexes[0].order.streets[deal.street].deals
            return known[player, deal.street][deal.board][np.searchsorted(deals, nodes)]
        return self._over_cards(player, (nodes + 1).tolist(), known, deal, other)

    def _over_cards(
        self, player: int, tops: Sequence[int], known: AtDeals, deal: RealBoard, other: Other
    ) -> Own:
        """The mean of ``winnings`` over the cards that can come."""
        lines, street = self.lines, deal.street + 1
        total = np.zeros((len(tops), len(lines.hands[player])))
        here = lines.runouts[deal.street][deal.board]
        for board, runout in enumerate(lines.runouts[street]):
            if runout.above == deal.board:
                free = ~blocked_by(lines.boards[street][board])
                after, left = RealBoard(street, board, deal.suits), free[lines.hands[1 - player]]
                value = self.winnings(player, tops, known, after, other * left)
                total += value * free[lines.hands[player]] * (runout.copies // here.copies)
        alike = [total[:, self.holdem.columns(player, suits)] for suits in here.symmetries]
        # The players hold four of the cards.
        return np.mean(alike, axis=0) / (48 - lines.boards[deal.street].shape[1])


def _times(rows: Float[np.ndarray, "*T n"], matrix: Float[np.ndarray, "n m"]) -> np.ndarray:
    """For a few rows, the threads of BLAS cost ten times the product if another core is busy."""
    return np.einsum("...n,nm->...m", rows, matrix) if rows[..., 0].size <= 8 else rows @ matrix
