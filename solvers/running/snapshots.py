"""A run as a chain of calls to the engine, all of one compiled program."""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgames import GameError
from jaxgames.core.programs import run_compiled
from jaxgames.tracing import is_visible
from solvers.engine import postflop
from solvers.engine.batch import Batch, Shape, flat_batch, state_shape, unflattened
from solvers.engine.dispatch import solve_batch, solve_large
from solvers.engine.loop import Problem
from solvers.engine.paths import choose
from solvers.protocol.keys import plain_array
from solvers.protocol.result import Result, Status
from solvers.protocol.solver import Solver
from solvers.running.identity import check_measurements, check_schedules, schedule_samples
from solvers.running.pacing import Stopwatch
from solvers.running.stored_states import (
    large_state_from_arrays,
    large_state_to_arrays,
    state_from_arrays,
    state_to_arrays,
)
from solvers.solving import checked_budget


class Record(NamedTuple):
    """One entry of a trace."""

    iterations: Int[np.ndarray, "*batch"]
    nash_conv: Float[np.ndarray, "*batch"] | None
    seconds: float
    measurements: dict[str, np.ndarray]


class Snapshot(NamedTuple):
    """A run between two chunks.

    Attributes:
        result: What ``solve`` last returned.
        done: How many iterations the run has been through.
        seconds: How long they took.
        stopped: Which games of the batch have ended early.
        records: The trace so far.
        origin: The iterations of the starting state.
        lag: How far each game that is to go on is behind ``done``, since it had stopped at the
            target of an earlier run.
    """

    result: Result
    done: int
    seconds: float
    stopped: Bool[np.ndarray, "*batch"]
    records: tuple[Record, ...]
    origin: Int[np.ndarray, "*batch"]
    lag: Int[np.ndarray, "*batch"]

    @property
    def rear(self) -> int:
        """How many iterations every game that is to go on has been through."""
        return self.done - int(self.lag.max())

    def record(self) -> Record:
        result, last_axis = self.result, self.stopped.ndim
        found = result.iterations, result.nash_conv, result.trace.measurements
        iterations, nash_conv, measured = jax.device_get(found)
        last = {name: np.take(rows, -1, last_axis) for name, rows in measured.items()}
        return Record(iterations, nash_conv, self.seconds, last)

    def is_worth_saving(self) -> bool:
        status = np.asarray(self.result.status)
        return not ((status == Status.DIVERGED).all() or (status == Status.KERNEL_MISMATCH).any())


