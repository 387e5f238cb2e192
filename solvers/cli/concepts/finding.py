"""Each concept's call of the library, and the options that it takes."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxgames as jg
import solvers
from solvers.cli.concepts.rankings import alpha_rank_of_agents, nash_averaging

# An answer, under the keys that it has in JSON.
Facts = dict[str, Any]


def all_nash(game: jg.Game, effort: float = 1) -> Facts:
    found = solvers.nash_equilibria(game, effort=effort)
    return {"equilibria": [_exact(own) | {"component": own.component} for own in found]}


def nash(game: jg.Game, target: float | None = None, iterations: int | None = None) -> Facts:
    limit = {} if iterations is None else {"max_steps": iterations}
    return _measured(solvers.nash_equilibrium(game, target=target, **limit))


def correlated(game: jg.Game, coarse: bool, objective: str = "welfare") -> Facts:
    table = jg.reduced_normal_form(game)
    found = solvers.correlated_equilibrium(table, coarse, objective)
    facts = {"objective": objective, "status": found.status, "gap": found.gap}
    return facts | _joint(table, found.distribution)


def stackelberg(game: jg.Game, leader: int = 0) -> Facts:
    return {"leader": leader} | _exact(solvers.stackelberg(game, leader))


def quasi_perfect(game: jg.Game) -> Facts:
    return _measured(solvers.linear_program(game, refinement="quasi_perfect"))


def alpha_rank(
    game: jg.Game, alpha: float = math.inf, population: int = 50, agents: bool = False
) -> Facts:
    facts = {"alpha": np.array(alpha), "population": population}
    if agents:
        return facts | alpha_rank_of_agents(game, alpha, population)
    table = jg.reduced_normal_form(game)
    distribution = solvers.alpha_rank(table, alpha, population)
    gap = jg.correlated_gap(table, distribution, coarse=True)
    return facts | {"cce_gap": gap} | _joint(table, distribution)


def _exact(found: solvers.Equilibrium) -> Facts:
    names = "values", "gap", "nash_conv", "policy", "exact_values", "exact_policy"
    return {name: getattr(found, name) for name in names}


def _measured(result: solvers.Result) -> Facts:
    facts = {"status": result.status, "values": result.values, "gap": result.nash_conv}
    return facts | {"nash_conv": result.nash_conv, "policy": result.policy}


def _joint(table: jg.Game, distribution: jax.Array) -> Facts:
    joint = np.reshape(np.asarray(distribution), (*table.batch_shape, -1, 1))
    payoffs = np.reshape(np.asarray(table.payoffs), (*table.batch_shape, table.num_players, -1))
    values = (payoffs @ joint)[..., 0]
    return {"values": values, "actions": _actions(table), "distribution": distribution}


def _actions(table: jg.Game) -> list[tuple[str, ...]]:
    return [table.actions(player)[0] for player in range(table.num_players)]


class Concept(NamedTuple):
    """The function that finds it; its keywords, which are options; and whether it is a policy."""

    find: Callable[..., Facts]
    options: tuple[str, ...] = ()
    is_policy: bool = False


CONCEPTS = {
    "all-nash": Concept(all_nash, ("effort",)),
    "nash": Concept(nash, ("target", "iterations"), is_policy=True),
    "correlated": Concept(functools.partial(correlated, coarse=False), ("objective",)),
    "coarse": Concept(functools.partial(correlated, coarse=True), ("objective",)),
    "stackelberg": Concept(stackelberg, ("leader",), is_policy=True),
    "quasi-perfect": Concept(quasi_perfect, is_policy=True),
    "alpha-rank": Concept(alpha_rank, ("alpha", "population", "agents")),
    "nash-averaging": Concept(nash_averaging, ("agents", "tasks"), is_policy=True),
}
