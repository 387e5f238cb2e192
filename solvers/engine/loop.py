"""The one loop: blocks of steps, after each of which a game is measured and may stop."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Float, Int

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.layouts.gathers import platform
from jaxgames.tracing import is_traced, varying
from solvers.protocol.result import OWN_COLUMNS, Result, Status, Trace
from solvers.protocol.solver import Solver
from solvers.protocol.tabular import TabularSolver

# ``steps(solver, game, state, count)`` is the state after ``count`` more steps.
Steps = Callable[[Solver, Any, Any, Int[Array, ""]], Any]
# ``assess(solver, game, state)`` gives the values and the deviation gains of the state's policy.
Assess = Callable[[Solver, Any, Any], tuple[Array, Array]]
# ``measure(game, solver, state)`` gives the caller's own numbers about one game, by name.
Measure = Callable[[Any, Any, Any], Mapping[str, Any]]

# A state counts its iterations in an int32, so a run ends there whatever its budget.
MAX_ITERATIONS = 2**31 - 1

# A GPU waits for the host at each turn of a loop, unless the number of turns is fixed.
STRIDE = 20


class Problem(NamedTuple):
    """All that may differ between the members of a batch."""

    game: Any
    solver: Solver
    state: Any = None
    key: Any = None
    target: Float[Array, ""] | None = None
    measure: Measure | None = None


class Progress(NamedTuple):
    """What the loop carries, for one game or for a tile in lanes."""

    state: Any
    status: Int[Array, "*L"]
    iterations: Int[Array, "*L"]
    values: Float[Array, "P *L"] | None
    nash_conv: Float[Array, "*L"] | None


class Blocks(NamedTuple):
    """How many blocks there are; and for a block, its steps and the record that it leads up to."""

    total: Any
    steps: Callable[[Int[Array, ""]], Int[Array, ""]]
    record: Callable[[Int[Array, ""]], Int[Array, ""]]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Budget:
    """How long to run. Only the records are static, so a new length needs no new compilation.

    The loop counts blocks from ``first``. Block -1 is empty, so that a game which should have
    stopped already takes no step, and a run in several calls ends where one call would.

    Attributes:
        iterations: How many to run at most.
        block: How many lie between two checks. Each block has a record, while there are any.
        records: The length of the trace.
        first: 0 or -1.
        record_at: If given, the iteration of each record. Blocks then count from the latest one.
    """

    iterations: Any
    block: Any
    records: int = dataclasses.field(metadata={"static": True})
    first: Any = 0
    record_at: tuple[int, ...] = dataclasses.field(default=(), metadata={"static": True})

    def blocks(self) -> Blocks:
        """Their total is concrete if the budget is, as reverse mode requires."""
        xp: Any = jnp if is_traced(self) else np
        if not self.record_at:
            return Blocks(
                xp.maximum(-(-self.iterations // self.block), 1),
                lambda block: jnp.minimum(self.block, self.iterations - block * self.block),
                lambda block: jnp.clip(block, 0, self.records - 1),
            )
        edges = xp.minimum(np.array([0, *self.record_at], np.int32), self.iterations)
        gaps = xp.diff(edges)
        # A record of the starting point takes a block too.
        counts = xp.maximum(-(-gaps // self.block), np.arange(self.records) == 0)
        ends = xp.cumsum(counts)

        def record(block: Int[Array, ""]) -> Int[Array, ""]:
            return jnp.minimum(jnp.searchsorted(ends, block, "right"), self.records - 1)

        def steps(block: Int[Array, ""]) -> Int[Array, ""]:
            gap, start = jnp.stack([gaps, ends - counts])[:, record(block)]
            return jnp.minimum(self.block, gap - (block - start) * self.block)

        return Blocks(ends[-1], steps, record)


def assess_policy(solver: Solver, game: jg.Game, state: Any) -> tuple[Array, Array]:
    if isinstance(solver, TabularSolver):
        return sweeps.values_and_gains(game, solver.sequence_policy(game, state))
    return sweeps.values_and_gains(game, sweeps.policy_vectors(game, solver.policy(game, state)))


def solve_one(
    problem: Problem, budget: Budget, steps: Steps, assess: Assess = assess_policy, **how: Any
) -> Result:
    """The whole loop for one game. ``how`` is for ``in_blocks``."""
    problem, progress = begin(problem)
    block = functools.partial(advance, problem, steps, assess=assess)
    return finish(problem, *in_blocks(block, progress, budget, problem, **how))


def begin(problem: Problem) -> tuple[Problem, Progress]:
    """Prepares the game, and makes the first state."""
    game, solver, state, key, target, measure = varying(problem)
    values = nash_conv = None
    if isinstance(game, jg.Game):
        solver, target = jax.tree.map(lambda x: _as_float(x, game.dtype), (solver, target))
        values, nash_conv = jnp.zeros(game.num_players, game.dtype), jnp.zeros((), game.dtype)
        game = sweeps.prepare(game)
    if state is None:
        state = solver.init(game, key=key)
    else:
        _check_state(solver, game, state)
    state = jax.tree.map(jnp.asarray, state)
    done = jnp.asarray(getattr(state, "iteration", 0), jnp.int32)
    progress = Progress(state, jnp.int32(Status.RUNNING), done, values, nash_conv)
    return Problem(game, solver, None, None, target, measure), varying(progress, problem)


def _check_state(solver: Any, game: Any, state: Any) -> None:
    """Refuses a state that has not the shapes of this solver's on this game."""

    def shapes(tree: Any) -> Any:
        return jax.tree.structure(tree), [np.shape(leaf) for leaf in jax.tree.leaves(tree)]

    def fits(seed: int | None) -> bool:
        def init() -> Any:
            return solver.init(game, key=None if seed is None else jax.random.key(seed))

        try:
            return shapes(jax.eval_shape(init)) == shapes(state)
        except ValueError:
            return False  # It needs a key.

    if not (fits(0) or fits(None)):
        raise ValueError(f"the state does not come from {type(solver).__name__} on {game}")


