"""Checks the hyperparameters that have the shape of a policy: magnets and initial beliefs."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

import jaxgames as jg
from jaxgames.extend import is_traced, nan_unless


def store_rows(owner: object, name: str) -> None:
    """Turns the field ``name`` into one ``[infosets, actions]`` array of weights per player."""
    field, value = f"{type(owner).__name__}: {name}", getattr(owner, name)
    if value is None:
        return
    try:
        tables = [jnp.asarray(own) if is_traced(own) else np.asarray(own, float) for own in value]
    except (TypeError, ValueError):
        raise ValueError(f"{field} must be one array per player, not {value!r}") from None
    for player, table in enumerate(tables):
        if table.ndim not in (1, 2):
            raise ValueError(
                f"{field} of player {player} must be [infosets, actions], not {list(table.shape)}"
            )
        valid = ((table >= 0) & (table < np.inf)).all()
        if is_traced(valid):
            tables[player] = nan_unless(valid, 1.0 * table)
        elif not valid:
            raise ValueError(f"{field} of player {player} must be finite and not negative")
    object.__setattr__(owner, name, tuple(own[None] if own.ndim == 1 else own for own in tables))


def check_rows(owner: object, name: str, game: jg.Game, *, positive: bool = False) -> None:
    """Checks a field that ``store_rows`` made against a game. ``fitting`` does so for a tracer."""
    field, tables = f"{type(owner).__name__}: {name}", getattr(owner, name)
    if tables is None:
        return
    if len(tables) != game.num_players:
        raise jg.GameError(
            f"{field} must have one array for each of {game.num_players} players, not {len(tables)}"
        )
    for player, (table, legal) in enumerate(zip(tables, game.legal, strict=True)):
        if table.shape != legal.shape:
            raise jg.GameError(
                f"{field} of player {player} must have the shape {list(legal.shape)}, "
                f"not {list(table.shape)}"
            )
        if is_traced(table):
            continue
        weighted = np.asarray(table) > 0
        for row, column in np.argwhere(weighted != legal if positive else weighted & ~legal)[:1]:
            place = f"of player {player} at infoset {game.infoset_name(player, row)!r}"
            if not legal[row, column]:
                raise jg.GameError(f"{field} {place} has weight in column {column}, not an action")
            raise jg.GameError(
                f"{field} must be positive on every legal action, but is zero on "
                f"{game.actions(player)[row][column]!r} {place}"
            )


def fitting(tables: Sequence[Any], game: jg.Game, *, positive: bool = False) -> list[Array]:
    """The tables in the game's float type, and all NaN if ``check_rows`` would refuse them."""
    rows = [jnp.asarray(table, game.dtype) for table in tables]
    pairs = zip(rows, game.legal, strict=True)
    fits = [jnp.where(legal, (x > 0) | (not positive), x == 0).all() for x, legal in pairs]
    return nan_unless(jnp.stack(fits).all(), rows)
