"""The derivative of a solve: through its iterations, or with its policy held.

The value of a constant-sum game moves as if its equilibrium stayed where it is (the envelope
theorem). That needs no pass back through the iterations, whose slopes may grow without bound.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Int

import jaxgames as jg
from jaxgames.core.programs import run_compiled
from jaxgames.tracing import is_visible, varying
from solvers.engine.backends import run_plain
from solvers.engine.batch import Batch
from solvers.engine.loop import MAX_ITERATIONS, Budget, Problem
from solvers.engine.tiles import audited, needs_audit
from solvers.protocol.result import Result
from solvers.protocol.solver import Solver
from solvers.protocol.tabular import TabularSolver, payoff_range

# A flag for each leaf of a batch.
Moving = tuple[bool, ...]

# A run is chaotic if a probability changes this many times as fast as the numbers that it is from.
MAX_SENSITIVITY = 1e4


def held_leaves(problem: Problem) -> int:
    """How many of a problem's first leaves, those of its game, may move with the policy held."""
    game = problem.game
    applies = isinstance(game, jg.Game) and game.num_players <= 2 and not problem.solver.is_smooth
    return len(jax.tree.leaves(game)) if applies else 0


def with_derivative(
    point: Batch, tangents: Any, moving: Moving, budget: Budget, solved: Result | None
) -> tuple[Result, Result]:
    """A solve and its tangent. ``solved`` is its result, if any of the ``held_leaves`` move."""
    held = held_leaves(point.problems)
    of_game = tuple(moves and k < held for k, moves in enumerate(moving))
    others = tuple(moves and k >= held for k, moves in enumerate(moving))

    def along(part: Moving, program: Callable, *more: Any, **static: Any) -> tuple[Result, Result]:
        moved = dataclasses.replace(point, mapped=part)

        def solve_at(*own: Any) -> Result:
            batch = dataclasses.replace(point, leaves=moved.with_own_leaves(own).leaves)
            result = run_compiled(program, batch, *more, **static)
            return run_compiled(audited, batch, result) if needs_audit(batch.problems) else result

        return jax.jvp(solve_at, moved.own_leaves(), list(itertools.compress(tangents, part)))

    if solved is None:
        return along(others, _through_iterations, budget=budget, moving=others)
    if is_visible(solved.guaranteed) and np.all(np.asarray(solved.guaranteed)):
        result, slope = along(of_game, _with_policy_held, solved)
    else:
        result, slope = along(
            of_game, _held_where_guaranteed, solved, budget=budget, moving=of_game
        )
    if any(others):
        _, more = along(others, _through_iterations, budget=budget, moving=others)
        slope = jax.tree.map(lambda x, y: x if x.dtype == jax.dtypes.float0 else x + y, slope, more)
    return result, slope


def _through_iterations(batch: Batch, budget: Budget, moving: Moving) -> Result:
    """The solve, with the derivative of its iterations; or NaN for that, if they are chaotic."""
    if not isinstance(batch.problems.solver, TabularSolver):
        return _run_reversibly(batch, budget)

    def one(own: list[Array]) -> Result:
        member = batch.member(own)
        is_calm = _is_calm(lax.stop_gradient(member), budget, moving)
        return without_slope_unless(is_calm, _run_reversibly(member, budget))

    return (jax.vmap(one) if batch.is_batched else one)(batch.own_leaves())


