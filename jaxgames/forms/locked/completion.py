"""A policy as the locks have it played: whole and traced, or a few rows at a time on the host."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgames.core.batching import over_batch
from jaxgames.core.game import RowReader
from jaxgames.core.policy_checks import Policy
from jaxgames.core.programs import run_compiled
from jaxgames.forms.locked.frequencies import FrequencyLocks
from jaxgames.forms.locked.sites import position_in

Rows = Float[Any, "*_batch _ _"]


def completed(game: Any, policy: Policy) -> Policy:
    """The policy with the fixed actions filled in, and changed a little to meet any frequencies."""
    tables = []
    for own, plays, rows in zip(game.structure.locks, game.plays, policy, strict=True):
        shape = jnp.broadcast_shapes(rows.shape[:-2], game.batch_shape) + rows.shape[-2:]
        rows = jnp.broadcast_to(rows, shape).astype(jnp.result_type(rows, plays))
        if own.free.any():
            plays = _shared_out(plays, own.free, rows[..., own.rows, :])
        tables.append(placed(rows, own.rows, plays))
    if not game.frequencies:
        return tuple(tables)
    chosen = [own.rows for own in game.structure.skeletons]
    parts = [table[..., rows, :] for table, rows in zip(tables, chosen, strict=True)]
    return tuple(map(placed, tables, chosen, run_compiled(_corrected, game, parts)))


def completed_rows(game: Any, read: RowReader) -> RowReader:
    """``Game.complete_rows``."""
    structure = game.structure

    @functools.cache
    def corrected() -> list[np.ndarray]:
        rows = [read(player, own.rows) for player, own in enumerate(structure.skeletons)]
        return list(map(np.asarray, run_compiled(_corrected, game, rows)))

    def rows_at(player: int, index: Any) -> np.ndarray:
        own, count = structure.locks[player], game.treeplexes[player].shape[0]
        rows = read(player, index)
        where, lock = _among(own.rows, index, count)
        if len(lock):
            rows, plays = np.array(rows), np.asarray(game.plays[player])[lock]
            rows[where] = _shared_out(plays, own.free[lock], rows[where])
        if game.frequencies:
            where, place = _among(structure.skeletons[player].rows, index, count)
            if len(place):
                rows = np.array(rows)
                rows[where] = corrected()[player][place]
        return rows

    return rows_at


def placed(table: Rows, rows: Int[np.ndarray, " n"], part: Rows) -> Rows:
    """The table with other entries in some rows, which are in order."""
    if len(rows) == table.shape[-2]:
        return jnp.broadcast_to(part, table.shape).astype(table.dtype)
    return table.at[..., rows, :].set(part, indices_are_sorted=True, unique_indices=True)


def _among(
    rows: Int[np.ndarray, " n"], index: Any, count: int
) -> tuple[Any, Int[np.ndarray, " k"]]:
    """Which of the indexed ones among ``count`` are in the sorted ``rows``, and where there."""
    if isinstance(index, slice):
        if (run := range(count)[index]).step == 1:
            places = np.arange(*np.searchsorted(rows, np.array([run.start, run.stop], rows.dtype)))
            return rows[places] - run.start, places
        index = run
    places = position_in(rows, np.asarray(np.asarray(index, int) % max(count, 1)))
    return places >= 0, places[places >= 0]


def _shared_out(plays: Rows, free: Bool[np.ndarray, "n A"], rows: Rows) -> Rows:
    """The plays, whose free actions share their sum as the rows do."""
    xp = rows.__array_namespace__()
    weights = xp.where(free, rows, 0)
    weights = xp.where(weights.sum(-1, keepdims=True) == 0, free, weights)
    sums, rest = weights.sum(-1, keepdims=True), (plays * free).sum(-1, keepdims=True)
    return xp.where(free, rest * weights / xp.where(sums == 0, 1, sums), plays)


def _corrected(game: Any, rows: Sequence[Rows]) -> list[Array]:
    def one(game: Any, rows: Sequence[Array]) -> list[Array]:
        return FrequencyLocks.of(game).corrected_rows([own.astype(game.dtype) for own in rows])

    return over_batch(one, (game, rows), (game.batch_shape, rows[0].shape[:-2]))