@dataclasses.dataclass(frozen=True)
class Chain:
    """Takes a run from one snapshot to the next, by a chunk of iterations.

    If it ``spends``, as it may where ``dispatch.is_large`` holds, each new snapshot takes over the
    memory of the one before.
    """

    game: Any
    solver: Solver
    target: Any
    mesh: Any
    measure: Any = None
    spends: bool = False

    def begin(self, state: Any, key: Any) -> Snapshot:
        """Compiles the loop, and measures the starting point."""
        shape = state_shape(self.game, self.solver, state)
        if state is None:
            # With the state always passed in, the first chunk needs no program of its own.
            batch, shape = flat_batch(self.game, self.solver, key=key)
            if self.spends and choose(batch).backend is postflop.BACKEND:
                state = run_compiled(postflop.first_state, batch.problems)
            else:
                state = unflattened(run_compiled(_initial_states, batch), shape)
        elif self.spends:
            state = jax.tree.map(jnp.array, state)  # The caller keeps the original.
        result = self._solve(state, shape, 0)
        if self.mesh is not None or result.status.shape != shape:
            # From now on the state lies on the mesh or has more axes, which takes another program.
            result = self._solve(result.state, result.status.shape, 0)
        origin = np.asarray(result.iterations)
        return Snapshot(result, 0, 0.0, _has_stopped(result), (), origin, np.zeros_like(origin))

    def trial(self, snapshot: Snapshot, count: int) -> Snapshot:
        """Runs iterations only to be timed, so with no check that could cut them short.

        It gives the snapshot back. A chain that spends can do that only for no iterations.
        """
        new = self._solve(snapshot.result.state, snapshot.stopped.shape, count, block=max(count, 1))
        return snapshot._replace(result=new) if self.spends else snapshot

    def advance(self, snapshot: Snapshot, until: int, watch: Stopwatch) -> tuple[Snapshot, float]:
        """The next snapshot, and the seconds that the whole call took."""
        if snapshot.lag.any():
            return self._catch_up(snapshot, until, watch)
        new, elapsed = self._after(snapshot, until - snapshot.done)
        if (stopped := self._stopped(new)).all():
            # The run ends within the chunk, and must be able to go on from there to a new target.
            taken = np.asarray(new.iterations) - np.asarray(snapshot.result.iterations)
            until = snapshot.done + int(taken.max())
        seconds = snapshot.seconds + watch.solving_seconds(until - snapshot.done, elapsed)
        return snapshot._replace(result=new, done=until, seconds=seconds, stopped=stopped), elapsed

    def _catch_up(self, old: Snapshot, until: int, watch: Stopwatch) -> tuple[Snapshot, float]:
        """Moves only the games at the rear, and no further than the next game or record."""
        marks = [int((record.iterations - old.origin).max()) for record in old.records]
        ahead = np.array([until, old.done, *marks, *np.unique(old.done - old.lag)])
        count, moving = int(ahead[ahead > old.rear].min()) - old.rear, old.lag == old.lag.max()
        result, elapsed = self._after(old, count)
        result = _where(moving, result, old.result)
        stopped, spent = self._stopped(result), watch.solving_seconds(count, elapsed)
        lag = np.where(stopped, 0, old.lag - count * moving)
        new = old._replace(result=result, seconds=old.seconds + spent, stopped=stopped, lag=lag)
        latest = new.record()

        def updated(record: Record) -> Record:
            names = "iterations", "nash_conv", "measurements"
            own = {x: _where(moving, getattr(latest, x), getattr(record, x)) for x in names}
            return Record(**own, seconds=record.seconds + spent)

        pairs = zip(old.records, marks, strict=True)
        records = tuple(updated(record) if mark > old.rear else record for record, mark in pairs)
        return new._replace(records=records), elapsed

    def _after(self, snapshot: Snapshot, count: int) -> tuple[Result, float]:
        old, began = snapshot.result, time.perf_counter()
        new = self._solve(old.state, old.status.shape, count, first=-int(snapshot.stopped.any()))
        elapsed = time.perf_counter() - began
        if not hasattr(new.state, "iteration"):
            new = dataclasses.replace(new, iterations=old.iterations + new.iterations)
        # Unlike the other reasons to stop, this one does not show in the state.
        if (mismatched := np.asarray(old.status) == Status.KERNEL_MISMATCH).any():
            new = _where(mismatched, old, new)
        return new, elapsed

    def to_arrays(self, snapshot: Snapshot) -> dict[str, Any]:
        """All that a checkpoint holds. The last row of the trace is the snapshot itself."""
        columns = jax.tree.map(lambda *rows: np.stack(rows), *snapshot.records, snapshot.record())
        trace = dict(zip(_names(columns), jax.tree.leaves(columns), strict=True))
        if self.spends:
            state = large_state_to_arrays(self.game, snapshot.result.state)
        else:
            state = state_to_arrays(self.game, snapshot.result.state, snapshot.stopped.ndim)
        return trace | state | schedule_samples(self.solver, snapshot.done)

    def from_arrays(self, arrays: Mapping[str, Any], done: int, like: Snapshot) -> Snapshot:
        """It may use up the state of ``like``."""
        if any(isinstance(own, Path) for own in arrays.values()):
            state = large_state_from_arrays(self.game, arrays, like.result.state)
        else:
            state = state_from_arrays(self.game, arrays, like.result.state, like.stopped.ndim)
        *records, last = _stored_records(arrays, like.record())
        result = self._solve(state, like.stopped.shape, 0)
        result = dataclasses.replace(result, iterations=jnp.asarray(last.iterations))
        stopped, steps = self._stopped(result), last.iterations - like.origin
        lag = np.where(stopped, 0, steps.max() - steps)
        resumed = Snapshot(result, done, last.seconds, stopped, tuple(records), like.origin, lag)
        check_schedules(arrays, self.solver, done)
        earlier = [record.measurements for record in (like.record(), *records)]
        check_measurements(last.measurements, resumed.record().measurements, earlier)
        return resumed

    def _solve(
        self, state: Any, states: Shape, count: int, first: int = 0, **changes: int
    ) -> Result:
        budget: Any = checked_budget(self.game, self.solver, count, self.target)
        budget = dataclasses.replace(budget, first=first, **changes)
        problem = self.game, self.solver, state, None, self.target, self.measure
        batch, shape = flat_batch(*problem, states)
        if self.spends:
            return jax.block_until_ready(solve_large(batch, budget, donates=True))
        result = unflattened(solve_batch(batch, budget, self.mesh), shape)
        if not is_visible(result.status):
            # Every host follows the progress of every game.
            everywhere = jax.NamedSharding(result.status.sharding.mesh, jax.P())  # type: ignore[attr-defined]
            read = {x: getattr(result, x) for x in ("status", "iterations", "nash_conv", "trace")}
            result = dataclasses.replace(result, **jax.device_put(read, everywhere))
        return jax.block_until_ready(result)

    def _stopped(self, result: Result) -> Bool[np.ndarray, "*batch"]:
        stopped = _has_stopped(result)
        if self.solver.may_stop:
            # A result does not tell a solver that has finished from one that ran out of iterations.
            batch, shape = flat_batch(self.game, self.solver, result.state, states=stopped.shape)
            asked = run_compiled(_statuses, batch)
            stopped = stopped | (plain_array(asked).reshape(shape) != Status.RUNNING)
        return stopped