def _as_float(leaf: Any, dtype: Any) -> Any:
    leaf = jnp.asarray(leaf)
    return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf


def in_blocks(
    advance: Callable[[Progress, Int[Array, ""]], Progress],
    progress: Progress,
    budget: Budget,
    problem: Problem | None = None,
    *,
    reversible: bool = False,
    masks: Callable[[Array], Any] = lambda running: running,
    mapped: bool = False,
) -> tuple[Progress, Trace]:
    """Calls ``advance(progress, count)`` until the budget is spent or every game has stopped.

    Args:
        advance: Runs one block for all games. Those that have stopped keep their old progress.
        progress: Where they start.
        budget: How long to run.
        problem: Its ``measure``, if it has one, adds to each record.
        reversible: Go through every block of a concrete budget, as reverse mode requires.
        masks: From the games that run to the entries that they own, as a prefix of ``progress``.
        mapped: Whether a ``jax.vmap`` is around this. Its members then share one count of steps;
            with a count each, JAX would select between the old and the new state after every step.
    """
    largest = _largest_of_all if mapped else jnp.max
    if not reversible:
        room = MAX_ITERATIONS - largest(progress.iterations)
        budget = dataclasses.replace(budget, iterations=jnp.minimum(budget.iterations, room))
    blocks = budget.blocks()
    measure = problem and problem.measure and functools.partial(_measured, problem)
    shapes = jax.eval_shape(measure, progress) if measure else {}
    unmeasured = {name: jnp.zeros(like.shape, like.dtype) for name, like in shapes.items()}

    def unfinished(block: Array, progress: Progress) -> Array:
        return (block < blocks.total) & largest(progress.status == Status.RUNNING)

    def measurements(block: Array, new: Progress) -> dict[str, Array]:
        if not measure or reversible:
            return measure(new) if measure else {}
        # Most blocks may only check a target, and a later one then writes over their record.
        kept = (blocks.record(block + 1) > blocks.record(block)) | ~unfinished(block + 1, new)
        return lax.cond(kept, lambda: varying(measure(new), new), lambda: varying(unmeasured, new))

    def one_block(carry: tuple[Array, Progress, Trace]) -> tuple[Array, Progress, Trace]:
        block, old, trace = carry
        count = jnp.where(block < 0, 0, blocks.steps(block)).astype(jnp.int32)
        new = varying(advance(old, count))
        if reversible or mapped or old.status.ndim:
            new = jax.tree.map(_frozen_unless, masks(old.status == Status.RUNNING), new, old)
        record = Trace(new.iterations, new.nash_conv, measurements(block, new))
        write = functools.partial(_written, blocks.record(block))
        return block + 1, new, jax.tree.map(write, trace, record)

    blank = Trace(progress.iterations, progress.nash_conv, unmeasured)
    trace = jax.tree.map(lambda x: jnp.broadcast_to(x, (budget.records, *x.shape)), blank)
    start = varying((jnp.int32(budget.first), progress, trace))
    if reversible:
        return lax.fori_loop(budget.first, int(blocks.total), lambda _, x: one_block(x), start)[1:]
    end, progress, trace = lax.while_loop(lambda x: unfinished(*x[:2]), one_block, start)
    if budget.records > 1:
        trace = jax.tree.map(functools.partial(_repeated_after, blocks.record(end - 1)), trace)
    return progress, trace


@custom_vmap
def _largest_of_all(numbers: Array) -> Array:
    """The maximum, over the members of a ``jax.vmap`` too. ``lax.pmax`` fails in ``shard_map``."""
    return jnp.max(numbers)


