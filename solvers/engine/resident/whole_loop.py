"""The engine's own loop as a kernel: traced for one game, launched, and confirmed by XLA."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxgames.core.callbacks import where_callbacks_work
from jaxgames.cuda import driver
from jaxgames.cuda.driver import Card
from jaxgames.tracing import is_traced, varying
from solvers.engine import loop
from solvers.engine.batch import Batch
from solvers.engine.loop import MAX_ITERATIONS, Budget, Problem, Progress
from solvers.engine.resident.graph import Declined
from solvers.engine.resident.launching import launch
from solvers.engine.resident.placement import Team
from solvers.engine.resident.reading import RECORD, padding_of
from solvers.engine.resident.source import Kernel, generate
from solvers.protocol.result import Result, Status, Trace
from solvers.protocol.solver import Solver

# A card that drives a display kills a kernel after two seconds or more. A launch there gets this
# long, at a pace far below any card's: each processor gets through so many of its games' bytes.
WATCHED_SECONDS, SLOWEST_BYTES_PER_SECOND = 0.25, 1e9
# Two orders of summing may move a value by this many roundings of the largest payoff.
ROUNDINGS = 64


def kernel_for(tile: Batch, card: Card, team: Team | None = None) -> Kernel:
    """One kernel serves any number of games, any budget and any trace."""
    one = Batch.of(tile.tile_shapes(1).problems._replace(measure=None), (), ())
    return _kernel(one, card, team, jax.config.jax_enable_x64)


@functools.lru_cache(maxsize=16)
def _kernel(one: Batch, card: Card, team: Team | None, _x64: bool) -> Kernel:
    beginning, (problem, progress) = jax.make_jaxpr(loop.begin, return_shape=True)(one.problems)
    counts = [jax.ShapeDtypeStruct((), jnp.int32)] * 4
    function = jax.make_jaxpr(_whole_loop)(problem, progress, counts)
    if is_traced(function.consts):
        raise Declined("a function of the solver closes over a traced array")
    try:
        # The padding of the payoffs needs no registers. A state may come from anywhere.
        zeros = padding_of(beginning)[: len(jax.tree.leaves(problem.game))]
        return generate(function, progress.nash_conv.dtype, card, team, zeros)
    except Declined:
        raise
    except Exception as error:
        # A user's step may hold anything, and XLA can still run it.
        raise driver.KernelError(f"generating it failed with {error!r}") from error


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


def solve(kernel: Kernel, tile: Batch, budget: Budget) -> Result:
    """What ``run_plain`` gives, to rounding."""
    problems, progress = jax.vmap(loop.begin, (tile.axes,), axis_size=tile.size)(tile.problems)
    longest = longest_launch(kernel, tile)
    if budget.record_at or problems.measure is not None or longest is not None:
        end = _by_records(kernel, longest, problems, progress, budget)
    else:
        end = _in_one_launch(kernel, problems, progress, budget)
    result = jax.vmap(_confirmed)(problems, *end)
    return result if tile.is_batched else jax.tree.map(lambda x: x[0], result)


def longest_launch(kernel: Kernel, tile: Batch) -> int | None:
    """How many iterations one launch may take, if the card has a limit."""
    if not kernel.card.watchdog:
        return None
    team = kernel.team
    turns = math.ceil(math.ceil(tile.size / team.games) / (kernel.card.processors // team.blocks))
    each_processor = turns * team.games * tile.member_bytes() / team.blocks
    return max(1, int(WATCHED_SECONDS * SLOWEST_BYTES_PER_SECOND / each_processor))


def _in_one_launch(
    kernel: Kernel, problems: Problem, progress: Progress, budget: Budget
) -> tuple[Progress, Trace]:
    def launched(problems: Problem, progress: Progress, budget: Budget) -> tuple[Progress, Trace]:
        counts = budget.iterations, budget.block, budget.records, budget.first
        each = [jnp.full(progress.status.shape, count, jnp.int32) for count in counts]
        given = jax.tree.leaves((problems, progress, each))
        (rows, *leaves), trace = varying(launch(kernel, given, budget.records), given)
        progress = jax.tree.unflatten(jax.tree.structure(progress), leaves)
        written = jnp.arange(budget.records) < rows[:, None]
        last = Trace(progress.iterations[:, None], progress.nash_conv[:, None])
        return progress, jax.tree.map(functools.partial(jnp.where, written), trace, last)

    def portable(problems: Problem, progress: Progress, budget: Budget) -> tuple[Progress, Trace]:
        advance = functools.partial(loop.advance, _moved(problems, 0, -1), loop.take_steps)
        return _moved(loop.in_blocks(advance, _moved(progress, 0, -1), budget), -1, 0)

    last = Trace(progress.iterations, progress.nash_conv)
    rows = jax.tree.map(lambda x: jax.ShapeDtypeStruct((len(x), budget.records), x.dtype), last)
    given = problems._replace(measure=None), progress, budget
    return where_callbacks_work(driver.PLATFORM, launched, portable, (progress, rows), *given)


def _by_records(
    kernel: Kernel, longest: int | None, problems: Problem, progress: Progress, budget: Budget
) -> tuple[Progress, Trace]:
    """The kernel records only NashConv, at even gaps. So here each record is launched apart."""

    def advance(old: Progress, count: Int[Array, ""]) -> Progress:
        old, stretch = _moved(old, -1, 0), Budget(count, budget.block, 1, budget.first)
        if longest is None:
            return _moved(_in_one_launch(kernel, problems, old, stretch)[0], 0, -1)
        return _moved(_in_short_launches(kernel, longest, problems, old, stretch), 0, -1)

    is_even = budget.records > 1 and not budget.record_at
    outer = dataclasses.replace(budget, block=budget.block if is_even else MAX_ITERATIONS, first=0)
    in_lanes = _moved(progress, 0, -1), outer, _moved(problems, 0, -1)
    return _moved(loop.in_blocks(advance, *in_lanes), -1, 0)


def _in_short_launches(
    kernel: Kernel, longest: int, problems: Problem, progress: Progress, budget: Budget
) -> Progress:
    """Where one launch would end, by launches of at most ``longest`` iterations."""
    total, block = budget.iterations, budget.block

    def unfinished(carry: tuple[Array, Array, Progress]) -> Bool[Array, ""]:
        begun, done, progress = carry
        return (~begun | (done < total)) & (progress.status == Status.RUNNING).any()

    def once(carry: tuple[Array, Array, Progress]) -> tuple[Array, Array, Progress]:
        begun, done, old = carry
        part = jnp.minimum(longest, block - done % block)
        count = jnp.minimum(
            jnp.where(block > longest, part, longest // block * block), total - done
        )
        count = jnp.where(begun | (budget.first == 0), count, 0).astype(jnp.int32)
        new, _ = _in_one_launch(kernel, problems, old, Budget(count, block, 1))
        # The kernel judges a game at the end of each launch, but only that of a block counts.
        counts = ((done + count) % block == 0) | (done + count == total)
        new = new._replace(status=jnp.where(counts, new.status, old.status))
        return varying((jnp.array(True), done + count, new))

    return lax.while_loop(unfinished, once, varying((jnp.array(False), jnp.int32(0), progress)))[2]


def _confirmed(problem: Problem, claimed: Any, trace: Any) -> Result:
    """One game's result with XLA's own measurement of it, so that no kernel vouches for itself."""
    game, target = problem.game, problem.target
    # As in the audit, a target counts as reached unless rounding hides as much again.
    lenient = problem._replace(target=None if target is None else 2 * target)
    own: Any = loop.advance(lenient, lambda solver, game, state, _: state, claimed, jnp.int32(0))
    rounding = ROUNDINGS * jnp.finfo(game.dtype).eps * abs(game.payoff_bounds()).max(1)
    agree = (abs(own.values - claimed.values) <= rounding).all()
    agree &= abs(own.nash_conv - claimed.nash_conv) <= rounding.sum()
    diverged = own.status == Status.DIVERGED
    agree = jnp.where(claimed.status == Status.DIVERGED, diverged, agree & ~diverged)

    doubtful = (claimed.status == Status.TARGET_REACHED) & (own.status != Status.TARGET_REACHED)
    status = jnp.where(doubtful, Status.TARGET_UNRESOLVED.value, claimed.status)
    status = jnp.where(agree, status, Status.KERNEL_MISMATCH.value)
    # Rounding alone must not lift a gap back over the target that it reached.
    lower = jnp.minimum(own.nash_conv, claimed.nash_conv)
    gap = jnp.where(status == Status.TARGET_REACHED, lower, own.nash_conv)
    curve = jnp.where(trace.iterations == claimed.iterations, gap, trace.nash_conv)
    end = claimed._replace(status=status, values=own.values, nash_conv=gap)
    return loop.finish(problem, end, dataclasses.replace(trace, nash_conv=curve))


def _moved(tree: Any, source: int, destination: int) -> Any:
    return jax.tree.map(lambda x: jnp.moveaxis(x, source, destination), tree)
