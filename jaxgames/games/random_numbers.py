"""Games with random payoffs. These trace, so ``jax.vmap`` over keys makes a batch."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, DTypeLike, Float, PRNGKeyArray

from jaxgames.core.game import Game, check_is_game
from jaxgames.core.numbers import float_type
from jaxgames.errors import GameError
from jaxgames.forms.matrix.game import normal_form
from jaxgames.games.arguments import whole_number
from jaxgames.memory import check_fits

_LABEL_BYTES = 100


def random_payoffs(key: PRNGKeyArray, game: Game, zero_sum: bool = False) -> Game:
    """``game`` with every payoff drawn anew, uniformly from [0, 1).

    With ``zero_sum``, the last player pays what the others win.
    """
    check_is_game(game)
    payoffs = _uniform(key, game.payoffs.shape, game.dtype)
    return game.with_payoffs(_balance(payoffs, len(game.batch_shape)) if zero_sum else payoffs)


def random_normal_form(key: PRNGKeyArray, shape: Sequence[int], zero_sum: bool = False) -> Game:
    """A normal-form game in which player p has ``shape[p]`` actions.

    Payoffs are uniform on [0, 1). With ``zero_sum``, the last player pays what the others win.
    """
    if not isinstance(shape, Sequence) or not shape:
        raise GameError(f"shape lists each player's number of actions, as (3, 3), not {shape!r}")
    shape = [whole_number("random_normal_form", "a number of actions", size, 1) for size in shape]
    needed = len(shape) * math.prod(shape) * float_type(float).itemsize + _LABEL_BYTES * sum(shape)
    check_fits(needed, f"a normal form with {shape} actions", "take fewer actions or players")
    payoffs = _uniform(key, (len(shape), *shape), float)
    return normal_form(_balance(payoffs, 0) if zero_sum else payoffs)


def _uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    # A draw with many axes takes seconds longer to compile than a flat one.
    return jax.random.uniform(key, (math.prod(shape),), dtype).reshape(shape)


def _balance(payoffs: Float[Array, "*shape"], player_axis: int) -> Float[Array, "*shape"]:
    others = jax.lax.slice_in_dim(payoffs, 0, -1, axis=player_axis)
    return jnp.concatenate([others, -others.sum(player_axis, keepdims=True)], player_axis)
