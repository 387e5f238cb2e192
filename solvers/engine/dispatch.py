"""Sends a batch on its route, also under the caller's ``jit``, ``vmap`` and ``grad``."""

import dataclasses
import functools
import math
import warnings
from typing import Any

import jax
from jax import lax
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

from jaxgames.core.abilities import is_spot
from jaxgames.core.programs import run_compiled
from jaxgames.layouts.boards import boards_over
from jaxgames.memory import check_fits
from jaxgames.policies.plans import policy_bytes
from jaxgames.policies.weighted import WeightedPolicy, Weights
from jaxgames.tracing import is_traced, is_visible, runs_now, tuned_for
from solvers.engine import postflop
from solvers.engine.backends import PLAIN, run_plain
from solvers.engine.batch import Batch, flattened, unflattened
from solvers.engine.derivatives import held_leaves, with_derivative
from solvers.engine.loop import Budget, Problem
from solvers.engine.paths import AnyMesh, Route, choose, pays_to_hand_back
from solvers.engine.threads import Chunks, hand_back, run_in_threads
from solvers.engine.tiles import Tiling, needs_audit, run_sharded, run_tiles
from solvers.protocol.result import Result
from solvers.protocol.tabular import TabularSolver

# A record is an iteration and a NashConv, and the loop holds two copies.
RECORD_BYTES = 16
# Past this, a policy is built only on demand, and a run keeps one copy of its state.
LARGE_POLICY_BYTES = 2**26


def solve_batch(batch: Batch, budget: Budget, mesh: AnyMesh | None = None) -> Result:
    """Solves one problem or a flat batch, as suits the transformations around the call."""
    if is_traced(batch):
        return _differentiable((batch.mapped, batch.treedef, budget, mesh), *batch.leaves)
    if is_large(batch, mesh):
        check_state_fits(batch.problems)
        return solve_large(batch, budget)
    if mesh is not None and not (batch.is_batched or batch.is_one_divisible_game):
        warnings.warn("mesh has no effect: devices share a batch, a flop or a turn", stacklevel=3)
    return _routed(batch, budget, mesh)


def is_large(batch: Batch, mesh: AnyMesh | None) -> bool:
    """Whether this is one spot whose policy is worth leaving in the state that it comes from."""
    game, solver = batch.problems.game, batch.problems.solver
    if batch.is_batched or mesh is not None or not is_spot(game):
        return False
    if getattr(type(solver), "policy_weights", None) in (None, TabularSolver.policy_weights):
        return False
    return policy_bytes(game) >= LARGE_POLICY_BYTES and is_visible(batch) and runs_now(batch)


def check_state_fits(problem: Problem) -> None:
    """A large spot is built if it fits in 16 bits, so it may not fit this solver."""
    # Other games never load the poker package.
    from jaxgames.poker.footprint import Footprint

    Footprint.of(problem.game.unlocked.structure).check(getattr(problem.solver, "bits", 32))


def solve_large(batch: Batch, budget: Budget, *, donates: bool = False) -> Result:
    """``solve_batch`` where ``is_large`` holds. If it ``donates``, it uses up the given state."""
    route, problem = choose(batch), batch.problems
    _check_trace_fits(batch, budget, route)
    tiling = Tiling(route.backend, 1, needs_audit(problem))
    arguments = problem.state, problem._replace(state=None), budget
    result = run_compiled(
        _without_policy, *arguments, options=route.options, donates=donates, tiling=tiling
    )
    weights = Weights(problem.game, problem.solver.policy_weights(result.state))  # type: ignore[attr-defined]
    return dataclasses.replace(result, policy=WeightedPolicy(weights))


def _without_policy(state: Any, problem: Problem, budget: Budget, *, tiling: Tiling) -> Result:
    leaves, treedef = jax.tree.flatten(problem._replace(state=state))
    alone = Batch(tuple(leaves), (False,) * len(leaves), treedef)
    return dataclasses.replace(run_tiles(alone, budget, tiling=tiling), policy=None)


