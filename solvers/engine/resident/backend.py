"""The resident kernel as a backend: the engine's own loop, traced for one game."""

import dataclasses
import functools
import importlib.util
import os
import warnings
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jaxgames.extend import target_device, varying
from solvers.engine import loop
from solvers.engine.backend import Backend
from solvers.engine.batch import Batch
from solvers.engine.loop import MAX_ITERATIONS, Budget, Problem, Progress
from solvers.engine.resident import driver
from solvers.engine.resident.arithmetic import Declined
from solvers.engine.resident.launch import launch
from solvers.engine.resident.reading import RECORD
from solvers.engine.resident.source import Kernel, generate
from solvers.engine.resident.teams import Card
from solvers.protocol import Solver
from solvers.result import Result, Trace

# Past this, generating takes long, and XLA's kernels are large enough to fill a GPU.
MAX_SEQUENCES = 2**17


def declines(tile: Batch, device: Any) -> str | None:
    if os.environ.get("JAXGAMES_ON_CHIP") == "0":
        return "JAXGAMES_ON_CHIP is 0"
    if not tile.is_lanewise:
        return f"{type(tile.problems.solver).__name__} is not lanewise"
    if sum(own.num_sequences for own in tile.problems.game.treeplexes) > MAX_SEQUENCES:
        return f"the game has over {MAX_SEQUENCES:,} sequences"
    if why := _missing():
        warnings.warn(f"JAXGAMES_ON_CHIP is 1, but the resident kernel is off: {why}", stacklevel=1)
        return why
    try:
        kernel_for(tile, driver.card_of(device))
    except Declined as why_not:
        return str(why_not)
    return None


def run(tile: Batch, budget: Budget) -> Result:
    kernel = kernel_for(tile, driver.card_of(target_device()))
    problems, progress = jax.vmap(loop.begin, (tile.axes,), axis_size=tile.size)(tile.problems)
    is_plain = not budget.record_at and problems.measure is None
    end = (_in_one_launch if is_plain else _by_records)(kernel, problems, progress, budget)
    result = jax.vmap(loop.finish)(problems, *end)
    return result if tile.is_batched else jax.tree.map(lambda x: x[0], result)


def _in_one_launch(
    kernel: Kernel, problems: Problem, progress: Progress, budget: Budget
) -> tuple[Progress, Trace]:
    counts = budget.iterations, budget.block, budget.records, budget.first
    each = [jnp.full(progress.status.shape, count, jnp.int32) for count in counts]
    given = problems._replace(measure=None), progress, each
    (rows, *leaves), trace = varying(launch(kernel, jax.tree.leaves(given), budget.records), given)
    progress = jax.tree.unflatten(jax.tree.structure(progress), leaves)
    written = jnp.arange(budget.records) < rows[:, None]
    last = Trace(progress.iterations[:, None], progress.nash_conv[:, None])
    return progress, jax.tree.map(functools.partial(jnp.where, written), trace, last)


def _by_records(
    kernel: Kernel, problems: Problem, progress: Progress, budget: Budget
) -> tuple[Progress, Trace]:
    """The kernel records only NashConv, at even gaps. So here each record takes a launch."""

    def moved(tree: Any, source: int, destination: int) -> Any:
        return jax.tree.map(lambda x: jnp.moveaxis(x, source, destination), tree)

    def advance(old: Progress, count: Int[Array, ""]) -> Progress:
        stretch = Budget(count, budget.block, 1, budget.first)
        return moved(_in_one_launch(kernel, problems, moved(old, -1, 0), stretch)[0], 0, -1)

    is_even = budget.records > 1 and not budget.record_at
    outer = dataclasses.replace(budget, block=budget.block if is_even else MAX_ITERATIONS, first=0)
    in_lanes = moved(progress, 0, -1), outer, moved(problems, 0, -1)
    return moved(loop.in_blocks(advance, *in_lanes), -1, 0)


def kernel_for(tile: Batch, card: Card) -> Kernel:
    """One kernel serves any number of games, any budget and any trace."""
    one = Batch.of(tile.tile_shapes(1).problems._replace(measure=None), (), ())
    return _kernel(one, card, jax.config.jax_enable_x64)


@functools.lru_cache(maxsize=16)
def _kernel(one: Batch, card: Card, _x64: bool) -> Kernel:
    problem, progress = jax.eval_shape(loop.begin, one.problems)
    counts = [jax.ShapeDtypeStruct((), jnp.int32)] * 4
    function = jax.make_jaxpr(_whole_loop)(problem, progress, counts)
    return generate(function, progress.nash_conv.dtype, card)


def _whole_loop(
    problem: Problem, progress: Progress, counts: list[Int[Array, ""]]
) -> tuple[Int[Array, ""], Progress]:
    """The engine's loop, with a trace that goes to memory row by row. It also counts the rows."""
    iterations, block, records, first = counts

    def advance(old: Progress, count: Int[Array, ""]) -> Progress:
        row, state = old.state
        new = loop.advance(problem, _steps, old._replace(state=state), count)
        RECORD.bind(jnp.clip(row, 0, records - 1), new.iterations, new.nash_conv)
        return new._replace(state=(row + 1, new.state))

    counting = progress._replace(state=(first, progress.state))
    end, _ = loop.in_blocks(advance, counting, Budget(iterations, block, 1, first))
    rows, state = end.state
    return rows, end._replace(state=state)


def _steps(solver: Solver, game: Any, state: Any, count: Int[Array, ""]) -> Any:
    return lax.fori_loop(0, count, lambda _, state: solver.step(game, state), state)


def _missing() -> str | None:
    if importlib.util.find_spec("jax.experimental.buffer_callback") is None:
        return "this JAX has no jax.experimental.buffer_callback"
    return driver.missing()


BACKEND = Backend("resident", declines, run, "gpu")
