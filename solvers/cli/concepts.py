"""``jaxgames solve --concept``: the options of each concept, and its call of the library."""

import argparse
import functools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

import jaxgames as jg
import solvers
from jaxgames.io.tables import PayoffTable, even_score
from solvers import Status
from solvers.cli import answers, inputs, poker, reports
from solvers.cli.printing import Facts, print_json
from solvers.cli.reports import RunFailed
from solvers.solving import checked_target

_SHARED_WITH_SOLVERS = "target", "iterations", "out"
_OF_SOLVERS = "solver", "checkpoint", "explain", "plot", "against", *poker.OF_NODE, *poker.OF_GRID
# The library's errors name Python calls.
_AS_OPTIONS = {
    "solvers.nash_equilibrium": "--concept nash",
    "solvers.linear_program": "--solver lp",
    "solvers.solve(game, solvers.JointPlay())": "--solver joint_play",
    "solvers.solve": "a --solver",
    "nash_equilibria": "--concept all-nash",
    "nash_equilibrium": "--concept nash",
    "raise the effort": "raise --effort",
    "max_steps": "--iterations",
    " (max_cells)": "; on a large tree, --solver cfr approaches a coarse correlated equilibrium",
}


class Concept(NamedTuple):
    """The function that finds it; its keywords, which are options; and whether it is a policy."""

    find: Callable[..., Facts]
    options: tuple[str, ...] = ()
    is_policy: bool = False


def solve_for_concept(arguments: argparse.Namespace) -> None:
    """What ``solve`` does when it is given ``--concept``."""
    game = inputs.compiled(inputs.load_game(arguments), "--concept")
    arguments.target = checked_target(game, arguments.target)
    inputs.check_out(game, arguments)

    concept, facts = arguments.concept, _find(game, arguments)

    _check_status(concept, np.asarray(facts.get("status", Status.DONE)))
    try:
        if arguments.out is not None:
            jg.save_policy(game, facts["policy"], arguments.out)
    finally:
        if arguments.json:
            print_json({"game": game.name, "concept": concept} | answers.for_json(game, facts))
        else:
            print(answers.as_text(game, concept, facts))


def check_options(arguments: argparse.Namespace) -> None:
    """Refuses an option of ``solve`` that the concept, or the lack of one, would ignore."""
    takers: dict[str, list[str]] = {option: [] for option in _OF_SOLVERS}
    for name, concept in CONCEPTS.items():
        for option in (*concept.options, *["out"] * concept.is_policy):
            takers.setdefault(option, []).append(name)
    for option, names in takers.items():
        value = getattr(arguments, option)
        if value is None or value is False or arguments.concept in names:
            continue
        if arguments.concept is not None:
            raise ValueError(f"--concept {arguments.concept} does not take --{option}")
        if option not in (*_OF_SOLVERS, *_SHARED_WITH_SOLVERS):
            raise ValueError(f"--{option} needs --concept {' or '.join(names)}")


def _find(game: jg.Game, arguments: argparse.Namespace) -> Facts:
    concept = CONCEPTS[arguments.concept]
    given = {name: getattr(arguments, name) for name in concept.options}
    try:
        return concept.find(game, **{k: v for k, v in given.items() if v is not None})
    except ValueError as error:
        calls = "|".join(map(re.escape, _AS_OPTIONS))
        raise jg.GameError(re.sub(calls, lambda call: _AS_OPTIONS[call[0]], str(error))) from None


def _check_status(concept: str, status: np.ndarray) -> None:
    """Only a search whose target is the user's may report how near it came."""
    causes = {Status.DIVERGED: "lost its numbers to overflow"}
    if "target" not in CONCEPTS[concept].options:
        unsure = Status.TARGET_MISSED, Status.TARGET_UNRESOLVED
        causes |= dict.fromkeys(unsure, "found no answer that passes its own check")
    for code, cause in causes.items():
        if (failed := status == code).any():
            raise RunFailed(f"--concept {concept} {cause}{reports.where(failed)}")


def _all_nash(game: jg.Game, effort: float = 1) -> Facts:
    found = solvers.nash_equilibria(game, effort=effort)
    return {"equilibria": [_exact(own) | {"component": own.component} for own in found]}


def _nash(game: jg.Game, target: float | None = None, iterations: int | None = None) -> Facts:
    limit = {} if iterations is None else {"max_steps": iterations}
    return _measured(solvers.nash_equilibrium(game, target=target, **limit))


def _correlated(game: jg.Game, coarse: bool, objective: str = "welfare") -> Facts:
    table = jg.reduced_normal_form(game)
    found = solvers.correlated_equilibrium(table, coarse, objective)
    facts = {"objective": objective, "status": found.status, "gap": found.gap}
    return facts | _joint(table, found.distribution)


