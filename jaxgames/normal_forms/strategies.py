"""Lists a player's reduced pure strategies. Host side, NumPy.

A reduced pure strategy picks an action at every infoset that its own earlier picks leave reachable.
"""

import numpy as np
from jaxtyping import Bool, Float

from jaxgames.core.game import Game
from jaxgames.errors import GameError
from jaxgames.normal_forms.plan_space import UNCOUNTABLE, PlanSpace
from jaxgames.rules.tree import Labels

# The most entries in one player's table of strategies by sequences, or by terminals.
MAX_TABLE_ENTRIES = 50_000_000
# The label of the only strategy of a player who never chooses.
NO_CHOICE = "-"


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
