"""How far a distribution over profiles is from a correlated equilibrium."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.batching import over_batch
from jaxgames.core.game import Game
from jaxgames.core.numbers import finite_array, first_true
from jaxgames.core.policy_checks import TOLERANCE
from jaxgames.core.programs import run_compiled
from jaxgames.errors import GameError
from jaxgames.normal_forms.reduced import reduced_normal_form
from jaxgames.tracing import is_visible, nan_unless


def correlated_gap(game: Game, distribution: Any, coarse: bool = False) -> Float[Array, "*batch"]:
    """The sum of what the players would gain by ignoring a mediator's advice.

    The mediator draws a profile from ``distribution``, and tells each player their own action. The
    gap is zero exactly at a correlated equilibrium.

    Args:
        game: One game or a batch. A tree stands for its ``reduced_normal_form``.
        distribution: ``[a1, ..., an]``, or a batch of them. One that is traced, and is no
            distribution, gives NaN.
        coarse: Whether a player must decide before hearing the advice, and so can only switch to
            one fixed action. For independent players that gap is NashConv.
    """
    game = reduced_normal_form(game)
    joint = _checked(distribution, game.payoffs.shape[-game.num_players :])
    shapes = game.batch_shape, joint.shape[: -game.num_players]
    return run_compiled(_gaps, game.payoffs, joint, shapes=shapes, coarse=bool(coarse))


def _gaps(tables: Array, joints: Array, shapes: tuple, coarse: bool) -> Float[Array, "*batch"]:
    return over_batch(functools.partial(_gap, coarse=coarse), (tables, joints), shapes)


def _gap(
    table: Float[Array, "P *profiles"], joint: Float[Array, "*profiles"], coarse: bool
) -> Float[Array, ""]:
    gains = []
    for player, own in enumerate(table):
        # Measured from a best response, the payoffs have no offset that would use up digits.
        told, taken = (
            jnp.moveaxis(x, player, 0).reshape(joint.shape[player], -1)
            for x in (joint, own - own.max(player, keepdims=True))
        )
        if coarse:
            gain = (told.sum(0) * taken).sum(1).max() - (told * taken).sum()
        else:
            earned = jnp.matmul(told, taken.T, precision="highest")
            gain = (earned.max(1) - jnp.diag(earned)).sum()
        gains.append(jnp.maximum(gain, 0))
    is_distribution = (joint.min() >= -TOLERANCE) & (abs(joint.sum() - 1) <= TOLERANCE)
    return nan_unless(is_distribution, jnp.stack(gains).sum())


def _checked(distribution: Any, shape: tuple[int, ...]) -> Float[Array, "..."]:
    joint = finite_array(distribution, "the distribution", lambda index: f"the entry {index}")
    if joint.shape[-len(shape) :] != shape:
        raise GameError(
            f"the distribution must have the shape {list(shape)}, with an axis for each player, "
            f"not {list(joint.shape)}"
        )
    if is_visible(joint):
        given = np.asarray(joint)
        if (negative := given < -TOLERANCE).any():
            index = first_true(negative)
            raise GameError(f"the distribution's entry {index} is negative: {given[index]:g}")
        sums = given.sum(tuple(range(-len(shape), 0)))
        if (off := abs(sums - 1) > TOLERANCE).any():
            which = f"distribution {list(first_true(off))}" if off.ndim else "the distribution"
            raise GameError(f"{which} must sum to 1, not {sums[first_true(off)]:g}")
    return joint