def _stackelberg(game: jg.Game, leader: int = 0) -> Facts:
    return {"leader": leader} | _exact(solvers.stackelberg(game, leader))


def _quasi_perfect(game: jg.Game) -> Facts:
    return _measured(solvers.linear_program(game, refinement="quasi_perfect"))


def _alpha_rank(
    game: jg.Game, alpha: float = math.inf, population: int = 50, agents: bool = False
) -> Facts:
    facts = {"alpha": np.array(alpha), "population": population}
    if agents:
        shares = solvers.alpha_rank(_cross_table(game)[0], alpha, population)
        return facts | {"columns": "agents", "actions": _actions(game)[:1], "distribution": shares}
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


def _actions(table: jg.Game) -> tuple[tuple[str, ...], ...]:
    return tuple(table.actions(player)[0] for player in range(table.num_players))


def _nash_averaging(game: jg.Game, agents: bool = False, tasks: bool = False) -> Facts:
    if not (game.is_normal_form and game.num_players == 2 and inputs.is_constant_sum(game)):
        raise jg.GameError(
            "--concept nash-averaging needs one matrix of scores, such as a .csv file: a "
            "constant-sum normal form of two players"
        )
    if agents or (not tasks and _are_columns_agents(game)):
        scores, order = _cross_table(game)
        found = solvers.nash_averaging((scores - scores.mT) / 2)
        evens = [even_score(scores[index]) or 0 for index in np.ndindex(game.batch_shape)]
        ratings = np.asarray(found.ratings) + np.reshape(evens, (*game.batch_shape, 1))
        opponents, columns = np.asarray(found.opponents)[..., np.argsort(order)], "agents"
    else:
        found = solvers.nash_averaging(np.asarray(game.payoffs)[..., 0, :, :], tasks=True)
        ratings, opponents = np.asarray(found.ratings), np.asarray(found.opponents)
        columns = "tasks"
    facts = {"columns": columns, "status": found.status, "gap": found.gap, "ratings": ratings}
    policy = found.policy[..., None, :], opponents[..., None, :]
    return facts | {"actions": _actions(game), "policy": policy}


def _names(game: jg.Game) -> PayoffTable:
    """The first table of a batch, which has the labels of them all."""
    first = np.asarray(game.payoffs)[(0,) * len(game.batch_shape)]
    return PayoffTable(first, _actions(game))


def _cross_table(game: jg.Game) -> tuple[Float[np.ndarray, "*batch N N"], list[int]]:
    """Each row's scores with the columns in the order of the rows, and that order."""
    if game.is_normal_form and game.num_players == 2 and (order := _names(game).own_columns()):
        own, other = np.moveaxis(np.asarray(game.payoffs)[..., order], -3, 0)
        if inputs.is_constant_sum(game) or np.array_equal(own, other.mT):
            return own, order
    raise jg.GameError("--agents needs one square table of scores, or a symmetric normal form")


def _are_columns_agents(game: jg.Game) -> bool:
    """Yes if each pair's scores have one sum. No if nothing suggests it. Else the user must say."""
    if (names := _names(game)).own_columns() is None:
        return False
    named_alike = names.is_labelled and set(names.labels[0]) == set(names.labels[1])
    scores = _cross_table(game)[0]
    if all(_is_cross_table(scores[index], named_alike) for index in np.ndindex(game.batch_shape)):
        return True
    if named_alike or not np.ptp(scores.diagonal(0, -2, -1), -1).all():
        raise jg.GameError(
            "it is ambiguous what the columns are: say --agents to rate each row by how much it "
            "outscores the others, or --tasks to take the scores as they are"
        )
    return False


def _is_cross_table(scores: Float[np.ndarray, "N N"], named_alike: bool) -> bool:
    if (even := even_score(scores)) is None:
        return False
    # The scores of a single pair have one sum, whatever they are.
    is_evident = len(scores) > 2 or named_alike or even in (0.5, 50)
    return bool((scores.diagonal() == even).all() or (is_evident and not scores.diagonal().any()))


CONCEPTS = {
    "all-nash": Concept(_all_nash, ("effort",)),
    "nash": Concept(_nash, ("target", "iterations"), is_policy=True),
    "correlated": Concept(functools.partial(_correlated, coarse=False), ("objective",)),
    "coarse": Concept(functools.partial(_correlated, coarse=True), ("objective",)),
    "stackelberg": Concept(_stackelberg, ("leader",), is_policy=True),
    "quasi-perfect": Concept(_quasi_perfect, is_policy=True),
    "alpha-rank": Concept(_alpha_rank, ("alpha", "population", "agents")),
    "nash-averaging": Concept(_nash_averaging, ("agents", "tasks"), is_policy=True),
}
