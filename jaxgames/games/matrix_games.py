"""The classic two-player matrix games."""

import numpy as np

from jaxgames.core.game import Game
from jaxgames.forms.normal.game import normal_form

_HANDS = ("rock", "paper", "scissors")


def matching_pennies() -> Game:
    """Matching pennies: player 0 wins on a match, and player 1 otherwise."""
    row = np.array([[1, -1], [-1, 1]])
    return _game("matching_pennies", ("heads", "tails"), row, -row)


def rock_paper_scissors() -> Game:
    """Rock, paper, scissors."""
    row = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
    return _game("rock_paper_scissors", _HANDS, row, -row)


def biased_rps() -> Game:
    """Rock, paper, scissors in which rock wins 4, with the equilibrium (1/6, 2/3, 1/6)."""
    row = np.array([[0, -1, 4], [1, 0, -1], [-4, 1, 0]])
    return _game("biased_rps", _HANDS, row, -row)


def shapley() -> Game:
    """Shapley's game, in which fictitious play cycles: a win pays 1 and a loss costs nothing."""
    row = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    return _game("shapley", _HANDS, row, row.T)


def prisoners_dilemma() -> Game:
    """The prisoner's dilemma, with payoffs as years in prison."""
    row = np.array([[-1, -5], [0, -3]])
    return _game("prisoners_dilemma", ("cooperate", "defect"), row, row.T)


def _game(name: str, actions: tuple[str, ...], row: np.ndarray, column: np.ndarray) -> Game:
    return normal_form(np.stack([row, column]), actions=(actions, actions), name=name)
