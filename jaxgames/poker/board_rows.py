"""Reads a policy of hold'em one board at a time, checked and with its locks. Host side, NumPy."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from jaxgames.core.batching import is_same_game
from jaxgames.core.deferred import DeferredPolicy, rows_of
from jaxgames.core.game import Game
from jaxgames.core.numbers import check_distributions
from jaxgames.core.policy_checks import TOLERANCE, Policy, checked_policy
from jaxgames.poker.cards import HAND_NAMES, format_cards
from jaxgames.poker.lines import Lines
from jaxgames.poker.measures import known_measures
from jaxgames.policies.weighted import WeightedPolicy


class BoardRows:
    """A policy, which may be deferred or lie in a file, and is never built whole.

    Attributes:
        policy: As ``checked_policy`` returns it.
        known: Its measures in this game, if they are known.
    """

    def __init__(self, game: Game, lines: Lines, policy: Policy) -> None:
        self.lines = lines
        self.policy = checked_policy(
            game, policy, distributions=False, batched=False, deferred=True
        )
        self.known, read = (
            known_measures(game, self.policy),
            functools.partial(rows_of, self.policy),
        )
        has_locks = self.known is not None and self.known.has_locks
        if isinstance(self.policy, WeightedPolicy):
            has_locks = is_same_game(self.policy.weights.game, game)
        self._read = read if has_locks else game.complete_rows(read)

    def check(self) -> None:
        """Refuses a row that is no distribution. A deferred policy has only rows that are."""
        if not isinstance(self.policy, DeferredPolicy):
            for _ in itertools.chain(self.in_order(0), self.in_order(1)):
                pass

    def on_board(self, player: int, street: int, board: int) -> Float[np.ndarray, "D H A"]:
        """At each of the player's decisions, the probabilities of each hand."""
        treeplex, betting = self.lines.structure.treeplexes[player], self.lines.structure.tree
        own = treeplex.order.streets[street]
        shape = len(own.decisions), own.hands, treeplex.shape[1]
        if own is treeplex.order.tail:
            start = len(treeplex.order.head) + board * (count := shape[0] * shape[1])
            rows = self._read(player, slice(start, start + count))
        else:
            rows = self._read(player, treeplex.rows_on(street, board).ravel())

        def place(index: tuple[int, ...]) -> str:
            decision, column = divmod(index[0], own.hands)
            line = " ".join(filter(None, betting.lines[own.decisions[decision]]))
            return (
                f"the probabilities of player {player} with "
                f"{HAND_NAMES[self.lines.hands[player][column]]} on "
                f"{format_cards(self.lines.boards[street][board])} after {line!r}"
            )

        check_distributions(rows, (own.action_rows >= 0).repeat(own.hands, 0), place, TOLERANCE)
        return rows.reshape(shape)

    def by_node(self, street: int, board: int) -> dict[int, Float[np.ndarray, "_ _"]]:
        """At each decision of a board, the probabilities of the mover's hands."""
        structure, found = self.lines.structure, {}
        for player, treeplex in enumerate(structure.treeplexes):
            nodes = treeplex.order.streets[street].decisions.tolist()
            for node, rows in zip(nodes, self.on_board(player, street, board), strict=True):
                found[node] = rows[:, : len(structure.tree.children[node])]
        return found

    def in_order(self, player: int) -> Iterator[Float[np.ndarray, "_ A"]]:
        """A player's whole table, as a run of rows for each board."""
        treeplex = self.lines.structure.treeplexes[player]
        for street, own in enumerate(treeplex.order.streets):
            for board in range(own.count):
                rows = self.on_board(player, street, board).reshape(-1, treeplex.shape[1])
                if own is not treeplex.order.tail:
                    rows = rows[np.unique(treeplex.rows_on(street, board), return_index=True)[1]]
                yield rows
