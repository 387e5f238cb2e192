"""The measurements of jaxgames, which run in a worker.

A game is a name for ``load``, ``{"matrix": rows}`` for a zero-sum matrix, or ``{"shape": actions}``
for a normal-form game. A batch has random payoffs on that game's tree or shape.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

import jaxgames as jg
import solvers
from experiments.benchmark.timing import MAX_ITERATIONS, Contender, Findings, rate, stopwatch
from experiments.harness import XLA_PATHS, all_devices, only_paths, random_batch
from jaxgames.playing import episodes as playing

# The backend starts here, so that no measurement includes that.
jax.block_until_ready(jax.device_put(0.0))

SCHEDULE_ITERATIONS = 1000


def make_game(spec: Any, batch: int | None = None, seed: int = 0) -> jg.Game:
    if isinstance(spec, str):
        game = jg.load(spec)
    elif "matrix" in spec:
        game = jg.zero_sum(np.array(spec["matrix"]))
    else:
        game = jg.normal_form(np.zeros((len(spec["shape"]), *spec["shape"])))
    return jax.block_until_ready(game if batch is None else random_batch(game, batch, seed))


def make_solver(name: str | None) -> solvers.Solver | None:
    if name == "DCFR.scheduled":
        return solvers.DCFR.scheduled(SCHEDULE_ITERATIONS)
    return None if name in (None, "default") else getattr(solvers, name)()


def finish(game: jg.Game, *args: Any, **kwargs: Any) -> solvers.Result:
    """``solve`` on all devices, waited for."""
    if game.batch_shape and (mesh := all_devices()):
        kwargs["mesh"] = mesh
    return jax.block_until_ready(solvers.solve(game, *args, **kwargs))


class Solve(Contender):
    """``solve`` on one game or a batch."""

    compiles = restarts = True

    def __init__(self, spec: Any, solver: str, batch: int | None = None, seed: int = 0) -> None:
        self.game, self.solver = make_game(spec, batch, seed), make_solver(solver)

    def advance(self, iterations: int) -> None:
        self.gaps = np.asarray(finish(self.game, self.solver, iterations).nash_conv)

    def nash_conv(self) -> float:
        return float(self.gaps.mean())

    def facts(self) -> dict[str, Any]:
        tree, device = getattr(self.game, "tree", None), jax.devices()[0].memory_stats() or {}
        return {
            "histories": None if tree is None else len(tree.player),
            "device_peak_bytes": device.get("peak_bytes_in_use"),
        }


class MappedSolve(Solve):
    """A batch through ``jax.vmap``."""

    def advance(self, iterations: int) -> None:
        solve_each = jax.vmap(lambda game: solvers.solve(game, self.solver, iterations))
        self.gaps = np.asarray(jax.block_until_ready(solve_each(self.game)).nash_conv)


class Learn(Contender):
    """``solve`` with a learner, from one key or a batch of them."""

    compiles = restarts = True

    def __init__(self, spec: Any, name: str, seeds: int, seed: int) -> None:
        self.game, self.learner = make_game(spec), make_solver(name)
        self.key = jax.random.split(jax.random.key(seed), (seeds,) if seeds > 1 else ())

    def advance(self, iterations: int) -> None:
        finish(self.game, self.learner, iterations, key=self.key)


def seeds_side_by_side(arguments: list[Any], effort: list[Any]) -> Findings:
    """The time of an iteration of all the seeds together."""
    contender = Learn(*arguments)
    yield {"compile": contender.seconds(1)}
    yield rate(contender, *effort)


class OnPath(Solve):
    """Games with random payoffs on one device, which must take ``path``, or XLA's.

    NashConv is that of the last game.
    """

    def __init__(self, spec: str, size: int, solver: str, path: str) -> None:
        super().__init__(spec, solver, size)
        self.paths = XLA_PATHS if path == "XLA" else (path,)
        self.without_others = only_paths(path)

    def advance(self, iterations: int) -> None:
        with self.without_others:
            result = solvers.solve(self.game, self.solver, iterations)
        self.gaps = jax.block_until_ready(result).nash_conv

    def nash_conv(self) -> float:
        # Asked any earlier, ``explain`` would take a part of the compiling on itself.
        with self.without_others:
            route = solvers.explain(self.game, self.solver)
        if route.path not in self.paths:
            raise RuntimeError(f"the solve took another path. {route}")
        return float(self.gaps[-1])


def whole_solve(arguments: list[Any], iterations: int, effort: list[Any]) -> Findings:
    """The time of a solve from call to result, compiling apart."""
    contender = Solve(*arguments)
    yield {"compile": contender.seconds(1)}
    yield {"seconds": _repeated(lambda: contender.advance(iterations), effort)}
    yield {"nash_conv": contender.nash_conv()}


def inside_jit(arguments: list[Any], iterations: int, effort: list[Any]) -> Findings:
    """The time of a solve inside the caller's ``jax.jit`` over that of the direct call."""
    own = Solve(*arguments)
    direct = functools.partial(solvers.solve, solver=own.solver, iterations=iterations)
    yield {"ratio": _in_turns(jax.jit(direct), direct, own.game, effort)}