_largest_of_all.def_vmap(lambda size, mapped, numbers: (_largest_of_all(numbers), False))


def _frozen_unless(running: Any, new: Any, old: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, running), new, old)


def _written(row: Int[Array, ""], rows: Array, value: Array) -> Array:
    # The selection compiles to nothing, but puts the rows on the mesh of a sharded value.
    return lax.dynamic_update_index_in_dim(jnp.where(False, value, rows), value, row, 0)


def _repeated_after(row: Int[Array, ""], rows: Array) -> Array:
    later = lax.broadcasted_iota(jnp.int32, rows.shape, 0) > row
    return jnp.where(later, lax.dynamic_index_in_dim(rows, row), rows)


def _measured(problem: Problem, progress: Progress) -> dict[str, Array]:
    """The caller's own measurements of one game, or of a tile in lanes."""

    def one(problem: Any, state: Any) -> dict[str, Array]:
        return _checked_measurements(problem.measure(problem.game, problem.solver, state))

    return (jax.vmap(one, -1, -1) if progress.status.ndim else one)(problem, progress.state)


def _checked_measurements(found: Any) -> dict[str, jax.Array]:
    """What a caller's ``measure`` gave, as arrays."""
    if not isinstance(found, Mapping) or not all(isinstance(name, str) for name in found):
        raise ValueError(f"measure must return a dict of numbers by name, not {found!r:.80}")
    for name, value in found.items():
        if name in OWN_COLUMNS:
            raise ValueError(f"a measurement cannot be called {name!r}, which a table has already")
        is_number = isinstance(value, int | float | np.number | np.ndarray | jax.Array)
        if not is_number or not np.size(value):
            raise ValueError(f"the measurement {name!r} must be one array or number, not {value!r}")
    return {name: jnp.asarray(value) for name, value in found.items()}


def advance(
    problem: Problem,
    steps: Steps,
    old: Progress,
    count: Int[Array, ""],
    assess: Assess = assess_policy,
) -> Progress:
    """Takes steps on one game or a tile in lanes, measures them, and decides whether to go on."""
    game, solver, target, kind = problem.game, problem.solver, problem.target, type(problem.solver)
    state = steps(solver, game, old.state, count)

    def ask(hook: Callable[..., Any], *more: Any) -> Any:
        return (jax.vmap(hook, -1) if old.status.ndim else hook)(solver, game, state, *more)

    status, values, nash_conv = ask(kind.status), None, None
    if old.nash_conv is not None:
        values, gains = assess(solver, game, state)
        nash_conv = gains.sum(0)
        status = judged(status, nash_conv, None)
    if target is not None:
        status = judged(status, ask(kind.stopping_gap, nash_conv), target)
    iterations = jnp.asarray(getattr(state, "iteration", old.iterations + count), jnp.int32)
    return Progress(state, jnp.asarray(status, jnp.int32), iterations, values, nash_conv)


def judged(status: Int[Array, "*L"], gap: Float[Array, "*L"], target: Any) -> Int[Array, "*L"]:
    """The status once the gap is known."""
    if target is not None:
        reached = (gap <= target) & (status != Status.DIVERGED)
        status = jnp.where(reached, Status.TARGET_REACHED.value, status)
    return jnp.where(jnp.isfinite(gap), status, Status.DIVERGED.value)


def take_steps(solver: Solver, game: Any, state: Any, count: Int[Array, ""]) -> Any:
    """The hot loop: the state after ``count`` more steps."""

    def repeat(times: Any, state: Any) -> Any:
        return lax.fori_loop(0, times, lambda _, state: varying(solver.step(game, state)), state)

    if platform() == "gpu" and getattr(solver, "lanewise", False):
        state = lax.fori_loop(0, count // STRIDE, lambda _, state: repeat(STRIDE, state), state)
        count %= STRIDE
    return repeat(count, state)


def finish(problem: Problem, progress: Progress, trace: Trace) -> Result:
    """The result of one game."""
    game, (state, status, iterations, values, nash_conv) = problem.game, progress
    policy, status = problem.solver.policy(game, state), final_status(status, problem.target)
    guaranteed = is_guaranteed(game) if isinstance(game, jg.Game) else None
    return Result(policy, nash_conv, values, iterations, state, trace, status, guaranteed)


def final_status(status: Int[Array, "*L"], target: Any) -> Int[Array, "*L"]:
    """The status once the budget is spent."""
    ended = Status.DONE if target is None else Status.TARGET_MISSED
    return jnp.where((status == Status.RUNNING) | (status == Status.DONE), ended.value, status)


def is_guaranteed(game: jg.Game) -> Array:
    """Whether one game is of the class on which the solvers are known to converge."""
    return game.is_constant_sum() if game.num_players == 2 else jnp.array(game.num_players == 1)
