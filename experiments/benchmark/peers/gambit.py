"""Gambit: all extreme equilibria of two players, and its methods for one equilibrium of more."""

import contextlib
import functools
import time
from typing import Any

import numpy as np
import pygambit
from pygambit import nash

from experiments.benchmark.peers import random_tables
from experiments.benchmark.timing import Findings, timed

# Gambit bounds each player's regret, and NashConv is the sum of three.
REGRET = 1e-6 / 3


def _first_of_gnm(game: Any) -> list[Any]:
    """It would go on to other equilibria, and only an exception stops it."""
    found = []

    def stop(profile: Any) -> None:
        found.append(profile)
        raise RuntimeError("one is enough")

    with contextlib.suppress(RuntimeError):
        nash.gnm_solve(game, nash_callback=stop)
    return found


METHODS = {
    "enumpure": lambda game: nash.enumpure_solve(game).equilibria,
    "enumpoly": lambda game: nash.enumpoly_solve(game, stop_after=1, maxregret=REGRET).equilibria,
    "gnm": _first_of_gnm,
    "hp": lambda game: [nash.hp_solve(game.mixed_strategy_profile(), REGRET).equilibrium],
    "ipa": lambda game: [nash.ipa_solve(game).equilibrium],
    "liap": lambda game: [nash.liap_solve(game.mixed_strategy_profile(), REGRET).equilibrium],
    "logit": lambda game: [nash.logit_solve(game, maxregret=REGRET).equilibrium],
    "simpdiv": lambda game: [
        nash.simpdiv_solve(
            game.mixed_strategy_profile(rational=True), pygambit.Rational(1, round(1 / REGRET))
        ).equilibrium
    ],
}


def solve_each(method: str, seed: int, count: int, seconds: float) -> Findings:
    """By game, its two times and whether it was solved. Building a game is not timed."""

    def attempt(game: Any) -> list[Any]:
        try:
            return [own for own in METHODS[method](game) if own is not None]
        except RuntimeError:
            return []

    deadline = time.monotonic() + seconds
    for index, table in enumerate(random_tables.draw(seed, count)):
        found, times = timed(attempt, pygambit.StrategicGame.from_arrays(*table))
        mixtures = [[float(p) for _, p in own] for own in found[0]] if found else None
        yield {str(index): [*times, bool(found) and random_tables.is_equilibrium(table, mixtures)]}
        if time.monotonic() > deadline:
            return


def all_equilibria(tables: list[list[list[list[int]]]], rational: bool) -> Findings:
    """Per game, the seconds and the equilibria. Building the game is not timed."""
    seconds, equilibria = [], []
    for table in tables:
        game = pygambit.StrategicGame.from_arrays(*np.array(table))
        found, (spent, _) = timed(functools.partial(nash.enummixed_solve, rational=rational), game)
        seconds.append(spent)
        equilibria.append([[float(p) for own in pair for _, p in own] for pair in found.equilibria])
        yield {"seconds": seconds, "equilibria": equilibria}