def _in_turns(first: Callable, second: Callable, argument: Any, effort: list[Any]) -> list[float]:
    """The times of ``first`` over those of ``second``, compiling apart."""

    def seconds(work: Callable) -> float:
        return stopwatch(lambda: jax.block_until_ready(work(argument)))

    return [seconds(first) / seconds(second) for _ in range(1 + effort[1])][1:]


def to_target(
    spec: Any, name: str | None, target: float, x64: bool, patience: float, effort: list[Any]
) -> Findings:
    """The time to a NashConv, checks included. It gives up at about ``patience`` seconds."""
    with jax.enable_x64(x64):
        game, solver = make_game(spec), make_solver(name)
        solve = functools.partial(finish, game, solver, target=target)
        limit = 20
        yield {"compile": stopwatch(lambda: solve(1))}
        while True:
            began = time.perf_counter()
            result = solve(limit)
            seconds = time.perf_counter() - began
            missed = result.status == solvers.Status.TARGET_MISSED
            if not missed or seconds > patience / 2 or limit == MAX_ITERATIONS:
                break
            limit = min(MAX_ITERATIONS, int(limit * min(20, patience / seconds)))
        reached = bool(result.status == solvers.Status.TARGET_REACHED)
        yield {
            "reached": reached,
            "seconds": _repeated(lambda: solve(limit), effort, seconds) if reached else [seconds],
            "iterations": int(result.iterations),
            "nash_conv": np.asarray(result.nash_conv).item(),
        }


def linear_program(spec: str, effort: list[Any]) -> Findings:
    game = make_game(spec)
    first = stopwatch(lambda: jax.block_until_ready(solvers.linear_program(game)))
    again = _repeated(lambda: jax.block_until_ready(solvers.linear_program(game)), effort)
    yield {"first": first, "seconds": again}


class _Episodes(Contender):
    """An iteration plays a batch of episodes under the uniform policy, looked up in a table."""

    def __init__(self, spec: str, batch: int, seed: int) -> None:
        game = make_game(spec)
        environment: Any = jg.environment(game)

        def mean_return(table: jax.Array, key: jax.Array) -> jax.Array:
            return jg.play(environment, lambda infosets, _: table[infosets], key, batch)[-1].mean(0)

        self.table, self.key = environment.join(jg.uniform_policy(game)), jax.random.key(seed)
        self.play = jax.jit(mean_return)

    def advance(self, iterations: int) -> None:
        jax.block_until_ready([self.play(self.table, self.key) for _ in range(iterations)])


def episodes(spec: str, batch: int, seed: int, effort: list[Any]) -> Findings:
    contender = _Episodes(spec, batch, seed)
    yield {"compile": contender.seconds(1)}
    yield {"seconds": [each / batch for each in rate(contender, *effort)["iteration"]]}


def stock_threefry(spec: str, batch: int, seed: int, effort: list[Any]) -> Findings:
    """The time of episodes with JAX's own Threefry over that with ours."""
    stock, ours = _Episodes(spec, batch, seed), _Episodes(spec, batch, seed)
    with mock.patch.object(playing, "fast_key", lambda key: key):
        stock.advance(1)
    yield {"ratio": _in_turns(stock.advance, ours.advance, 10, effort)}


def shell_command(arguments: list[str], repeats: int) -> Findings:
    """The time of ``jaxgames ARGUMENTS`` with an empty compilation cache, and then again."""
    script = shutil.which("jaxgames", path=Path(sys.executable).parent)
    program = [script] if script else [sys.executable, "-c", "from solvers.cli import main; main()"]
    with tempfile.TemporaryDirectory() as cache:
        variables = {k: v for k, v in os.environ.items() if not ("JAX" in k and "CACHE" in k)}
        variables |= {"XDG_CACHE_HOME": cache}
        if variables.pop("PYTHONDONTWRITEBYTECODE", None):
            # An ordinary installation keeps bytecode, without which importing JAX takes seconds.
            variables["PYTHONPYCACHEPREFIX"] = os.path.join(cache, "bytecode")
        run = functools.partial(subprocess.run, program + arguments, check=True, env=variables)
        yield {"first": stopwatch(run)}
        yield {"seconds": [stopwatch(run) for _ in range(repeats)]}


def _repeated(
    work: Callable[[], Any], effort: list[Any], known: float | None = None
) -> list[float]:
    """Times of ``work``: as many as the effort asks for, or fewer if they are long."""
    seconds, samples = effort
    times = [stopwatch(work) if known is None else known]
    while len(times) < samples and sum(times) < seconds * samples:
        times.append(stopwatch(work))
    return times
