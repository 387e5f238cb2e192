"""Runs a separable solver on a forest, in which each member game stops on its own."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxgames import sweeps
from jaxgames.sweeps.vectors import is_vectors
from solvers.engine import xla
from solvers.engine.budget import Budget
from solvers.engine.loop import Problem, Progress, begin, final_status, in_blocks, judged
from solvers.protocol.result import Result


def run_forest(problem: Problem, roots: Int[Array, "P members"], budget: Budget) -> Result:
    """One result for all members, which are the last axis of its numbers.

    The policy and the vectors of the state are over the public sequences of the joined game, in
    which those of each member begin at its root.
    """
    problem, first = begin(problem)
    game, solver, members = problem.game, problem.solver, roots.shape[1]
    blank = sweeps.Vectors(sweeps.zeros(game, player) for player in range(game.num_players))

    def by_member(node: Any) -> Any:
        if is_vectors(node):
            return sweeps.Vectors(sweeps.to_sequences(game, *pair) for pair in enumerate(node))
        return jnp.broadcast_to(node[..., None], (*node.shape, members))

    # Stopped members step on in the live state, but what is kept of them no longer changes.
    def advance(old: Progress, count: Int[Array, ""]) -> Progress:
        live = xla.steps(solver, game, old.state[0], count)
        policies = solver.sequence_policy(game, live)  # type: ignore[attr-defined]
        plans, at_roots = sweeps.plans_of(game, policies), []
        for player, policy in enumerate(policies):
            payoffs = sweeps.across(game, player, plans)
            swept = sweeps.up(game, player, payoffs, policy), sweeps.up_max(game, player, payoffs)
            at_roots.append([sweeps.to_sequences(game, player, x)[roots[player]] for x in swept])
        values, best = jnp.array(at_roots).swapaxes(0, 1)
        nash_conv = jnp.maximum(best - values, 0).sum(0)
        kept = jax.tree.map(by_member, (policies, live), is_leaf=is_vectors)
        status = judged(old.status, nash_conv, problem.target)
        return Progress((live, kept), status, old.iterations + count, values, nash_conv)

    start = jax.tree.map(by_member, first._replace(state=(blank, first.state)), is_leaf=is_vectors)
    pairs = zip(start.state[0], roots, strict=True)
    owners = [jnp.zeros(len(x), int).at[own[1:]].set(1).cumsum() for x, own in pairs]

    def masks(running: Bool[Array, " members"]) -> Progress:
        vectors = sweeps.Vectors(running[owner] for owner in owners)
        own = jax.tree.map(
            lambda x: vectors if is_vectors(x) else running, start, is_leaf=is_vectors
        )
        return own._replace(state=(True, own.state))

    live_and_kept = start._replace(state=(first.state, start.state))
    end, trace = in_blocks(advance, live_and_kept, budget, masks=masks)
    (policies, state), status = end.state[1], final_status(end.status, problem.target)
    return Result(policies, end.nash_conv, end.values, end.iterations, state, trace, status, None)