def _routed(batch: Batch, budget: Budget, mesh: AnyMesh | None) -> Result:
    route, audit = choose(batch, mesh), needs_audit(batch.problems)
    _check_trace_fits(batch, budget, route)
    in_line = functools.partial(_on_route, route.in_line or route, audit)
    if route.backend is postflop.BACKEND and not runs_now(batch):
        by_xla = dataclasses.replace(route.in_line or route, backend=PLAIN)
        portable = functools.partial(_on_route, by_xla, audit)
        in_line = functools.partial(postflop.where_it_runs, in_line, portable)
    if not (route.in_line and pays_to_hand_back(batch, budget.iterations)):
        return in_line(batch, budget)
    chunks = Chunks.to_balance(batch, route.tile, route.device)
    how: Any = {"options": route.options, "tiling": Tiling(route.backend, route.tile, audit)}
    with jax.default_device(route.device):
        return hand_back(run_tiles, chunks, batch, budget, otherwise=in_line, **how)


def _on_route(route: Route, audit: bool, batch: Batch, budget: Budget) -> Result:
    how: Any = {"options": route.options, "tiling": Tiling(route.backend, route.tile, audit)}
    # A device that is only compiled for cannot hold the constants that tracing makes.
    present = None if tuned_for.value else route.device
    with jax.default_device(present), boards_over(route.board_mesh):
        if route.mesh is not None:
            return run_compiled(run_sharded, batch, budget, mesh=route.mesh, **how)
        if not route.from_host:
            return run_compiled(run_tiles, batch, budget, **how)
        chunks = Chunks.to_balance(batch, route.tile, route.device)
        result = run_in_threads(run_tiles, chunks, batch, budget, **how)
        # The results of such a batch may not fit on an accelerator, so they stay NumPy arrays.
        return jax.device_put(result, may_alias=True) if route.device.platform == "cpu" else result


def _check_trace_fits(batch: Batch, budget: Budget, route: Route) -> None:
    if budget.records > 1:
        games = math.ceil(batch.size / (route.mesh.size if route.mesh else 1))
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
    point = Batch(tuple(leaves), mapped, treedef)
    is_held = any(moving[: held_leaves(point.problems)])
    solved = solve_batch(lax.stop_gradient(point), budget) if is_held else None
    return with_derivative(point, tangents, moving, budget, solved)


def _vmappable(batch: Batch, budget: Budget, mesh: AnyMesh | None) -> Result:
    """Each ``vmap`` around this merges its axis into the batch axis."""
    is_mapped = any(getattr(leaf, "batch_dim", None) is not None for leaf in batch.leaves)

    @custom_vmap
    def core(*leaves: Any) -> Result:
        own = dataclasses.replace(batch, leaves=leaves)
        # Under a ``vmap`` only the shapes of this are used, which are not worth a kernel.
        return run_compiled(run_plain, own, budget) if is_mapped else _routed(own, budget, mesh)

    @core.def_vmap
    def with_outer_axis(outer: int, outer_mapped: list[bool], *leaves: Any) -> tuple[Result, Any]:
        shape = (outer, batch.size) if batch.is_batched else (outer,)
        merged = tuple(map(functools.partial(_merged, shape), leaves, outer_mapped, batch.mapped))
        mapped = tuple(a or b for a, b in zip(outer_mapped, batch.mapped, strict=True))
        flat = Batch(merged, mapped, batch.treedef)
        result = (_vmappable if is_traced(flat) else _routed)(flat, budget, mesh)
        return unflattened(result, shape), jax.tree.map(lambda _: True, result)

    return core(*batch.leaves)


def _merged(shape: tuple[int, ...], leaf: Any, has_outer: bool, has_inner: bool) -> Any:
    if len(shape) == 1 or not (has_outer or has_inner):
        return leaf
    leaf = leaf if has_outer else leaf[None]
    leaf = leaf if has_inner else leaf[:, None]
    return flattened(leaf, leaf.shape[:2], shape)