def _run_reversibly(batch: Batch, budget: Budget) -> Result:
    """What ``run_plain`` gives, by loops of fixed length, as reverse mode requires."""
    if budget.record_at and budget.block == MAX_ITERATIONS:
        # Nothing is checked between the records, and each block costs as much as the longest.
        budget = dataclasses.replace(budget, block=budget.iterations // budget.records + 1)
    length = min(budget.block, budget.iterations)
    all_full = not budget.record_at and budget.first == budget.iterations % max(length, 1) == 0

    def fixed_steps(solver: Solver, game: Any, state: Any, count: Int[Array, ""]) -> Any:
        def step(k: Int[Array, ""], state: Any) -> Any:
            take = lambda: varying(solver.step(game, state))  # noqa: E731
            return take() if all_full else lax.cond(k < count, take, lambda: state)

        return lax.fori_loop(0, length, jax.checkpoint(step, prevent_cse=False), state)

    return run_plain(batch, budget, fixed_steps, reversible=True)


def _is_calm(member: Batch, budget: Budget, moving: Moving) -> Bool[Array, ""]:
    """Tries one arbitrary direction, since chaos magnifies almost any."""
    point, random = dataclasses.replace(member, mapped=moving), np.random.default_rng(0)
    # An offset that the payoffs share is no part of their size.
    largest = jnp.maximum(payoff_range(member.problems.game), 1)

    def nudge(leaf: Array) -> Array:
        size = jnp.minimum(abs(leaf) + (leaf == 0) * (jnp.ndim(leaf) == 0), largest)
        pattern = jnp.resize(random.uniform(-1, 1, 101), jnp.shape(leaf))
        return (size * pattern if jnp.ndim(leaf) else size).astype(jnp.result_type(leaf))

    def policy(*own: Array) -> jg.Policy:
        moved = dataclasses.replace(member, leaves=point.with_own_leaves(own).leaves)
        return _run_reversibly(moved, budget).policy

    _, slopes = jax.jvp(policy, point.own_leaves(), list(map(nudge, point.own_leaves())))
    return jnp.stack([(abs(own) <= MAX_SENSITIVITY).all() for own in slopes]).all()


def _with_policy_held(batch: Batch, solved: Result) -> Result:
    """``solved``, whose values and NashConv move with the game while its policy stays."""

    def one(problem: Problem, solved: Result) -> Result:
        game, policy = problem.game, problem.game.complete(solved.policy)
        values = _moving_with(solved.values, jg.expected_values(game, policy))
        gap = _moving_with(solved.nash_conv, jg.nash_conv(game, policy))
        curve: Any = solved.trace.nash_conv
        trace = dataclasses.replace(solved.trace, nash_conv=curve.at[-1].set(gap))
        return dataclasses.replace(solved, policy=policy, values=values, nash_conv=gap, trace=trace)

    return batch.map(one, solved)


def _held_where_guaranteed(batch: Batch, solved: Result, budget: Budget, moving: Moving) -> Result:
    """``_with_policy_held``, but through the iterations for a game of general sum."""

    def one(own: list[Array], held: Result) -> Result:
        member, choose = batch.member(own), functools.partial(jnp.where, held.guaranteed)
        # A slope that overflows in the branch not taken must stop here.
        shielded = jax.tree.map(lambda x: choose(lax.stop_gradient(x), x), member)
        return jax.tree.map(choose, held, _through_iterations(shielded, budget, moving))

    def mixed(held: Result) -> Result:
        return (jax.vmap(one) if batch.is_batched else one)(batch.own_leaves(), held)

    held = _with_policy_held(batch, solved)
    return lax.cond(_everywhere(held.guaranteed), lambda held: held, jax.checkpoint(mixed), held)


@custom_vmap
def _everywhere(flags: Bool[Array, "..."]) -> Bool[Array, ""]:
    """``all``, also over the axis of any ``vmap``, so that a branch on it stays a branch."""
    return flags.all()


_everywhere.def_vmap(lambda _size, _batched, flags: (_everywhere(flags), False))


def _moving_with(value: Any, other: Array) -> Array:
    return value + (other - lax.stop_gradient(other))


def without_slope_unless(valid: Bool[Array, ""], tree: Any) -> Any:
    """The tree as it is, but with NaN for the derivative of its floats unless ``valid``."""

    def mark(leaf: Array) -> Array:
        return _marked(leaf, valid) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(mark, tree)


@jax.custom_jvp
def _marked(leaf: Array, valid: Bool[Array, ""]) -> Array:
    return leaf


@_marked.defjvp
def _marked_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # Zero must stay zero, so that a caller can mask a game out of a sum. That is not linear, and
    # only as a "solve" can it be transposed.
    def solve(_: Any, slope: Array) -> Array:
        return jnp.where(primals[1] | (slope == 0), slope, jnp.nan)

    slope = lax.custom_linear_solve(lambda x: x, tangents[0], solve, symmetric=True)
    return _marked(*primals), slope