def _has_stopped(result: Result) -> Bool[np.ndarray, "*batch"]:
    return ~np.isin(np.asarray(result.status), (Status.DONE, Status.TARGET_MISSED))


def _where(games: Bool[np.ndarray, "*batch"], chosen: Any, other: Any) -> Any:
    def select(x: Any, y: Any) -> Any:
        xp: Any = np if isinstance(x, np.ndarray) else jnp
        return xp.where(np.expand_dims(games, tuple(range(games.ndim, x.ndim))), x, y)

    return jax.tree.map(select, chosen, other)


def _names(record: Record) -> list[str]:
    """What a checkpoint calls the leaves of a record."""
    names = [name for name in Record._fields[:-1] if getattr(record, name) is not None]
    names += [f"measurements.{quote(name, safe='')}" for name in sorted(record.measurements)]
    return [f"trace.{name}" for name in names]


def _stored_records(arrays: Mapping[str, np.ndarray], like: Record) -> list[Record]:
    leaves, treedef = jax.tree.flatten(like)
    wanted = {name: list(np.shape(leaf)) for name, leaf in zip(_names(like), leaves, strict=True)}
    stored = {name: list(x.shape[1:]) for name, x in arrays.items() if name.startswith("trace.")}
    for name in sorted({*wanted, *stored}):
        if wanted.get(name) != stored.get(name):
            raise GameError(
                f"this checkpoint is of another run, and differs in its {name}: it has "
                f"{stored.get(name, 'none')}, not {wanted.get(name, 'none')}"
            )
    records = zip(*(arrays[name] for name in wanted), strict=True)
    return [jax.tree.unflatten(treedef, own) for own in records]


def _initial_states(batch: Batch) -> Any:
    def one(problem: Problem) -> Any:
        state = jax.tree.map(jnp.asarray, problem.solver.init(problem.game, key=problem.key))
        # A weakly typed leaf would make the second call compile anew.
        return jax.tree.map(lambda x: x.astype(x.dtype) if jax.typeof(x).weak_type else x, state)

    return batch.map(one)


def _statuses(batch: Batch) -> Any:
    return batch.map(lambda own: own.solver.status(own.game, own.state))
