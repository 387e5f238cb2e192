"""``jaxgames compare``."""

import argparse
import functools
import itertools
import os

import jax
import numpy as np

import jaxgames as jg
from jaxgames.io.disk import check_output
from jaxgames.plotting.figures import save_figure
from solvers import Solver
from solvers.cli import inputs, poker, reports
from solvers.cli.printing import columns, game_line, note, print_json, spread
from solvers.cli.solving import run_solver
from solvers.cli.statuses import RunFailed
from solvers.protocol.result import outcome, span
from solvers.running.runner import TimedResult


def compare(arguments: argparse.Namespace) -> None:
    """Run several solvers on one game, and draw NashConv against iterations and time."""
    game = inputs.compiled(inputs.load_game(arguments), "compare")
    arguments.target = poker.nash_conv_target(game, arguments.target)
    solvers = {spec: inputs.build_solver(spec, game) for spec in arguments.solver}
    plot = _unused_name() if arguments.plot is None and not arguments.json else arguments.plot
    if plot is not None:
        check_output(plot, "figure")

    # A solver that refuses the game should say so before any other has run for long.
    results, first_game = {}, functools.partial(_first_game, game)
    for name, solver in solvers.items():
        if isinstance(solver, Solver):
            jax.eval_shape(lambda own=solver: own.init(first_game(), key=jax.random.key(0)))
        else:
            results[name] = run_solver(game, solver, name, arguments)
    results = {
        name: results.get(name) or run_solver(game, solver, name, arguments)
        for name, solver in solvers.items()
    }

    (_print_json if arguments.json else _print_table)(game, results, arguments.target)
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


def _print_json(game: jg.Game, results: dict[str, TimedResult], target: float | None) -> None:
    entries = [
        reports.facts(game, name, result, target)
        | {"trace": result.trace._asdict() | {"seconds": result.seconds}}
        for name, result in results.items()
    ]
    print_json({"game": game.name, "results": entries})


def _print_table(game: jg.Game, results: dict[str, TimedResult], target: float | None) -> None:
    rows = [("solver", "iterations", "seconds", "status", "NashConv")]
    for name, result in results.items():
        gaps = np.asarray(result.nash_conv)
        gap = spread(gaps) if np.isfinite(gaps).any() else ""
        seconds = f"{result.seconds[-1]:.3g}"
        rows.append((name, span(result.iterations), seconds, outcome(result), gap))
    caveats = (text for own in results.values() for text in reports.caveats(game, own, target))
    print(columns([[game_line(game)]]), columns(rows), *dict.fromkeys(caveats), sep="\n")
