import dataclasses
import itertools

import numpy as np
import pytest

import jaxgames as jg
from jaxgames.forms.tree.game import compile_description
from jaxgames.games import GAMES
from jaxgames.rules.tree import Description

pytestmark = pytest.mark.usefixtures("unoptimized")

# Checking compiles a program for each player, which takes longer the deeper the game is.
SMALL = {
    "liars_dice": "liars_dice(sides=2)",
    "goofspiel": "goofspiel(cards=3)",
    "dark_hex": "dark_hex(rows=2, columns=2)",
    "battleship": "battleship(height=1, ships=[1], shots=2)",
    "sheriff": "sheriff(rounds=1)",
    "random_tree": "random_tree(seed=1, players=3, depth=4, zero_sum=True)",
}
VARIANTS = ["kuhn_poker(players=3)", "leduc_poker(ranks=2, suits=3)", "liars_dice(dice=2, sides=2)"]


# Phantom tic-tac-toe has no small board, and its full one takes gigabytes.
@pytest.mark.parametrize("name", [name for name in GAMES if name != "phantom_ttt"])
def test_every_game_conforms(name):
    jg.check_game(jg.load(SMALL.get(name, name)))


@pytest.mark.parametrize("spec", [*GAMES, *SMALL.values(), *VARIANTS])
def test_a_game_is_named_by_what_loads_it_again(spec):
    game = jg.load(spec)
    assert game.name == spec
    assert game.fingerprint == jg.load(spec).fingerprint
    if game.tree is not None:
        assert all(len(set(names)) == len(names) for names in game.tree.infosets)


@pytest.mark.parametrize(
    "spec",
    [
        "kuhn_poker(3)",
        "leduc_poker",
        "leduc_poker(ranks=2, suits=3)",
        "liars_dice",
        "liars_dice(2, 2)",
        "goofspiel",
        "goofspiel(prizes=random)",
        "battleship(3, 1, [1, 2])",
        "sheriff(rounds=2)",
    ],
)
def test_features_are_bits_that_tell_all_infosets_of_all_players_apart(spec):
    features = np.vstack(jg.load(spec).tree.features())
    assert features.dtype == np.float32
    assert set(np.unique(features)) == {0, 1}
    assert len(np.unique(features, axis=0)) == len(features)


@dataclasses.dataclass
class OneMove:
    name: object = lambda: "start"
    prize: object = lambda: 1
    num_players = 1

    def root(self):
        return None

    def expand(self, state):
        if state is None:
            return jg.Decision(0, self.name(), {"left": 0, "right": self.prize()})
        return jg.Terminal([state])


def test_check_game_takes_rules_and_finds_those_that_do_not_repeat():
    jg.check_game(OneMove())
    with pytest.raises(jg.GameError, match="other names"):
        jg.check_game(OneMove(name=itertools.count().__next__))
    with pytest.raises(jg.GameError, match="other numbers for payoffs"):
        jg.check_game(OneMove(prize=itertools.count().__next__))
    token = object()
    with pytest.raises(jg.GameError, match="memory address"):
        jg.check_game(OneMove(name=lambda: token))


def test_check_game_finds_features_that_confuse_infosets():
    kuhn = jg.load("kuhn_poker")
    tree = dataclasses.replace(kuhn.tree, name="blind", features=lambda: (np.zeros((6, 2)),) * 2)
    with pytest.raises(jg.GameError, match="'J' and 'J check bet' have equal features"):
        jg.check_game(compile_description(Description(tree, kuhn.payoffs, kuhn.chance)))
