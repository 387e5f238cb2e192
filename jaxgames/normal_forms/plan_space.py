"""One player's realization plans and reduced pure strategies, in the public order. Host side.

A reduced pure strategy picks an action at every infoset that its own earlier picks leave reachable.

Axis letters: I infosets, S sequences, K plans side by side.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxgames.core.game import Game
from jaxgames.core.structure import first_sequences, flow_entries
from jaxgames.errors import GameError
from jaxgames.forms.locked.game import LockedGame
from jaxgames.rules.tree import Labels

Columns = Shaped[np.ndarray, "S *K"]

# Counts stop growing here, which is past every limit and still exact in a float.
UNCOUNTABLE = 2**53
# The most entries in one player's table of strategies by sequences, or by terminals.
MAX_TABLE_ENTRIES = 50_000_000
# The label of the only strategy of a player who never chooses.
NO_CHOICE = "-"


class Level(NamedTuple):
    """The infosets at one depth. A short row of ``sequences`` repeats its last action."""

    parent: Int[np.ndarray, " n"]
    sequences: Int[np.ndarray, "n A"]


@dataclasses.dataclass(frozen=True, eq=False)
class PlanSpace:
    """Infosets, parents first. Sequence 0 is empty, and each infoset's actions follow in order.

    Attributes:
        parent: The sequence that leads to each infoset.
        num_actions: How many actions each infoset has.
    """

    parent: Int[np.ndarray, " I"]
    num_actions: Int[np.ndarray, " I"]

    @classmethod
    def of(cls, game: Game, player: int) -> Self:
        treeplex = game.treeplex(player)
        if isinstance(game, LockedGame):
            game.check_whole()
        return cls(treeplex.parent, treeplex.num_actions)

    @functools.cached_property
    def first(self) -> Int[np.ndarray, " I"]:
        """The first sequence of each infoset."""
        return first_sequences(self.num_actions)

    @functools.cached_property
    def owner(self) -> Int[np.ndarray, " S"]:
        """The infoset of each sequence, and -1 for the empty one."""
        return np.hstack([-1, np.repeat(np.arange(len(self.parent)), self.num_actions)])

    @functools.cached_property
    def previous(self) -> Int[np.ndarray, " S"]:
        """The sequence before each one. That of the empty sequence is itself."""
        return np.hstack([0, np.repeat(self.parent, self.num_actions)])

    @property
    def size(self) -> int:
        return len(self.owner)

    @functools.cached_property
    def levels(self) -> tuple[Level, ...]:
        depths: list[int] = []
        for above in self.owner[self.parent].tolist():
            depths.append(0 if above < 0 else depths[above] + 1)
        order = np.argsort(depths, kind="stable")
        levels = []
        for rows in np.split(order, np.cumsum(np.bincount(depths))[:-1]) if depths else ():
            widths = self.num_actions[rows, None]
            actions = np.minimum(np.arange(widths.max()), widths - 1)
            levels.append(Level(self.parent[rows], self.first[rows, None] + actions))
        return tuple(levels)

    def constraints(self) -> Any:
        """The sparse matrix that takes exactly the plans to ``(1, 0, ..., 0)``."""
        import scipy.sparse

        signs, rows, columns = flow_entries(self.parent, self.num_actions)
        shape = 1 + len(self.parent), self.size
        return scipy.sparse.csr_array((signs.astype(float), (rows, columns)), shape=shape)

    def normalize(self, weights: Columns) -> Columns:
        """The policy in proportion to the positive weights, and uniform where there are none."""
        positive, starts = np.maximum(weights, 0), np.hstack([0, self.first])
        positive += np.add.reduceat(positive, starts)[1 + self.owner] == 0
        return positive / np.add.reduceat(positive, starts)[1 + self.owner]

    def even_plan(self) -> Float[np.ndarray, " S"]:
        """The plan of the uniform policy."""
        return self.down(self.normalize(np.ones(self.size)))

    def down(self, policy: Columns) -> Columns:
        """The plan of a policy."""
        plan = np.array(policy, float)
        plan[0] = 1
        for parent, sequences in self.levels:
            plan[sequences] *= plan[parent][:, None]
        return plan

    def up_max(self, payoffs: Columns) -> Columns:
        """Each sequence's payoff plus what the best continuation earns after it."""
        values = np.array(payoffs, float)
        for parent, sequences in reversed(self.levels):
            np.add.at(values, parent, values[sequences].max(1))
        return values

    def best_plans(self, payoffs: Float[np.ndarray, "S K"]) -> Float[np.ndarray, "S K"]:
        """The pure plan of the highest payoff; of equal actions, it takes the first."""
        values, plans = self.up_max(payoffs), np.zeros(payoffs.shape)
        plans[0] = 1
        for parent, sequences in self.levels:
            best = np.take_along_axis(sequences, values[sequences].argmax(1), axis=1)
            plans[best, np.arange(plans.shape[1])] = plans[parent]
        return plans

    def around(
        self, ends: Int[np.ndarray, " Z"], kept: Bool[np.ndarray, " S"]
    ) -> Bool[np.ndarray, " S"]:
        """The kept sequences on the way to ``ends``, and at each infoset one way to turn off."""
        on_the_way, frontier = np.zeros(self.size, bool), np.unique(ends)
        while frontier.any():
            on_the_way[frontier] = True
            frontier = np.unique(self.previous[frontier])
        on_the_way &= kept
        passed = np.bincount(1 + self.owner[on_the_way], minlength=1 + len(self.parent)) > 0
        exits = np.flatnonzero(kept & ~on_the_way & passed[1 + self.owner])
        on_the_way[exits[np.unique(self.owner[exits], return_index=True)[1]]] = True
        return on_the_way

    def part(self, kept: Bool[np.ndarray, " S"]) -> tuple[Self, Int[np.ndarray, " S"]]:
        """The space of the kept sequences, and each sequence's number in it (0 if it has none).

        An infoset whose parent is not kept hangs from the empty sequence.
        """
        sequences = 1 + np.flatnonzero(kept[1:])
        number = np.zeros(self.size, np.int64)
        number[sequences] = 1 + np.arange(len(sequences))
        rows, num_actions = np.unique(self.owner[sequences], return_counts=True)
        return type(self)(number[self.parent[rows]], num_actions), number

    @property
    def num_pure(self) -> int:
        """How many pure plans there are, or ``UNCOUNTABLE`` if more."""
        return self._pure_counts[0]

    def pure_plans(self, numbers: Int[np.ndarray, " K"]) -> Bool[np.ndarray, "S K"]:
        """The pure plans with these numbers. The choice at the first infoset changes slowest."""
        counts, left = self._pure_counts, list(self._pure_counts)
        # Each reached sequence holds the number of the plan among its continuations.
        rank = np.full((self.size, len(numbers)), -1)
        rank[0] = numbers
        for parent, first, width in zip(self.parent, self.first, self.num_actions, strict=True):
            ends = np.cumsum(counts[first : first + width])
            left[parent] //= int(ends[-1])
            reached = np.flatnonzero(rank[parent] >= 0)
            digit = rank[parent, reached] // left[parent] % ends[-1]
            action = np.searchsorted(ends, digit, side="right")
            rank[first + action, reached] = digit - np.hstack([0, ends])[action]
        return rank >= 0

    @functools.cached_property
    def _pure_counts(self) -> list[int]:
        """How many pure continuations follow each sequence."""
        counts = [1] * self.size
        rows = zip(
            self.parent.tolist(), self.first.tolist(), self.num_actions.tolist(), strict=True
        )
        for parent, first, width in reversed(list(rows)):
            counts[parent] = min(counts[parent] * sum(counts[first : first + width]), UNCOUNTABLE)
        return counts


