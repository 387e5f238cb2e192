"""Tables over profiles, one action for each player: what they pay, and what leaving them gains.

In a padded game and in PSRO's empty slots, some actions only copy others. Copies change no
equilibrium once their weight is handed back, but they would change an entropy.

Axis letters: P players, N profiles in row-major order, A one player's actions, M constraints.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

import jaxgames as jg
from solvers.numerics.linear_systems import dot

# Per player [A, A]: 1 where the column is the row's action or a copy of it. Empty without copies.
Owners = Sequence[Float[Array, "_ _"]]


def independent(mixtures: Iterable[Float[Array, " _"]]) -> Float[Array, "..."]:
    """The distribution over profiles when each player draws an action alone."""
    return functools.reduce(lambda joint, own: joint[..., None] * own, mixtures)


def welfare(table: Float[Array | np.ndarray, "P *profiles"]) -> Any:
    """The sum of the payoffs, less a constant that would use up digits."""
    return (table - table.max(tuple(range(1, table.ndim)), keepdims=True)).sum(0)


def shortfalls(table: Float[Array, "P *profiles"]) -> Float[Array, "P *profiles"]:
    """What each player gives away against a best response, as a share of the player's worst."""
    losses = jnp.stack([own.max(p, keepdims=True) / 2 - own / 2 for p, own in enumerate(table)])
    worst = losses.max(range(1, table.ndim), keepdims=True)
    return losses / jnp.where(worst > 0, worst, 1)


def _switches(table: Float[Array, "P *profiles"], player: int) -> Float[Array, "A N"]:
    """In each profile, what the player gains by switching to each action."""
    own = table[player]
    return (jnp.expand_dims(jnp.moveaxis(own, player, 0), 1 + player) - own).reshape(-1, own.size)


def incentives(table: Float[Array, "P *profiles"], coarse: bool) -> Float[Array, "M N"]:
    """The matrix A for which the correlated equilibria are the distributions with Ax ≤ 0."""
    rows, shape = [], table.shape[1:]
    for player, size in enumerate(shape):
        gains = _switches(table, player)
        if not coarse:
            told, taken = np.nonzero(~np.eye(size, dtype=bool))
            advice = jnp.indices(shape)[player].ravel()
            gains = jnp.where(advice == told[:, None], gains[taken], 0)
        rows.append(gains)
    return jnp.concatenate(rows)


def owners_in(game: jg.Game) -> Owners:
    """Which actions of one normal-form game copy which."""
    if game.action_masks is None:
        return ()
    each = tuple(jnp.eye(size, dtype=game.dtype) for size in game.payoffs.shape[1:])
    return [own.T for own in game.complete(each)]


def merged(joint: Float[Array, "*profiles"], owners: Owners) -> Float[Array, "*profiles"]:
    """Hands the weight of the copies back."""
    for own in owners:
        joint = dot(jnp.moveaxis(joint, 0, -1), own.T)
    return joint


def repeated(game: jg.Game, cells: Float[Array, "*profiles"]) -> Float[Array, "*profiles"]:
    """Gives the copies the numbers of their originals."""
    return merged(cells, [own.T for own in owners_in(game)])


def log_prior(like: Float[Array, "*profiles"], owners: Owners) -> Float[Array, "*profiles"]:
    """An action and its copies share one action's prior, so the entropy is as without them."""
    return -jnp.log(merged(jnp.ones_like(like), [dot(own.T, own) for own in owners]))
