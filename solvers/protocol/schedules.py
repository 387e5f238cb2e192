"""Hyperparameters that change over a run.

As in optax, a schedule is called with the number of iterations already done. Ours are pytrees, so
``jax.vmap`` sweeps their parameters; any other callable works too, as static data.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from solvers.protocol.checks import check_range
from solvers.protocol.hyperparameters import Hyperparameters

Scheduled = ArrayLike | Callable[[Any], ArrayLike]


class PowerSchedule(Hyperparameters):
    """``initial / t**power`` at iteration t = 1, 2, ...; by default ``initial / √t``."""

    initial: ArrayLike
    power: ArrayLike = 0.5

    def __post_init__(self) -> None:
        check_range(self, "initial", -math.inf)
        check_range(self, "power")

    def __call__(self, count: ArrayLike) -> ArrayLike:
        return self.initial / (count + 1.0) ** self.power


class LinearSchedule(Hyperparameters):
    """From ``initial`` in a straight line to ``final`` after ``iterations``, and then constant."""

    initial: ArrayLike
    final: ArrayLike
    iterations: ArrayLike

    def __post_init__(self) -> None:
        check_range(self, "initial", -math.inf)
        check_range(self, "final", -math.inf)
        check_range(self, "iterations", above=True)

    def __call__(self, count: ArrayLike) -> ArrayLike:
        share = jnp.minimum(count / self.iterations, 1.0)
        return self.initial * (1 - share) + self.final * share


def value_at(parameter: Scheduled, count: Int[Array, "*L"], dtype: Any) -> Float[Array, "..."]:
    """A number itself, or a schedule's value after ``count`` iterations."""
    if isinstance(parameter, PowerSchedule | LinearSchedule):
        parameter = parameter(count.astype(dtype))
    elif callable(parameter):
        parameter = jax.vmap(parameter)(count) if count.ndim else parameter(count)
    return jnp.asarray(parameter, dtype)
