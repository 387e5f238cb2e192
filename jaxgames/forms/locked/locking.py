"""From a table of locks, keyed by name, to a locked game. Host side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.game import Game, check_is_game
from jaxgames.core.numbers import check_distributions, finite_array
from jaxgames.core.policy_checks import TOLERANCE, checked_rows, exact_rows, place_among, rescaled
from jaxgames.errors import GameError, unknown_name
from jaxgames.forms.locked.game import LockedGame
from jaxgames.forms.locked.structure import locked_structure
from jaxgames.rules.tree import Labels
from jaxgames.tracing import is_traced

UNIFORM = "uniform"
_WHAT = "the locked probabilities"

Rows = Float[np.ndarray | Array, "*batch I A"]


def lock(game: Game, table: Mapping[int, Any] | Sequence[Any]) -> LockedGame:
    """Fixes the play at some infosets, and leaves the other decisions free.

    Solvers and metrics take the result like any game. Its policies have the shape of those of
    ``game``, solvers return them with the locked rows filled in, and NashConv counts only what
    the free choices could gain.

    Args:
        game: A game of any form, or a batch. If it is locked already, the new locks are added.
        table: Per player, as a mapping or a sequence: ``{infoset: play}``; or, to lock the whole
            player, an array ``[I, A]`` or ``"uniform"``; or None. A play is
            ``{action: probability}``, one probability per action, an action's label, or
            ``"uniform"``. Probabilities may be tracers. In poker an infoset may be a class of
            hands, and later entries override earlier ones.

    Returns:
        The locked game. ``base`` is the game without locks, and ``locked[p]`` marks the rows.

    Raises:
        GameError: A name is unknown, or a play is not a distribution. A traced one gives NaN.
    """
    check_is_game(game)
    base, entries = game.unlocked, dict(_by_player(game, table))
    locked, probabilities = [], []
    for player in range(game.num_players):
        chosen, rows = _locks_of(base, player, entries.get(player))
        if isinstance(game, LockedGame):
            rows = jnp.where(chosen[:, None], rows, game.probabilities[player])
            chosen = chosen | game.locked[player]
        locked.append(chosen)
        probabilities.append(rows)
    return LockedGame.on_base(locked_structure(base.structure, locked), base, probabilities)


def _by_player(game: Game, table: Any) -> Iterator[tuple[int, Any]]:
    is_list = isinstance(table, list | tuple) and len(table) == game.num_players
    if not (is_list or isinstance(table, Mapping)):
        raise GameError(
            "locks are given per player, as {player: {infoset: {action: probability}}} or as a "
            f"list of {game.num_players} entries"
        )
    for player, entry in enumerate(table) if is_list else table.items():
        game.treeplex(player)
        yield int(player), entry


def _locks_of(game: Game, player: int, entry: Any) -> tuple[np.ndarray, Rows]:
    """Which rows of one player are locked, and their probabilities."""
    if entry is None or isinstance(entry, Mapping):
        return _named_rows(game, player, entry or {})
    return np.ones(game.treeplex(player).shape[0], bool), _all_rows(game, player, entry)


def _all_rows(game: Game, player: int, entry: Any) -> Rows:
    own = game.treeplex(player)
    if isinstance(entry, str):
        if entry != UNIFORM:
            raise unknown_name(f"play for all of player {player}:", entry, [UNIFORM])
        return own.uniform(game.dtype)
    rows = finite_array(entry, f"{_WHAT} of player {player}")
    if rows.shape not in (own.shape, game.batch_shape + own.shape):
        raise GameError(
            f"to lock all of player {player}, give an array of shape {list(own.shape)} "
            f"(infosets, actions), not {list(rows.shape)}"
        )
    rows = checked_rows(game, player, rows, _WHAT)
    if is_traced(rows):
        return rescaled(rows * own.legal, game.dtype)
    return exact_rows(game, player, rows)


def _named_rows(game: Game, player: int, plays: Mapping[Any, Any]) -> tuple[np.ndarray, Rows]:
    own = game.treeplex(player)
    given = {
        row: _probabilities(play, own.labels_at(row), f"information set {key!r} of player {player}")
        for key, play in plays.items()
        for row in game.select_infosets(player, str(key))
    }
    (count, width), named = own.shape, sorted(given)
    chosen = np.zeros(count, bool)
    chosen[named] = True
    padded = [[*given[row], *[0.0] * (width - len(given[row]))] for row in named]
    typed = jnp.array(padded, game.dtype) if is_traced(padded) else np.reshape(padded, (-1, width))
    legal = np.arange(width) < np.reshape([len(given[row]) for row in named], (-1, 1))
    typed = check_distributions(typed, legal, place_among(game, player, named, _WHAT), TOLERANCE)
    if is_traced(typed):
        return chosen, jnp.zeros(own.shape, game.dtype).at[chosen].set(rescaled(typed, game.dtype))
    rows = np.zeros(own.shape, game.dtype)
    rows[named] = rescaled(typed, game.dtype)
    return chosen, rows


def _probabilities(play: Any, labels: Labels, place: str) -> list[Any]:
    """One probability per action, from any of the ways to state a play."""
    if isinstance(play, str):
        is_uniform = play == UNIFORM and play not in labels
        play = dict.fromkeys(labels, 1 / len(labels)) if is_uniform else {play: 1.0}
    if isinstance(play, Mapping):
        by_label = {str(action): probability for action, probability in play.items()}
        if unknown := by_label.keys() - set(labels):
            raise unknown_name(f"action at {place}:", min(unknown), labels)
        play = [by_label.get(label, 0.0) for label in labels]
    try:
        probabilities = [p if is_traced(p) else float(p) for p in play]
    except (TypeError, ValueError, OverflowError):
        raise GameError(f"the play at {place} must give probabilities, not {play!r}") from None
    if len(probabilities) != len(labels):
        raise GameError(f"{place} has the actions {list(labels)}, but the play is {play!r}")
    return probabilities
