"""What the solvers on the device check: their arguments, and whether an answer counts."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, DTypeLike, Float, Int

import jaxgames as jg
from jaxgames.core.payoff_scale import PayoffScale
from jaxgames.tracing import is_visible
from solvers.numerics.interior_point import SPREAD
from solvers.protocol.result import Status
from solvers.protocol.tabular import payoff_range


def check_numbers(what: str, values: Any, least: float = -math.inf, infinite: bool = False) -> None:
    """Checks that all are real and at least ``least``, and finite unless they may be infinite."""
    if not is_visible(values):
        return
    try:
        numbers = np.asarray(values)
    except ValueError as error:
        raise jg.GameError(f"{what} must be a rectangular array: {error}") from None
    if numbers.dtype.kind not in "biuf":
        raise jg.GameError(f"{what} must be real numbers, not {type(values).__name__}")
    if (bad := ~((numbers >= least) & (infinite | np.isfinite(numbers)))).any():
        index = tuple(np.argwhere(bad)[0].tolist())
        wanted = [] if infinite else ["finite"]
        wanted += [f"at least {least:g}"] if least > -math.inf else []
        place = f"the entry {index} is" if index else "it is"
        raise jg.GameError(f"{what} must be {' and '.join(wanted)}, but {place} {numbers[index]}")


def default_tolerance(dtype: DTypeLike) -> float:
    """The largest gap that passes, as a share of ``range_in_play``."""
    return 1e-6 if jnp.finfo(dtype).bits == 64 else 1e-4


def rounding_of(payoffs: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """What rounding may add to a short sum in which a payoff takes part. Whole ones are exact."""
    return jnp.where(payoffs % 1 == 0, 0, abs(payoffs) * jnp.finfo(payoffs.dtype).eps ** 0.85)


def range_in_play(
    game: jg.Game, values: Callable[[jg.Game], Float[Array, " P"]]
) -> Float[Array, ""]:
    """The range of the payoffs, but at most ``SPREAD`` times those that play meets.

    Otherwise one large penalty would let any play of the rest of the game pass. ``values`` gives
    what the play earns in a game of the same shape.
    """
    if not game.lists_payoffs:
        return payoff_range(game)
    rows = game.payoffs.reshape(game.num_players, -1)
    sizes = abs(rows - PayoffScale.of(rows).offset)
    finest = jnp.where(sizes > 0, sizes, sizes.max(1, keepdims=True)).min(1)
    met = jnp.maximum(values(game.with_payoffs(sizes.reshape(game.payoffs.shape))), finest).max()
    return jnp.minimum(payoff_range(game), jnp.where(met > 0, SPREAD * met, jnp.inf))


def status_of(gap: Float[Array, ""], target: ArrayLike) -> Int[Array, ""]:
    missed = jnp.where(jnp.isfinite(gap), Status.TARGET_MISSED.value, Status.DIVERGED.value)
    return jnp.where(gap <= target, Status.TARGET_REACHED.value, missed).astype(jnp.int32)
