"""The concepts that rank the rows of one table of scores, and what its columns stand for."""

from typing import Any

import numpy as np
from jaxtyping import Float

import jaxgames as jg
import solvers
from jaxgames.io.payoff_table import PayoffTable, even_score
from solvers.cli import inputs


def nash_averaging(game: jg.Game, agents: bool = False, tasks: bool = False) -> dict[str, Any]:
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
        ratings, opponents, columns = (
            np.asarray(found.ratings),
            np.asarray(found.opponents),
            "tasks",
        )
    facts = {"columns": columns, "status": found.status, "gap": found.gap, "ratings": ratings}
    policy = found.policy[..., None, :], opponents[..., None, :]
    return facts | {"actions": _names(game).labels, "policy": policy}


def alpha_rank_of_agents(game: jg.Game, alpha: float, population: int) -> dict[str, Any]:
    distribution = solvers.alpha_rank(_cross_table(game)[0], alpha, population)
    return {"columns": "agents", "actions": _names(game).labels[:1], "distribution": distribution}


def _names(game: jg.Game) -> PayoffTable:
    """The first table of a batch, which has the labels of them all."""
    first = np.asarray(game.payoffs)[(0,) * len(game.batch_shape)]
    return PayoffTable(first, tuple(game.actions(player)[0] for player in range(2)))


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
