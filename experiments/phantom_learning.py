"""Six deep learners on dark hex and phantom tic-tac-toe, compared as in Rudolph et al. (2025).

All get the same number of steps, and their exploitability is exact. By default they have small
networks, two million steps and the classical games. With --paper they have three layers of 512
units, ten million steps and the abrupt games too, which takes a GPU. A step is a decision, and an
episode counts as long as uniform play lasts on average. Seeds start at 100, since the presets were
tuned on others.
"""

import bisect
import dataclasses
import functools
import math
import statistics
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

import jaxgames as jg
import solvers
from experiments.harness import Experiment, Table, argument_parser, count, figure, unless_diverged
from experiments.learning import FIRST_SEED, recorded_settings

GAMES = ("dark_hex", "phantom_ttt", "dark_hex(abrupt=True)", "phantom_ttt(abrupt=True)")
# By the paper's name for each method, our class.
METHODS = {
    "NFSP": "NFSP",
    "PSRO": "SampledPSRO",
    "ESCHER": "ESCHER",
    "R-NaD": "NeuRD",
    "MMD": "DeepMMD",
    "PPO": "PPO",
}


class Size(NamedTuple):
    """What a run may spend. ``network`` has the settings that replace those of the presets."""

    steps: int
    records: int
    network: dict[str, int]
    games: Sequence[str]
    seeds: int


QUICK = Size(5000, 2, {"depth": 0}, ["dark_hex(rows=2, columns=2)"], 1)
SMALL = Size(2_000_000, 2, {}, GAMES[:2], 1)
PAPER = Size(10_000_000, 20, {"width": 512, "depth": 3}, GAMES, 3)

Runs = dict[tuple[str, str], list[dict[str, Any]]]

# A game takes gigabytes, so only the latest is kept.
load = functools.lru_cache(maxsize=1)(jg.load)


def episode_length(name: str) -> float:
    """The mean number of decisions under uniform play, which turns steps into episodes."""
    environment = jg.environment(load(name))
    uniform = environment.lookup(lambda _, legal: legal / legal.sum(-1, keepdims=True), uses=1)

    @jax.jit
    def mean_length(key: jax.Array) -> jax.Array:
        return jg.play(environment, lambda seen, _: uniform(seen), key, 10_000).live.sum(0).mean()

    return float(mean_length(jax.random.key(0)))


def episodes_in(learner: Any, iterations: int) -> int:
    """All that a learner plays in so many iterations, those behind PSRO's payoffs included."""
    if isinstance(learner, solvers.SampledPSRO):
        filled = min(iterations + 1, learner.capacity)
        meetings = math.comb(filled + 1, 2) + (iterations + 1 - filled) * filled
        training = iterations * learner.oracle_iterations * learner.episodes
        return training + meetings * 2 * learner.simulations
    if isinstance(learner, solvers.ESCHER):
        return iterations * 2 * learner.traversals
    return iterations * learner.episodes


def stretched(learner: Any, factor: float) -> Any:
    """The learner with its linear schedules spread over a run that is ``factor`` times as long."""
    longer = {
        name: dataclasses.replace(setting, iterations=setting.iterations * factor)
        for name, setting in vars(learner).items()
        if isinstance(setting, solvers.LinearSchedule)
    }
    return dataclasses.replace(learner, **longer)


def steps_in(learner: Any, length: float, iterations: int) -> int:
    return round(episodes_in(learner, iterations) * length)


def fitted(learner: Any, game: jg.Game, steps: int, length: float) -> tuple[Any, int]:
    """The most iterations within ``steps``, at least one, and the preset stretched over them."""
    learner = learner.preset(game)
    spent = functools.partial(steps_in, learner, length)
    iterations = bisect.bisect(range(2, steps), steps, key=spent) + 1
    return stretched(learner, iterations / learner.budget(game)), iterations


def train(
    game: jg.Game, learner: Any, iterations: int, records: int, seed: int, length: float
) -> dict[str, Any]:
    """The curve of one run. A run that diverges ends the experiment."""
    began, every = time.process_time(), math.ceil(iterations / records)
    key = jax.random.key(seed)
    result: Any = solvers.solve(game, learner, iterations, key=key, record_every=every)
    unless_diverged(learner, result)
    return {
        "steps": [steps_in(learner, length, done) for done in result.trace.iterations.tolist()],
        "exploitability": result.trace.nash_conv / 2,
        "value": result.values[0],
        "cpu_seconds": time.process_time() - began,
    }


def measure(
    run: Experiment, method: str, name: str, seed: int, size: Size, length: float
) -> dict[str, Any]:
    game, learner = load(name), getattr(solvers, METHODS[method])(**size.network)
    learner, iterations = fitted(learner, game, size.steps, length)
    return run.cell(
        f"{method} on {name}, seed {seed}",
        lambda *_: train(game, learner, iterations, size.records, seed, length),
        iterations,
        size.records,
        recorded_settings(learner),
    )


def table(runs: Runs, methods: Sequence[str], games: Sequence[str], steps: int) -> Table:
    def entry(method: str, game: str) -> str:
        ends = [curve["exploitability"][-1] for curve in runs[method, game]]
        spread = f" ({min(ends):.3f} to {max(ends):.3f})" if len(ends) > 1 else ""
        return f"{statistics.median(ends):.3f}{spread}"

    rows = [[method, *(entry(method, game) for game in games)] for method in methods]
    note = "With several seeds, a cell has their median and their range."
    return Table(f"Exploitability after {steps:,} steps", ["method", *games], rows, note)


def draw(runs: Runs, methods: Sequence[str], games: Sequence[str]) -> Any:
    drawing, axes = figure(1, len(games))
    for plot, game in zip(axes, games, strict=True):
        for method in methods:
            colour = f"C{list(METHODS).index(method)}"
            for index, curve in enumerate(runs[method, game]):
                points = curve["steps"], curve["exploitability"]
                plot.plot(*points, ".-", color=colour, label=None if index else method)
        plot.set(title=game, xlabel="steps", ylabel="exploitability", ylim=(0, 1))
    axes[0].legend(fontsize="small", ncols=2)
    return drawing


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--paper", action="store_true", help="the paper's networks and budget")
    parser.add_argument("--methods", nargs="+", choices=METHODS, help="default: all")
    parser.add_argument("--games", nargs="+", metavar="GAME", help=f"such as {' or '.join(GAMES)}")
    parser.add_argument("--steps", type=count, help="for each run")
    parser.add_argument("--seeds", type=count, help="how many, from --seed on (1; 3 with --paper)")
    parser.set_defaults(seed=FIRST_SEED)
    arguments = parser.parse_args(argv)
    size = QUICK if arguments.quick else PAPER if arguments.paper else SMALL
    methods = list(dict.fromkeys(arguments.methods or (["PPO"] if arguments.quick else METHODS)))
    size = size._replace(steps=arguments.steps or size.steps)
    games = list(dict.fromkeys(arguments.games or size.games))
    seeds = range(arguments.seed, arguments.seed + (arguments.seeds or size.seeds))

    selectors = ["methods", "games", "steps", "seeds", "seed"]
    run, runs = Experiment("phantom_learning", arguments, selectors), {}
    for game in games:
        length = run.cell(f"episodes of {game}", episode_length, game)
        for method in methods:
            runs[method, game] = [measure(run, method, game, seed, size, length) for seed in seeds]
            jax.clear_caches()  # Each program holds the game's tables.
    run.report([table(runs, methods, games, size.steps)], draw(runs, methods, games))


if __name__ == "__main__":
    main()
