"""Policies as tables keyed by name: per player ``{infoset: {action: probability}}``."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgames.core.abilities import row_finder, rows_by_name
from jaxgames.core.game import Game, check_is_game
from jaxgames.core.policy_checks import Policy, check_can_list_names, checked_policy
from jaxgames.errors import GameError, unknown_name

PolicyTable = tuple[dict[str, dict[str, float]], ...]


def policy_table(game: Game, policy: Policy) -> PolicyTable:
    """Per player, ``{infoset: {action: probability}}`` over the legal actions of one policy.

    Infosets that share a row, as with merged suits in poker, are each listed.
    """
    check_is_game(game)
    check_can_list_names(game)
    policy = checked_policy(game, policy, batched=False)
    return tuple(by_name(game, p, np.asarray(rows).tolist()) for p, rows in enumerate(policy))


def by_name(game: Game, player: int, rows: Sequence[Sequence[Any]]) -> dict[str, dict[str, Any]]:
    """One player's table, from a list with an entry for each row and action."""
    labels = game.actions(player)
    return {
        name: dict(zip(labels[row], rows[row], strict=False))
        for name, row in rows_by_name(game, player).items()
    }


def policy_from_table(game: Game, table: Sequence[Mapping[Any, Mapping[Any, float]]]) -> Policy:
    """The inverse of ``policy_table``. Every infoset must be there; a missing action gets 0.

    Of infosets that share a row, one is enough, and several must agree.
    """
    check_is_game(game)
    check_can_list_names(game, rows_only=True)
    if not isinstance(table, Sequence) or len(table) != game.num_players:
        raise GameError(f"a policy table is a sequence of {game.num_players} mappings")
    rows = [dense_rows(game, player, own) for player, own in enumerate(table)]
    return tuple(map(jnp.asarray, checked_policy(game, rows)))


def dense_rows(game: Game, player: int, table: Mapping[Any, Mapping[Any, float]]) -> np.ndarray:
    """One player's array, from a table that leaves out no row."""
    if not isinstance(table, Mapping):
        raise GameError(f"the table of player {player} must map information sets to rows")
    named: dict[int, str] = {}
    rows, row_named = np.zeros(game.legal[player].shape), row_finder(game, player)
    for name, probabilities in table.items():
        if (row := row_named(str(name))) is None:
            raise unknown_name(f"information set of player {player}", name, game.infosets(player))
        labels, place = game.actions(player)[row], f"at information set {name!r} of player {player}"
        if not isinstance(probabilities, Mapping):
            raise GameError(f"the row {place} must map actions to probabilities")
        columns = {label: column for column, label in enumerate(labels)}
        play = np.zeros(rows.shape[1])
        for action, probability in probabilities.items():
            if str(action) not in columns:
                raise unknown_name(f"action {place}:", action, labels)
            try:
                play[columns[str(action)]] = float(probability)
            except (TypeError, ValueError, OverflowError):
                raise GameError(f"{probability!r} {place} is not a probability") from None
        if row in named and not np.array_equal(play, rows[row], equal_nan=True):
            raise GameError(
                f"the play {place} differs from that at {named[row]!r}, and this game plays the "
                "two alike; to tell suits apart, build it with merge_suits=False"
            )
        rows[row], named[row] = play, str(name)
    if missing := [row for row in range(len(rows)) if row not in named]:
        raise GameError(
            f"the table lacks {len(missing)} information set(s) of player {player}, "
            f"such as {game.infoset_name(player, missing[0])!r}"
        )
    return rows
