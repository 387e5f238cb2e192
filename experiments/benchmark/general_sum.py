"""Batches of random games, with three players of five actions, against Gambit and OpenSpiel.

We solve all the games in one call, in float64. The peers take the first of the same games, one at a
time. Install them with ``python -m experiments.benchmark.peers.install gambit openspiel_psro``, and
run this on an idle machine.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxgames as jg
import solvers
from experiments.benchmark.peers import install, random_tables
from experiments.benchmark.timing import Findings, timed
from experiments.benchmark.worker import measure_apart
from experiments.harness import Experiment, Table, argument_parser, count, figure

GAMBIT_METHODS = "enumpure", "ipa", "hp", "logit", "gnm", "enumpoly", "simpdiv", "liap"
# At its default of 100, OpenSpiel's α-Rank fails on some of these games.
ALPHA = 1.0
CONCEPTS: dict[str, Any] = {
    "nash": solvers.nash_equilibrium,
    "correlated": solvers.correlated_equilibrium,
    "coarse": functools.partial(solvers.correlated_equilibrium, coarse=True),
    "alpha_rank": functools.partial(solvers.alpha_rank, alpha=ALPHA),
}
RATIOS = "faster by", "per core", "with compiling"


class Effort(NamedTuple):
    """How many games each side takes. A method of Gambit's stops sooner if its seconds run out."""

    games: int
    gambit: int
    gambit_seconds: float
    openspiel: int


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cap", type=count, help="seconds for each method of Gambit (default: 7)")
    arguments = parser.parse_args(argv)
    gambit, openspiel = install.required(parser, "gambit", "openspiel_psro")
    effort = Effort(64, 8, 1, 2) if arguments.quick else Effort(10_000, 10_000, 7, 40)
    seconds, seed = arguments.cap or effort.gambit_seconds, arguments.seed
    run = Experiment("benchmark_general_sum", arguments)

    measure = functools.partial(measure_apart, JAX_ENABLE_X64="true")
    ours, theirs, methods = {}, {}, {}
    for concept in CONCEPTS:
        inputs = [concept, seed, effort.games, effort.openspiel]
        ours[concept] = run.cell(concept, measure, "general_sum:solve_all", inputs)
        if concept != "nash":
            call = "peers.openspiel_python:solve_each", [concept, ALPHA, seed, effort.openspiel]
            theirs[concept] = run.cell(f"OpenSpiel {concept}", measure, *call, python=openspiel)
    for method in GAMBIT_METHODS:
        call = "peers.gambit:solve_each", [method, seed, effort.gambit, seconds]
        methods[method] = run.cell(f"Gambit {method}", measure, *call, 2 * seconds + 3, gambit)

    tables = nash_table(ours["nash"], methods), joint_table(ours, theirs, seed)
    drawing, panels = figure(1, 2)
    for axes, table in zip(panels, tables, strict=True):
        bars = {row[0]: row[table.columns.index(RATIOS[0])] for row in table.rows}
        bars = {name: ratio for name, ratio in bars.items() if ratio}
        axes.barh(list(bars), list(bars.values()), log=True)
        axes.set(xlabel="how many times faster we are")
    run.report(tables, drawing)


def solve_all(concept: str, seed: int, games: int, sample: int) -> Findings:
    """The times per game of a first call, which compiles, and of a second; and the answers."""
    tables = random_tables.draw(seed, games)
    batch = jg.normal_form(tables[0]).with_payoffs(tables)
    for label in ("first", "times"):
        found, times = timed(lambda: jax.device_get(CONCEPTS[concept](batch)))
        yield {label: [own / games for own in times]}
    if concept == "nash":
        mixtures = np.concatenate(found.policy, 1)
        yield {"solved": list(map(random_tables.is_equilibrium, tables, mixtures))}
    else:
        joint = getattr(found, "distribution", found).reshape(games, -1)
        reached = getattr(found, "status", None) == solvers.Status.TARGET_REACHED
        solved = np.isfinite(joint).all(1) if concept == "alpha_rank" else reached
        yield {"solved": np.asarray(solved).tolist(), "sample": joint[:sample].tolist()}


def nash_table(ours: dict[str, Any], methods: dict[str, dict[str, Any]]) -> Table:
    solved = np.array(ours["solved"])
    rows = [["ours", len(solved), int((~solved).sum()), 1e3 * ours["times"][0], None, None, None]]
    attempts = {name: _attempts(found) for name, found in methods.items()}
    for name in ("ipa", "hp", "logit"):
        attempts[f"enumpure, then {name}"] = _in_turn(attempts["enumpure"], attempts[name])
    rivals = {}
    for name, own in attempts.items():
        times, misses = own[:, :2].mean(0), int((own[:, 2] == 0).sum())
        rows.append([name, len(own), misses, 1e3 * times[0], *_ratios(times, ours)])
        if name in methods and misses <= (~solved[: len(own)]).sum():
            rivals[name] = times[0] / ours["times"][0]
    best = min(rivals, key=rivals.__getitem__, default=None)
    verdict = f"that is {best}, and we are {rivals[best]:.3g}× faster" if best else "there is none"
    return Table(
        "One Nash equilibrium, against Gambit",
        ["method", "games", "missed", "ms per game", *RATIOS],
        rows,
        note="A game is missed unless NashConv is within 1e-6 of its range. The aim is 20× "
        f"Gambit's fastest method that misses no more of its games than we do: {verdict}. "
        "We use every core and Gambit one; per core compares CPU times.",
    )


def joint_table(ours: dict[str, Any], theirs: dict[str, Any], seed: int) -> Table:
    rows = []
    for concept, peer in theirs.items():
        own = ours[concept]
        off = np.subtract(own["sample"], peer["sample"])
        if concept != "alpha_rank":
            off = (off * random_tables.draw(seed, len(off)).sum(1).reshape(off.shape)).sum(1)
        times = 1e3 * own["times"][0], 1e3 * peer["times"][0], *_ratios(peer["times"], own)
        rows.append([concept, own["solved"].count(False), abs(off).max(), *times])
    return Table(
        "Distributions over profiles, against OpenSpiel",
        ["concept", "missed", "difference", "our ms per game", "its ms per game", *RATIOS],
        rows,
        note="The aim is 50×. The difference is the largest in the welfare of an equilibrium, or "
        f"in a probability of α-Rank at α = {ALPHA:g}.",
    )


def _attempts(found: dict[str, Any]) -> np.ndarray:
    """Per game, the two times and success. A game that hung is missed, and its time is unknown."""
    done = [own for key, own in found.items() if key != "stopped"]
    return np.array(done + [[0, 0, False]] * ("stopped" in found), float)


def _in_turn(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = first[: len(second)], second[: len(first)]
    return first + (1 - first[:, 2:]) * second


def _ratios(times: Any, ours: dict[str, Any]) -> list[float]:
    return [times[0] / ours["times"][0], times[1] / ours["times"][1], times[0] / ours["first"][0]]


if __name__ == "__main__":
    main()
