"""The commands that run solvers: ``solve`` and ``compare``."""

import argparse
import functools
import itertools
import os
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxgames as jg
from jaxgames.core.batching import over_batch
from jaxgames.cuda.driver import INSTALL
from jaxgames.io.disk import check_output
from jaxgames.loading import measure_spot
from jaxgames.plotting.figures import save_figure
from solvers import JointPlay, Solver, Status, explain
from solvers.cli import concepts, inputs, poker, reports
from solvers.cli.printing import note, print_json, spread
from solvers.cli.reports import RunFailed
from solvers.running.checkpoints import latest_iteration
from solvers.running.runner import TimedResult, run
from solvers.solving import checked_target


def solve(arguments: argparse.Namespace) -> None:
    """Find an equilibrium of a game, or of each game of a batch."""
    concepts.check_options(arguments)
    if arguments.concept is not None:
        concepts.solve_for_concept(arguments)
        return
    game = inputs.load_game(arguments)
    solver = inputs.build_solver(arguments.solver, game, arguments.checkpoint)
    name = arguments.solver or _name_of(solver)
    arguments.target = checked_target(game, arguments.target)
    _check_outputs(game, solver, arguments)
    if (footprint := measure_spot(arguments.game)) is not None:
        footprint.check(getattr(solver, "bits", 32))
    if not isinstance(game, jg.Game) and arguments.checkpoint is None:
        note(f"what is learned on {game.name} is kept only with --checkpoint DIR")
    exact = "Path: host. An exact method runs in SciPy."
    route = str(explain(game, solver)) if isinstance(solver, Solver) else exact
    if arguments.explain:
        note(route)
    elif remedy := INSTALL if INSTALL in route else poker.missing_kernel(game, route):
        note(remedy)

    result = _run_solver(game, solver, name, arguments, arguments.checkpoint)

    diverged = np.asarray(result.status) == Status.DIVERGED
    try:
        if not diverged.any():
            _save(game, name, result, arguments)
    finally:
        # A full disk should not also cost the figures of the run.
        if not diverged.all():
            _report(game, solver, name, result, arguments)
    if failure := reports.failure(name, result):
        raise RunFailed(failure + saved_state(arguments))


def saved_state(arguments: argparse.Namespace) -> str:
    """The end of a message about a run that stopped early: what is left of it."""
    folder = getattr(arguments, "checkpoint", None)
    if folder is None or (iteration := latest_iteration(folder)) is None:
        return ""
    return f"; the last good checkpoint, in {folder}, is of iteration {iteration:,}"


def _run_solver(
    game: Any, solver: Any, name: str, arguments: argparse.Namespace, checkpoint: str | None = None
) -> TimedResult:
    """Runs what ``build_solver`` made."""
    if not isinstance(solver, Solver):
        if arguments.iterations is not None or arguments.target is not None:
            note(f"{name} is exact, so it ignores --iterations and --target")
        began = time.perf_counter()
        result = jax.block_until_ready(solver(game))
        seconds = np.array([time.perf_counter() - began])
        return TimedResult(**vars(result), seconds=seconds, compile_seconds=0.0)
    wording = functools.partial(poker.exploitability, game) if poker.is_holdem(game) else True
    try:
        return run(
            game,
            solver,
            arguments.iterations,
            target=arguments.target,
            key=jax.random.key(arguments.seed),
            checkpoint=checkpoint,
            progress=False if arguments.quiet else wording,
        )
    except (TypeError, ValueError, AttributeError) as error:
        # An argument of the wrong kind may show only when the solver is traced.
        if "(" not in name or isinstance(error, jg.GameError):
            raise
        raise jg.GameError(f"{name} cannot run with these arguments: {str(error)[:300]}") from None


def _name_of(solver: Solver) -> str:
    return next(name for name, made in inputs.SOLVERS.items() if made is type(solver))