def count_strategies(game: Game, player: int) -> int:
    return PlanSpace.of(game, player).part(_free_sequences(game, player))[0].num_pure


def describe_count(count: int) -> str:
    return f"{count:,}" if count < UNCOUNTABLE else "over 10^15"


def check_table(game: Game, player: int, columns: int) -> None:
    """Refuses to tabulate too many strategies."""
    if (count := count_strategies(game, player)) * columns > MAX_TABLE_ENTRIES:
        raise GameError(
            f"player {player} has {describe_count(count)} reduced pure strategies; a table of "
            f"them with {columns:,} columns is past the limit of {MAX_TABLE_ENTRIES:,} entries"
        )


def strategy_plans(game: Game, player: int) -> Bool[np.ndarray, "N sequences"]:
    """The sequences that each strategy plays. No strategy has a say at a locked infoset."""
    check_table(game, player, game.legal[player].size)
    free = _free_sequences(game, player)
    space, number = PlanSpace.of(game, player).part(free)
    return space.pure_plans(np.arange(space.num_pure))[number].T & free


def strategy_tables(game: Game, player: int) -> Float[np.ndarray, "N I A"]:
    """Each strategy as a policy, which is uniform where the strategy has no say."""
    plans, legal = strategy_plans(game, player), game.legal[player]
    tables = np.zeros((len(plans), *legal.shape), game.dtype)
    tables[:, legal] = PlanSpace.of(game, player).normalize(plans.T.astype(game.dtype))[1:].T
    return tables


def strategy_labels(game: Game, player: int) -> Labels:
    """Labels such as ``"J=check; J check bet=fold"``; with one infoset, those of its actions."""
    names, actions = game.infosets(player), game.actions(player)
    picks = np.array(
        [
            f"{name}={label}" if len(names) > 1 else label
            for name, labels in zip(names, actions, strict=True)
            for label in labels
        ],
        object,
    )
    plans = strategy_plans(game, player)[:, 1:]
    return tuple("; ".join(picks[plan]) if plan.any() else NO_CHOICE for plan in plans)


def _free_sequences(game: Game, player: int) -> Bool[np.ndarray, " sequences"]:
    return np.append(True, np.repeat(~game.locked[player], game.treeplex(player).num_actions))
