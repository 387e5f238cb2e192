"""The derivative of a solve whose steps are not smooth.

The value of a constant-sum game moves as if its equilibrium stayed where it is (the envelope
theorem). That needs no pass back through the iterations, whose slopes grow until they overflow.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool

import jaxgames as jg
from jaxgames.extend import is_visible, run_compiled
from solvers.engine.batch import Batch
from solvers.engine.loop import Budget, Problem
from solvers.engine.xla import run_reversibly
from solvers.result import Result


def program_to_differentiate(
    point: Batch, budget: Budget, solve: Callable[[Batch, Budget], Result]
) -> Callable[[Batch], Result]:
    """A function that equals ``solve`` at ``point``, and whose derivative JAX can take."""
    if not may_hold_policy(point.problems):
        return lambda batch: run_compiled(run_reversibly, batch, budget=budget)
    solved = solve(lax.stop_gradient(point), budget)
    if is_visible(solved.guaranteed) and np.all(np.asarray(solved.guaranteed)):
        return lambda batch: run_compiled(with_policy_held, batch, solved)
    return lambda batch: run_compiled(held_where_guaranteed, batch, solved, budget=budget)


def may_hold_policy(problem: Problem) -> bool:
    """Whether the theorem is wanted, and applies if the payoffs have a constant sum."""
    is_game = isinstance(problem.game, jg.Game)
    return is_game and problem.game.num_players <= 2 and not problem.solver.is_smooth


def with_policy_held(batch: Batch, solved: Result) -> Result:
    """``solved``, whose values and NashConv move with the game while its policy stays."""

    def one(problem: Problem, solved: Result) -> Result:
        game, policy = problem.game, problem.game.complete(solved.policy)
        values = _moving_with(solved.values, jg.expected_values(game, policy))
        gap = _moving_with(solved.nash_conv, jg.nash_conv(game, policy))
        trace = solved.trace._replace(nash_conv=solved.trace.nash_conv.at[-1].set(gap))  # type: ignore[union-attr]
        return dataclasses.replace(solved, policy=policy, values=values, nash_conv=gap, trace=trace)

    return (jax.vmap(one, (batch.axes, 0)) if batch.is_batched else one)(batch.problems, solved)


def held_where_guaranteed(batch: Batch, solved: Result, budget: Budget) -> Result:
    """``with_policy_held``, but through the iterations for a game of general sum."""

    def one(own: list[Array], held: Result) -> Result:
        member, choose = batch.member(own), functools.partial(jnp.where, held.guaranteed)
        # A slope that overflows in the branch not taken must stop here.
        shielded = jax.tree.map(lambda x: choose(lax.stop_gradient(x), x), member)
        return jax.tree.map(choose, held, run_reversibly(shielded, budget))

    def mixed(held: Result) -> Result:
        return (jax.vmap(one) if batch.is_batched else one)(batch.own_leaves(), held)

    held = with_policy_held(batch, solved)
    return lax.cond(_everywhere(held.guaranteed), lambda held: held, jax.checkpoint(mixed), held)


@custom_vmap
def _everywhere(flags: Bool[Array, "..."]) -> Bool[Array, ""]:
    """``all``, also over the axis of any ``vmap``, so that a branch on it stays a branch."""
    return flags.all()


_everywhere.def_vmap(lambda _size, _batched, flags: (_everywhere(flags), False))


def _moving_with(value: Any, other: Array) -> Array:
    return value + (other - lax.stop_gradient(other))
