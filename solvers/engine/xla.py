"""The backends that leave the loop to XLA, and so work on every device."""

import dataclasses
import functools
from typing import Any

import jax
from jax import lax
from jaxtyping import Array, Int

from jaxgames.layouts.gathers import platform
from jaxgames.tracing import varying
from solvers.engine.backend import Backend
from solvers.engine.batch import Batch
from solvers.engine.budget import Budget
from solvers.engine.loop import (
    MAX_ITERATIONS,
    Problem,
    Progress,
    Steps,
    advance,
    begin,
    finish,
    in_blocks,
    is_guaranteed,
)
from solvers.protocol.result import Result
from solvers.protocol.solver import Solver

# A GPU waits for the host at each turn of a loop, unless the number of turns is fixed.
STRIDE = 20


def steps(solver: Solver, game: Any, state: Any, count: Int[Array, ""]) -> Any:
    """The hot loop: the state after ``count`` more steps."""

    def repeat(times: Any, state: Any) -> Any:
        return lax.fori_loop(0, times, lambda _, state: varying(solver.step(game, state)), state)

    if platform() == "gpu" and getattr(solver, "lanewise", False):
        state = lax.fori_loop(0, count // STRIDE, lambda _, state: repeat(STRIDE, state), state)
        count %= STRIDE
    return repeat(count, state)


def run(tile: Batch, budget: Budget, steps: Steps = steps, reversible: bool = False) -> Result:
    """Solves one problem, or each of a batch under ``jax.vmap``."""

    def run_one(problem: Problem) -> Result:
        problem, progress = begin(problem)
        block = functools.partial(advance, problem, steps)
        how: Any = {"reversible": reversible, "mapped": tile.is_batched}
        return finish(problem, *in_blocks(block, progress, budget, problem, **how))

    return (jax.vmap(run_one, (tile.axes,)) if tile.is_batched else run_one)(tile.problems)


def run_reversibly(batch: Batch, budget: Budget) -> Result:
    """What ``run`` gives, by loops of fixed length, which reverse mode can go back through."""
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

    return run(batch, budget, fixed_steps, reversible=True)


def begin_lanes(tile: Batch) -> tuple[Problem, Progress]:
    """``begin`` for a batch, which becomes the last axis of every leaf."""
    return jax.vmap(begin, in_axes=(tile.axes,), out_axes=-1)(tile.problems)


def run_lanes(tile: Batch, budget: Budget, steps: Steps = steps) -> Result:
    """What ``run`` gives for a batch, with the games in the lanes of each vector."""
    problems, progress = begin_lanes(tile)
    end = in_blocks(functools.partial(advance, problems, steps), progress, budget, problems)
    # Asked of the games as they came, this shares its passes over the payoffs with ``begin``.
    guaranteed = jax.vmap(lambda own: is_guaranteed(own.game), (tile.axes,))(tile.problems)
    return dataclasses.replace(jax.vmap(finish, in_axes=-1)(problems, *end), guaranteed=guaranteed)


def without_lanes(tile: Batch, device: Any) -> str | None:
    """Why a tile cannot run in lanes, if so."""
    if not tile.is_batched:
        return "it needs several games side by side"
    return None if tile.is_lanewise else f"{type(tile.problems.solver).__name__} is not lanewise"


LANES = Backend("lanes", without_lanes, run_lanes)
PLAIN = Backend("plain", lambda tile, device: None, run)
