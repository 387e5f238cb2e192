"""The values and gains of a policy by the kernel, for the metrics and for tables on the host."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from jaxgames.core.callbacks import where_callbacks_work
from jaxgames.core.game import Game
from jaxgames.core.programs import run_compiled
from jaxgames.cuda import driver
from jaxgames.poker.kernel.calls import Measured, Spot, declines, measure
from jaxgames.policies.weighted import vectors_of
from jaxgames.sweeps import gains, vectors
from jaxgames.sweeps.vectors import Vectors
from jaxgames.tracing import target_device

Pair = tuple[Float[Array, " 2"], Float[Array, " 2"]]


def values_and_gains(game: Game, policy: Vectors, normalized: bool) -> Pair:
    """Traced. Unless ``normalized``, the policy is only in proportion to these vectors."""
    policy = _readable(game, policy)
    in_use = not jax.sharding.get_abstract_mesh().empty
    if in_use or declines(game, target_device(), narrow=policy[0].dtype.itemsize == 2):
        return _by_sweeps(game, policy, normalized)
    return _by_kernel(game, policy, normalized)


def where_the_kernel_runs(calling: Callable, portable: Callable, *arguments: Any) -> Any:
    """``calling``, unless the program is exported, split among devices or for another platform."""
    platform = "cpu" if target_device().platform == "cpu" else driver.PLATFORM
    calling = jax.jit(calling, inline=True)  # It is traced once, for its shapes and to be lowered.
    like = jax.eval_shape(calling, *arguments)
    return where_callbacks_work(platform, calling, portable, like, *arguments)


def measure_on_host(game: Game, policy: Sequence[Any]) -> Measured | None:
    """For one game and a checked policy, and without compiling; None if there is no kernel."""
    cpu = jax.local_devices(backend="cpu")[0]
    if declines(game, cpu):
        return None
    weights = _readable(game, list(map(np.asarray, vectors_of(game, policy))))
    if getattr(game, "frequencies", ()):  # Their prices are found by a compiled search.
        return jax.device_get(run_compiled(_measure_on_cpu, *jax.device_put((game, weights), cpu)))
    return _measure_on_cpu(jax.device_get(game), weights)


def _readable(game: Game, weights: Sequence[Any]) -> Vectors:
    """In the game's float type; but beside float32, the kernel reads 16 bits as they are."""
    is_narrow = (weights[0].dtype, game.dtype) == (np.float16, np.float32)
    return Vectors(own if is_narrow else own.astype(game.dtype, copy=False) for own in weights)


def _measure_on_cpu(game: Game, weights: Sequence[Any]) -> Measured:
    return measure(Spot.of(game, "cpu"), weights, normalized=False)


def _by_sweeps(game: Game, policy: Vectors, normalized: bool) -> Pair:
    if not normalized:
        policy = Vectors(
            vectors.normalize(game, p, x.astype(game.dtype)) for p, x in enumerate(policy)
        )
    return gains.values_and_gains(game, policy)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _by_kernel(game: Game, policy: Vectors, normalized: bool) -> Pair:
    def calling(game: Game, policy: Vectors) -> Pair:
        return measure(Spot.of(game, target_device().platform), policy, normalized=normalized)[:2]

    portable = functools.partial(_by_sweeps, normalized=normalized)
    return where_the_kernel_runs(calling, portable, game, policy)


@functools.partial(_by_kernel.defjvp, symbolic_zeros=True)
def _derivative(normalized: bool, primals: tuple, tangents: tuple) -> tuple[Pair, Pair]:
    leaves, slopes = jax.tree.leaves(primals), jax.tree.leaves(tangents)
    moving = {k: x for k, x in enumerate(slopes) if not isinstance(x, SymbolicZero)}

    def by_sweeps(moved: dict[int, Array]) -> Pair:
        point = [moved.get(k, x) for k, x in enumerate(leaves)]
        game, policy = jax.tree.unflatten(jax.tree.structure(primals), point)
        return _by_sweeps(game, policy, normalized)

    return jax.jvp(by_sweeps, ({k: leaves[k] for k in moving},), (moving,))
