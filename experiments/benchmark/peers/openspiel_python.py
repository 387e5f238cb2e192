"""OpenSpiel in Python: JPSRO's correlated equilibria of greatest welfare, α-Rank, and PSRO."""

import random
import time

import numpy as np
import pyspiel
from open_spiel.python import policy
from open_spiel.python.algorithms import exploitability, jpsro, policy_aggregator
from open_spiel.python.algorithms.psro_v2 import best_response_oracle, psro_v2
from open_spiel.python.egt import alpharank

from experiments.benchmark.peers import random_tables
from experiments.benchmark.timing import Findings, timed


def solve_each(concept: str, alpha: float, seed: int, count: int) -> Findings:
    """The mean times of a game, and each game's distribution."""
    once = [np.ones(size, int) for size in random_tables.SHAPE[1:]]
    solve = {
        "correlated": lambda table: jpsro._mwce(table, once)[0],
        "coarse": lambda table: jpsro._mwcce(table, once)[0],
        "alpha_rank": lambda table: alpharank.compute(list(table), alpha=alpha)[2],
    }[concept]
    tables = random_tables.draw(seed, count)
    solve(tables[0])
    found, times = zip(*(timed(solve, table) for table in tables), strict=True)
    yield {"times": np.mean(times, 0).tolist(), "sample": np.reshape(found, (count, -1)).tolist()}


def psro_to_target(name: str, target: float, simulations: int, seed: int) -> Findings:
    """With exact best responses and the Nash meta-solver. NashConv is measured off the clock."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002  (it draws from the global generator)
    game, began = pyspiel.load_game(name), time.perf_counter()
    solver = psro_v2.PSROSolver(
        game,
        best_response_oracle.BestResponseOracle(game=game),
        sims_per_entry=simulations,
        initial_policies=[policy.TabularPolicy(game) for _ in range(2)],
        training_strategy_selector="probabilistic",
        meta_strategy_method="nash",
        sample_from_marginals=True,
    )
    seconds: list[float] = []
    gaps: list[float] = []
    while not gaps or gaps[-1] > target:
        solver.iteration()
        seconds.append(time.perf_counter() - began)
        mixture = policy_aggregator.PolicyAggregator(game).aggregate(
            range(2), solver.get_policies(), solver.get_meta_strategies()
        )
        gaps.append(float(exploitability.nash_conv(game, mixture, use_cpp_br=True)))
        yield {"seconds": seconds, "nash_conv": gaps}
        began = time.perf_counter() - seconds[-1]
