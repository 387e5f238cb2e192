"""Cuts a batch into a share for each device, and that into tiles, which run one after another.

Whichever backend solves a tile, its result is audited here: a target that came out as reached must
not be an accident of rounding.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, Int

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.batching import over_batch
from jaxgames.core.programs import run_compiled
from jaxgames.policies.metrics import nash_conv_ceiling
from jaxgames.tracing import is_visible, runs_now, varying
from solvers.engine.backends import Backend
from solvers.engine.batch import Batch
from solvers.engine.loop import Budget, Problem
from solvers.protocol.result import Result, Status

# NumPy reads this many payoffs sooner than JAX starts an operation.
_FEW_PAYOFFS = 2**16


class Tiling(NamedTuple):
    """Who solves a tile, how many games it has, and whether its result is ``audited``."""

    backend: Backend
    width: int
    audit: bool = False


def run_sharded(batch: Batch, budget: Budget, *, mesh: Any, tiling: Tiling) -> Result:
    """Solves an equal share of a batch on each device, which never hears of the others."""
    split, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    padded = batch.padded(math.ceil(batch.size / mesh.size) * mesh.size)
    specs = dataclasses.replace(
        batch, leaves=tuple(split if own else whole for own in batch.mapped)
    )

    def placed(leaf: Any, spec: PartitionSpec) -> Any:
        # Over automatic axes the compiler places the arrays itself.
        return jax.sharding.reshard(leaf, NamedSharding(mesh, spec)) if mesh.explicit_axes else leaf

    @jax.shard_map(mesh=mesh, in_specs=(specs, whole), out_specs=split, check_vma=False)
    def on_device(share: Batch, budget: Budget) -> Result:
        return run_tiles(share, budget, tiling=tiling)

    result = on_device(jax.tree.map(placed, padded, specs), budget)
    if padded.size == batch.size:
        return result
    return jax.tree.map(lambda leaf: placed(leaf, whole)[: batch.size], result)


def run_tiles(batch: Batch, budget: Budget, wanted: int | None = None, *, tiling: Tiling) -> Result:
    """Solves a batch tile by tile, in one program. Past ``wanted`` games it solves none."""
    backend, tile, audit = tiling
    if batch.size <= tile:
        return _run_tile(batch, budget, backend, audit)

    def solve_tile(start: Any) -> Result:
        own = (lax.dynamic_slice_in_dim(leaf, start, tile) for leaf in batch.own_leaves())
        return _run_tile(batch.with_own_leaves(own), budget, backend, audit)

    def with_tile(number: Int[Array, ""], results: Result) -> Result:
        # A last tile that is not full goes back over some games, so the batch is never copied.
        start = jnp.minimum(number * tile, batch.size - tile)
        write = functools.partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return varying(jax.tree.map(write, results, solve_tile(start)), results)

    like = jax.eval_shape(solve_tile, 0)
    blank = jax.tree.map(lambda x: lax.empty((batch.size, *x.shape[1:]), x.dtype), like)
    tiles = -(-(batch.size if wanted is None else wanted) // tile)
    return lax.fori_loop(0, tiles, with_tile, varying(blank, batch))


# Batches of any size share this trace. Inlined, it shows its tables to the program around it.
@functools.partial(jax.jit, static_argnames=("backend", "audit"), inline=True)
def _run_tile(tile: Batch, budget: Budget, backend: Backend, audit: bool) -> Result:
    def run(tile: Batch) -> Result:
        result = backend.run(tile, budget)
        return audited(tile, result) if audit else result

    if tile.is_batched and tile.size == 1:
        only = tile.member(leaf[0] for leaf in tile.own_leaves())
        return jax.tree.map(lambda x: x[None], run(only))
    return run(tile)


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

    batch, *found = lax.stop_gradient((batch, result.policy, result.nash_conv, result.status))
    return dataclasses.replace(result, status=batch.map(one, *found))
