"""The built-in games and the random generators."""

from collections.abc import Callable

from jaxgames.core.game import Game
from jaxgames.games.battleship import battleship
from jaxgames.games.goofspiel import goofspiel
from jaxgames.games.kuhn_poker import dominated_bet, kuhn_poker
from jaxgames.games.leduc_poker import leduc_poker
from jaxgames.games.liars_dice import liars_dice
from jaxgames.games.matrix_games import (
    biased_rps,
    matching_pennies,
    prisoners_dilemma,
    rock_paper_scissors,
    shapley,
)
from jaxgames.games.phantom import dark_hex, phantom_ttt
from jaxgames.games.random_games import random_tree
from jaxgames.games.sheriff import sheriff

# A game listed here loads by name and joins the conformance suite.
GAMES: dict[str, Callable[..., Game]] = {
    "kuhn_poker": kuhn_poker,
    "leduc_poker": leduc_poker,
    "liars_dice": liars_dice,
    "goofspiel": goofspiel,
    "dark_hex": dark_hex,
    "phantom_ttt": phantom_ttt,
    "battleship": battleship,
    "sheriff": sheriff,
    "dominated_bet": dominated_bet,
    "matching_pennies": matching_pennies,
    "rock_paper_scissors": rock_paper_scissors,
    "biased_rps": biased_rps,
    "shapley": shapley,
    "prisoners_dilemma": prisoners_dilemma,
    "random_tree": random_tree,
}