def _check_outputs(game: Any, solver: Any, arguments: argparse.Namespace) -> None:
    inputs.check_out(game, arguments)
    if arguments.plot is not None:
        inputs.compiled(game, "--plot")
        check_output(arguments.plot, "figure")
    elif arguments.against is not None:
        raise ValueError("--against chooses the axis of --plot, which is missing")
    poker.check_options(game, arguments)
    table, out = arguments.table, arguments.out
    if table and out and Path(table).resolve() == Path(out).resolve():
        raise ValueError("--table and --out name the same file")
    if arguments.checkpoint is not None and not isinstance(solver, Solver):
        raise ValueError("the linear program runs in one piece, so it cannot take --checkpoint")


def _save(game: Any, name: str, result: TimedResult, arguments: argparse.Namespace) -> None:
    if arguments.out is not None:
        jg.save_policy(game, result.policy, arguments.out)
    if arguments.plot is None:
        return
    if poker.has_grid(game, arguments.node) and arguments.against is None:
        poker.save_grid(game, result.policy, arguments)
    else:
        figure = jg.plot_convergence({name: result}, against=arguments.against, title=game.name)
        save_figure(figure, arguments.plot)


def _report(
    game: Any, solver: Any, name: str, result: TimedResult, arguments: argparse.Namespace
) -> None:
    lines, more = poker.poker_report(
        game, result.policy, result.values, result.nash_conv, arguments
    )
    if getattr(solver, "track_play", False):
        more["cce_gap"] = np.asarray(_cce_gaps(game, solver, result.state)).sum(-1)
    elif isinstance(solver, JointPlay):
        more["distribution"] = joint = result.state.distribution
        more["cce_gap"] = jg.correlated_gap(game, joint, coarse=True)
    if (gap := more.get("cce_gap")) is not None:
        lines.append(f"The gap of the play to a coarse correlated equilibrium is {spread(gap)}.")
    if arguments.json:
        facts = {"game": game.name} | reports.facts(game, name, result, arguments.target)
        policy = reports.policy_tables(game, result.policy, result.status)
        print_json(facts | more | {"policy": policy})
    else:
        print(reports.summary(game, name, result, arguments.target), *lines, sep="\n")
    poker.save_table(more, arguments.table)


@jax.jit
def _cce_gaps(game: jg.Game, solver: Any, state: Any) -> jax.Array:
    return over_batch(solver.cce_gap, (game, state), (game.batch_shape,) * 2)


def compare(arguments: argparse.Namespace) -> None:
    """Run several solvers on one game, and draw NashConv against iterations and time."""
    game = inputs.compiled(inputs.load_game(arguments), "compare")
    arguments.target = checked_target(game, arguments.target)
    solvers = {spec: inputs.build_solver(spec, game) for spec in arguments.solver}
    plot = _unused_name() if arguments.plot is None and not arguments.json else arguments.plot
    if plot is not None:
        check_output(plot, "figure")

    # A solver that refuses the game should say so before any other has run for long.
    results = {}
    for name, solver in solvers.items():
        if isinstance(solver, Solver):
            jax.eval_shape(lambda own=solver: own.init(_first_game(game), key=jax.random.key(0)))
        else:
            results[name] = _run_solver(game, solver, name, arguments)
    results = {
        name: results.get(name) or _run_solver(game, solver, name, arguments)
        for name, solver in solvers.items()
    }

    if arguments.json:
        print_json({"game": game.name, "results": reports.traces(game, results, arguments.target)})
    else:
        print(reports.comparison(game, results, arguments.target))
    if plot is not None:
        figure = jg.plot_convergence(results, against=arguments.against, title=game.name)
        plot = arguments.plot or _unused_name()  # Another command may have taken the first one.
        save_figure(figure, plot)
        note(f"drew {plot}")
    if failures := list(filter(None, itertools.starmap(reports.failure, results.items()))):
        raise RunFailed("; ".join(failures))


def _unused_name() -> str:
    names = (f"compare{f'-{n}' if n > 1 else ''}.png" for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _first_game(game: jg.Game) -> jg.Game:
    return jax.tree.map(lambda leaf: leaf[(0,) * len(game.batch_shape)], game)
