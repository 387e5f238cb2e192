"""A running average of plans that loses nothing to rounding."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.layouts.gathers import platform
from jaxgames.sweeps import Vector, Vectors


class Average(NamedTuple):
    """Per player, the mean and what rounding has so far left out of it (Kahan summation).

    Without the second, a float32 mean stops moving once the steps fall below its last digit.
    """

    mean: Vectors
    lost: Vectors

    @classmethod
    def of(cls, plans: Vectors) -> Self:
        return cls(plans, Vectors(map(jnp.zeros_like, plans)))

    def toward(self, player: int, plan: Vector, share: ArrayLike) -> Self:
        """Moves one player's mean to ``(1 - share) * mean + share * plan``."""
        mean, lost = compensated(self.mean[player], self.lost[player], plan, share)
        return type(self)(self.mean.updated(player, mean), self.lost.updated(player, lost))

    def policy(self, game: jg.Game) -> Vectors:
        """The policy whose plans are the means."""
        return Vectors(sweeps.normalize(game, p, mean) for p, mean in enumerate(self.mean))


def compensated(mean: Array, lost: Array, latest: Array, share: ArrayLike) -> tuple[Array, Array]:
    """``(1 - share) * mean + share * latest``, and what rounding has so far left out of it."""
    change = share * (latest - mean) + lost
    lost = change - ((mean + change) - mean)
    if platform() == "cpu":
        # Once nothing else reads the old mean, XLA can move it in place.
        mean, change, lost = lax.optimization_barrier((mean, change, lost))
    return mean + change, lost
