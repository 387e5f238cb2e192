"""Sends a batch on its route, also one made by plain ``jax.vmap``, and differentiates it."""

import dataclasses
import functools
import math
import warnings
from typing import Any

import jax
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

from jaxgames.core.programs import run_compiled
from jaxgames.layouts.boards import boards_over
from jaxgames.memory import check_fits
from jaxgames.tracing import is_traced, tuned_for
from solvers.engine import backends
from solvers.engine.batch import Batch, flattened, unflattened
from solvers.engine.derivatives import programs_to_differentiate
from solvers.engine.loop import Budget
from solvers.engine.paths import AnyMesh, Route, choose, pays_to_hand_back
from solvers.engine.threads import hand_back, run_chunks
from solvers.engine.tiles import audited, needs_audit, run_sharded, run_tiles
from solvers.protocol.result import Result

# A record is an iteration and a NashConv, and the loop holds two copies.
RECORD_BYTES = 16


def solve_batch(batch: Batch, budget: Budget, mesh: AnyMesh | None = None) -> Result:
    """Solves one problem or a flat batch, as suits the transformations around the call."""
    if is_traced(batch):
        return _differentiable((batch.mapped, batch.treedef, budget, mesh), *batch.leaves)
    if mesh is not None and not (batch.is_batched or batch.is_one_divisible_game):
        warnings.warn("mesh has no effect: devices share a batch, a flop or a turn", stacklevel=3)
    return _placed(batch, budget, mesh)


def _placed(batch: Batch, budget: Budget, mesh: AnyMesh | None) -> Result:
    route, audit = choose(batch, mesh), needs_audit(batch.problems)
    _check_trace_fits(batch, budget, route)
    on_route = functools.partial(_on_route, route.in_line or route, budget, audit)
    if route.in_line and pays_to_hand_back(batch, budget.iterations):
        with jax.default_device(route.device):
            return hand_back(batch, budget, dataclasses.replace(route, audit=audit), on_route)
    return on_route(batch)


def _on_route(route: Route, budget: Budget, audit: bool, batch: Batch) -> Result:
    route = dataclasses.replace(route, audit=audit)
    # A device that is only compiled for cannot hold the constants that tracing makes.
    present = None if tuned_for.value else route.device
    with jax.default_device(present), boards_over(route.board_mesh):
        if route.from_host:
            return run_chunks(batch, budget, route)
        program = run_tiles if route.mesh is None else run_sharded
        return run_compiled(program, batch, budget, options=route.options, route=route)


def _check_trace_fits(batch: Batch, budget: Budget, route: Route) -> None:
    games = math.ceil(batch.size / (route.mesh.size if route.mesh else 1))
    if budget.records > 1:
        what = f"a trace of {budget.records:,} records for {games:,} game{'s' * (games > 1)}"
        advice = "record less often, or use record_at"
        check_fits(RECORD_BYTES * budget.records * games, what, advice, on_host=route.from_host)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _differentiable(static: tuple[Any, ...], *leaves: Any) -> Result:
    mapped, treedef, budget, mesh = static
    return _vmappable(Batch(leaves, mapped, treedef), budget, mesh)


@functools.partial(_differentiable.defjvp, symbolic_zeros=True)
def _derivative(static: tuple[Any, ...], leaves: Any, tangents: Any) -> tuple[Result, Result]:
    mapped, treedef, budget, mesh = static
    if mesh is not None:
        warnings.warn("mesh has no effect on a derivative: shard the games instead", stacklevel=1)
    # A zero tangent times an infinite slope is NaN, so constant leaves must stay out of it.
    moving = tuple(not isinstance(tangent, SymbolicZero) for tangent in tangents)

    def along(part: tuple[bool, ...], program: Any) -> tuple[Result, Result]:
        point, direction = Batch(leaves, part, treedef), Batch(tangents, part, treedef)

        def solve_at(*own: Any) -> Result:
            batch = Batch(point.with_own_leaves(own).leaves, mapped, treedef)
            result = program(batch)
            return run_compiled(audited, batch, result) if needs_audit(batch.problems) else result

        return jax.jvp(solve_at, point.own_leaves(), direction.own_leaves())

    whole = Batch(tuple(leaves), mapped, treedef)
    programs = programs_to_differentiate(whole, moving, budget, solve_batch)
    results, slopes = zip(*(along(*pair) for pair in programs.items()), strict=True)
    return results[0], jax.tree.map(
        lambda x, *more: x if x.dtype == jax.dtypes.float0 else sum(more, x), *slopes
    )


def _vmappable(batch: Batch, budget: Budget, mesh: AnyMesh | None) -> Result:
    """Each ``vmap`` around this merges its axis into the batch axis."""
    is_mapped = any(getattr(leaf, "batch_dim", None) is not None for leaf in batch.leaves)

    @custom_vmap
    def core(*leaves: Any) -> Result:
        own = dataclasses.replace(batch, leaves=leaves)
        # Under a ``vmap`` only the shapes of this are used, which are not worth a kernel.
        return run_compiled(backends.run, own, budget) if is_mapped else _placed(own, budget, mesh)

    @core.def_vmap
    def with_outer_axis(outer: int, outer_mapped: list[bool], *leaves: Any) -> tuple[Result, Any]:
        shape = (outer, batch.size) if batch.is_batched else (outer,)
        merged = tuple(map(functools.partial(_merged, shape), leaves, outer_mapped, batch.mapped))
        mapped = tuple(a or b for a, b in zip(outer_mapped, batch.mapped, strict=True))
        flat = Batch(merged, mapped, batch.treedef)
        result = (_vmappable if is_traced(flat) else _placed)(flat, budget, mesh)
        return unflattened(result, shape), jax.tree.map(lambda _: True, result)

    return core(*batch.leaves)


def _merged(shape: tuple[int, ...], leaf: Any, has_outer: bool, has_inner: bool) -> Any:
    if len(shape) == 1 or not (has_outer or has_inner):
        return leaf
    leaf = leaf if has_outer else leaf[None]
    leaf = leaf if has_inner else leaf[:, None]
    return flattened(leaf, leaf.shape[:2], shape)
