"""Releases wrote the files in version_1 and version_2. Never write them again."""

from pathlib import Path

import numpy as np
import pytest

import jaxgames as jg
from jaxgames.io.stored import identity

SAMPLES = Path(__file__).parent / "version_1"
WITH_PARAMETERS = Path(__file__).parent / "version_2"
TABLE = [[[3, 0, 0.1], [5, 1, 2]], [[3, 5, -1], [0, 1, 2]]]


@pytest.mark.parametrize("name", ["tree.efg", "tree.npz"])
def test_trees(name):
    game = jg.load(SAMPLES / name)
    assert (game.infosets(0), game.infosets(1)) == (("high", "low"), ('a "bet"',))
    np.testing.assert_array_equal(game.payoffs[0], [1, 1, 2.5, -1, 1, -2.5])
    np.testing.assert_allclose(game.chance, [[1 / 3, 2 / 3]])


@pytest.mark.parametrize("name", ["table.nfg", "outcomes.nfg", "table.csv", "table.npz"])
def test_tables(name):
    expected = jg.normal_form(TABLE, actions=[["up", "=down"], ["a b", "c|d", "7"]])
    assert identity(jg.load(SAMPLES / name)) == identity(expected)


@pytest.mark.parametrize("ending", ["\r\n", "\n"])
@pytest.mark.parametrize(
    ("lines", "matrix"),
    [
        ("7", [[7]]),
        ("0,1", [[0, 1]]),
        ("0 1 2", [[0], [1], [2]]),
        ("0,1 1,0", [[0, 1], [1, 0]]),
        ("0,1 0.5,0.25", [[0, 1], [0.5, 0.25]]),
        ("0,1 -3,-1 -2,-4", [[0, 1], [-3, -1], [-2, -4]]),
        ("0,1,2 3,4,5 6,7,8", [[0, 1, 2], [3, 4, 5], [6, 7, 8]]),
        (",'10,'20 '10,1,2", [[1, 2]]),
        (",NA x,1", [[1]]),
        (",nice,mean nice,3,0 mean,5,1", [[3, 0], [5, 1]]),
        (",fold,call,all U,0,1,4 D,0,2,-4", [[0, 1, 4], [0, 2, -4]]),
    ],
)
def test_matrices_that_look_as_if_they_had_a_numbering_or_a_margin(write, lines, matrix, ending):
    path = write("m.csv", ending.join([*lines.split(), ""]))
    assert np.asarray(jg.load(path).payoffs)[0].tolist() == matrix


def test_array():
    np.testing.assert_allclose(jg.load(SAMPLES / "table.npy").payoffs, TABLE)


@pytest.mark.parametrize("name", ["policy.json", "policy.csv", "policy.npz"])
def test_policies(name):
    first, second = jg.load_policy(jg.load(SAMPLES / "tree.efg"), SAMPLES / name)
    np.testing.assert_array_equal(first, [[0, 1], [0.75, 0.25]])
    np.testing.assert_allclose(second, [[0.4, 0.6]])


def test_locks():
    game = jg.load(SAMPLES / "tree.efg")
    from_tables = [
        jg.lock(game, jg.read_lock(game, SAMPLES / f"lock.{s}")) for s in ("json", "csv")
    ]
    for locked in (jg.load(SAMPLES / "locked.npz"), *from_tables):
        assert [rows.tolist() for rows in locked.locked] == [[False, True], [False]]
        np.testing.assert_array_equal(locked.probabilities[0], [[0, 0], [0.75, 0.25]])


def test_a_factored_game():
    game, expected = jg.load(SAMPLES / "factored.npz"), jg.load("leduc_poker(2, 2, form=factored)")
    assert game.form == "factored"
    assert identity(game) == identity(expected)


@pytest.mark.parametrize(("name", "bet"), [("tree.npz", 2), ("locked.npz", 3)])
def test_parameters_keep_their_values_and_formulas(name, bet):
    """A hand is high with probability ``high``, and a called bet wins or loses ``1 + bet``."""
    game = jg.load(WITH_PARAMETERS / name)
    assert game.parameters == {"bet": bet, "high": 0.25}
    np.testing.assert_array_equal(game.payoffs[0], [1, 1, 1 + bet, -1, 1, -1 - bet])
    game = game.with_parameters(bet=0.5, high=0.125)
    np.testing.assert_array_equal(game.payoffs, np.outer([1, -1], [1, 1, 1.5, -1, 1, -1.5]))
    np.testing.assert_array_equal(game.chance, [[0.125, 0.875]])
    assert game.locked[0].tolist() == [False, name == "locked.npz"]
    if name == "locked.npz":
        np.testing.assert_array_equal(game.probabilities[0][1], [0.75, 0.25])


def test_a_factored_game_keeps_its_parameters():
    game = jg.load(WITH_PARAMETERS / "factored.npz")
    assert game.parameters == {"ante": 2, "first_bet": 2, "second_bet": 4}
    expected = jg.load("leduc_poker(2, 2, form=factored, ante=2, second_bet=7)")
    assert identity(game.with_parameters(second_bet=7)) == identity(expected)


@pytest.mark.parametrize(
    ("spec", "fingerprint"),
    [
        ("kuhn_poker", "98e52cb715805742-d8c76070078d040e"),
        ("kuhn_poker(players=3)", "c57ddb876804221e-520e28028dec4155"),
        ("leduc_poker", "1d3cb890b2129630-0ad011a2946cb7f6"),
        ("leduc_poker(form=factored)", "74ff4846c2f77ad7-f6a72d2cb9eb830c"),
        ("liars_dice", "974c6f4b6a711351-786d3cf3685b680a"),
        ("goofspiel", "6755d23dde66bcf8-fd5b225ac8991097"),
        ("dominated_bet", "b1978590a75f8a22-2721580d61b63f94"),
        ("matching_pennies", "d7125ac062e134ea-d16c8a027743e8ef"),
        ("rock_paper_scissors", "93c26638db59d0f6-0df1f7fd54620fc2"),
        ("biased_rps", "93c26638db59d0f6-c1b3b44654ffd0ae"),
        ("shapley", "93c26638db59d0f6-0f251f2c7d96f739"),
        ("prisoners_dilemma", "770693f5005dedbc-7a6567a849cd2d3e"),
        ("random_tree", "e950b690e9ef50a7-021c6157efb9debb"),
        ("river_poker", "dcb08e5aa13e80a7-8be2cffcb3d6cc3f"),
    ],
)
def test_built_in_games_keep_the_fingerprints_that_stored_policies_hold(spec, fingerprint):
    assert identity(jg.load(spec)) == fingerprint
