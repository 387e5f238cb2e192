"""Cuts a batch into a share for each device, and that into tiles, which run one after another."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, Int

from jaxgames.tracing import varying
from solvers.engine.audit import audited
from solvers.engine.backend import Backend
from solvers.engine.batch import Batch
from solvers.engine.budget import Budget
from solvers.engine.paths import Route
from solvers.protocol.result import Result


def run_tiles(batch: Batch, budget: Budget, wanted: int | None = None, *, route: Route) -> Result:
    """Solves a batch tile by tile, in one program. Past ``wanted`` games it solves none."""
    tile = route.tile
    if batch.size <= tile:
        return _run_tile(batch, budget, route.backend, route.audit)

    def solve_tile(start: Any) -> Result:
        own = (lax.dynamic_slice_in_dim(leaf, start, tile) for leaf in batch.own_leaves())
        return _run_tile(batch.with_own_leaves(own), budget, route.backend, route.audit)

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


def run_sharded(batch: Batch, budget: Budget, route: Route) -> Result:
    """Solves an equal share of a batch on each device, which never hears of the others."""
    mesh: Any = route.mesh
    split, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    padded = batch.padded(math.ceil(batch.size / mesh.size) * mesh.size)
    specs = Batch(
        tuple(split if own else whole for own in batch.mapped), batch.mapped, batch.treedef
    )

    def placed(leaf: Any, spec: PartitionSpec) -> Any:
        # Over automatic axes the compiler places the arrays itself.
        return jax.sharding.reshard(leaf, NamedSharding(mesh, spec)) if mesh.explicit_axes else leaf

    @jax.shard_map(mesh=mesh, in_specs=(specs, whole), out_specs=split, check_vma=False)
    def on_device(share: Batch, budget: Budget) -> Result:
        return run_tiles(share, budget, route=route)

    result = on_device(jax.tree.map(placed, padded, specs), budget)
    if padded.size == batch.size:
        return result
    return jax.tree.map(lambda leaf: placed(leaf, whole)[: batch.size], result)
