"""Checks that a target which came out as reached is not an accident of rounding."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.batching import over_batch
from jaxgames.core.programs import run_compiled
from jaxgames.policies.metrics import nash_conv_ceiling
from jaxgames.tracing import is_visible, runs_now
from solvers.engine.batch import Batch
from solvers.engine.loop import Problem
from solvers.protocol.result import Result, Status

# NumPy reads this many payoffs sooner than JAX starts an operation.
_FEW_PAYOFFS = 2**16


def needs_audit(problem: Problem) -> bool:
    """False if no rounding can matter. That is usual, and saves compiling a second measurement."""
    game, target = problem.game, problem.target
    if target is None or not (isinstance(game, jg.Game) and problem.solver.stops_on_nash_conv):
        return False
    if not is_visible((game, target)) or not (game.lists_payoffs or runs_now(())):
        return True
    payoffs = game.payoffs if game.lists_payoffs else run_compiled(_bounds, game)
    on_device = payoffs.size > _FEW_PAYOFFS and runs_now(())
    xp: Any = jnp if on_device else np
    largest = float(xp.abs(xp.asarray(payoffs)).max())
    rounding = 4 * game.num_players * float(np.finfo(payoffs.dtype).eps) * largest
    return float(np.min(np.asarray(target))) < rounding


def _bounds(game: jg.Game) -> Array:
    return over_batch(type(game).payoff_bounds, (game,), (game.batch_shape,))


def audited(batch: Batch, result: Result) -> Result:
    """``result``, with ``TARGET_UNRESOLVED`` where rounding may hide as much as the target."""

    def one(problem: Any, policy: jg.Policy, gap: Array, status: Array) -> Int[Array, ""]:
        game = sweeps.prepare(problem.game)
        ceiling = nash_conv_ceiling(game, sweeps.policy_vectors(game, policy), gap)
        doubtful = (status == Status.TARGET_REACHED) & (ceiling / 2 > problem.target)
        return jnp.where(doubtful, Status.TARGET_UNRESOLVED.value, status)

    each: Any = jax.vmap(one, (batch.axes, 0, 0, 0)) if batch.is_batched else one
    measured = lax.stop_gradient((batch.problems, result.policy, result.nash_conv, result.status))
    return dataclasses.replace(result, status=each(*measured))
