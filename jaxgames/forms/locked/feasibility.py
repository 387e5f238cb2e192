"""Refuses a frequency that the locks on single hands rule out."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.batching import over_batch
from jaxgames.core.programs import run_compiled
from jaxgames.errors import GameError
from jaxgames.forms.locked.frequencies import FrequencyLocks
from jaxgames.forms.locked.prices import TOLERANCE
from jaxgames.forms.locked.sites import position_in
from jaxgames.tracing import runs_now


def check_frequencies(game: Any) -> None:
    """Hands count as they do against an opponent who plays all free actions alike. Host side."""
    structure = game.structure
    pairs = zip(structure.quotas, structure.locks, strict=False)
    if not any(np.isin(own.rows, locks.rows).any() for own, locks in pairs) or not runs_now(game):
        return
    reaches = run_compiled(_reaches, game)
    for index in np.ndindex(game.batch_shape):
        for player, quotas in enumerate(structure.quotas):
            own, wanted = structure.skeletons[player], np.asarray(game.frequencies[player])[index]
            reach, plays = np.asarray(reaches[player])[index], np.asarray(game.plays[player])[index]
            for k, rows in enumerate(quotas.members):
                weights = reach[position_in(own.rows, rows)]
                _check_quota(
                    game, player, k, rows[weights > 0], weights[weights > 0], plays, wanted[k]
                )


def _check_quota(
    game: Any, player: int, k: int, rows: Any, weights: Any, plays: Any, wanted: Any
) -> None:
    locks, groups = game.structure.locks[player], game.structure.quotas[player].groups[k]
    if not len(rows) or (place := position_in(locks.rows, rows)).max() < 0:
        return
    free = np.where(place[:, None] < 0, groups >= 0, locks.free[place])
    fixed = np.where(free | (place[:, None] < 0), 0, plays[place])
    # With a free move on the way, the player can also choose which hands come.
    earlier = game.structure.skeletons[player].sites[k].path().rows[player]
    chooses = not np.isin(earlier, locks.rows[~locks.free.any(axis=1)]).all()
    for group in np.unique(groups[groups >= 0]):
        inside = groups == group
        given, rest = fixed[:, inside].sum(axis=1), 1 - fixed.sum(axis=1)
        least = given + rest * ~free[:, ~inside].any(axis=1) * free.any(axis=1)
        most = given + rest * free[:, inside].any(axis=1)
        low = least.min() if chooses else np.average(least, weights=weights)
        high = most.max() if chooses else np.average(most, weights=weights)
        if not low - TOLERANCE <= (frequency := wanted[inside].sum()) <= high + TOLERANCE:
            labels = game.base.treeplexes[player].labels_at(rows[0])
            line = game.infoset_name(player, rows[0]).partition(" ")[2]
            raise GameError(
                f"player {player} cannot {' or '.join(labels[a] for a in np.flatnonzero(inside))} "
                f"{frequency:.1%} of the time {f'after {line!r}' if line else 'at the root'}: the "
                f"locks on single hands allow only {low:.1%} to {high:.1%}"
            )


def _reaches(game: Any) -> list[Float[Array, "*batch _"]]:
    """Per player, how likely each row of the skeleton is to come up, if it counts in a quota."""

    def one(game: Any) -> list[Array]:
        players = FrequencyLocks.of(game).players
        plans = [own.plan(jnp.ones_like(own.fixed)) for own in players]
        return [
            own.skeleton.to_rows(own.reach(other) * plan if own.skeleton.sites else plan).sum(
                axis=1
            )
            for own, plan, other in zip(players, plans, plans[::-1], strict=True)
        ]

    return over_batch(one, (game,), (game.batch_shape,))
