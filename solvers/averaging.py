"""A running average of plans that loses nothing to rounding."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import ArrayLike

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors


class Average(NamedTuple):
    """Per player, the mean and the change last added to it.

    A plain float32 mean stops moving once the steps fall below its last digit. So each change
    makes up for what rounding left out of the one before (Kahan summation). Keeping the change
    rather than that remainder lets both vectors be updated in place.
    """

    mean: Vectors
    change: Vectors

    @classmethod
    def of(cls, plans: Vectors) -> Self:
        return cls(plans, Vectors(map(jnp.zeros_like, plans)))

    def toward(self, player: int, plan: Vector, share: ArrayLike) -> Self:
        """Moves one player's mean to ``(1 - share) * mean + share * plan``."""
        mean, change = self.mean[player], self.change[player]
        before = mean - change
        lost = change - (mean - before)
        change = share * (plan - mean) + lost
        moved = self.mean.updated(player, mean + change)
        return type(self)(moved, self.change.updated(player, change))

    def policy(self, game: jg.Game) -> Vectors:
        """The policy whose plans are the means."""
        return Vectors(sweeps.normalize(game, p, mean) for p, mean in enumerate(self.mean))
