"""Solvers written with the sweeps, and what they share: an average, and the size of the payoffs."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.layouts.gathers import platform
from jaxgames.sweeps import Vector, Vectors
from solvers.protocol.solver import Solver


class TabularSolver(Solver):
    """A solver written with ``jaxgames.sweeps``, which never converts to the dense view.

    A subclass defines ``sequence_policy`` in place of ``policy``. A class that defines ``step``
    may also make two promises about it, which are not inherited by one that overrides it.

    Attributes:
        lanewise: ``step`` and ``sequence_policy`` also work when every leaf of the solver, game
            and state has one more axis at the end. A batch then takes the fast path.
        separable: ``step`` is not random and combines numbers only through the sweeps and within
            an infoset, so ``solve_many`` can solve different games as one forest.
    """

    lanewise: ClassVar[bool] = False
    separable: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for promise in ("lanewise", "separable"):
            if "step" in vars(cls) and promise not in vars(cls):
                setattr(cls, promise, False)
        if vars(cls).keys() & {"sequence_policy", "policy"} and "policy_weights" not in vars(cls):
            cls.policy_weights = TabularSolver.policy_weights  # type: ignore[method-assign]

    def sequence_policy(self, game: jg.Game, state: Any) -> sweeps.Vectors:
        """The policy that the method's guarantee is about, as one vector per player."""
        raise NotImplementedError(f"{type(self).__name__} must define sequence_policy")

    def policy_weights(self, state: Any) -> sweeps.Vectors | None:
        """The vectors in the state that ``sequence_policy`` normalizes, if that is all it does."""
        return None

    def policy(self, game: jg.Game, state: Any) -> jg.Policy:
        return game.complete(sweeps.dense_policy(game, self.sequence_policy(game, state)))

    def budget(self, game: jg.Game) -> int:
        return 10_000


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


def payoff_unit(game: jg.Game, player: int) -> ArrayLike:
    """What 1 is worth in the results of ``sweeps.across_relative``."""
    return sweeps.payoff_scale(game, player).unit


def payoff_range(game: jg.Game) -> Float[Array, ""]:
    """The widest gap between two payoffs of one player; 1 if there is none."""
    widest = jnp.ptp(game.payoff_bounds(), axis=1).max()
    return jnp.where(widest > 0, widest, 1)


def counterfactual_range(game: jg.Game) -> Float[Array, ""]:
    """The payoff range times the largest reach of an infoset against uniform play.

    Counterfactual values are of this size: in poker, a thousandth of the pot.
    """
    policies = sweeps.policy_vectors(game, None)
    plans = sweeps.plans_of(game, policies)
    reaches = [sweeps.others_reach(game, p, plans, own) for p, own in enumerate(policies)]
    largest = jnp.stack([own.max(initial=0) for own in sweeps.dense_policy(game, reaches)]).max()
    size = payoff_range(game) * jnp.where(largest > 0, largest, 1)
    return jnp.maximum(size, jnp.finfo(game.dtype).tiny)
