import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import jaxgames as jg
from jaxgames.io.stored import identity
from tests.io.figures import values_and_nash_conv

ACCEPTED = Path(__file__).parent / "accepted_by_gambit"


def saved(game, path, **options):
    jg.save_game(game, path, **options)
    return path


def uneven_chance(game):
    """With probabilities that are no short fractions."""
    chance = np.asarray(game.chance)
    weights = np.sqrt(np.arange(2, 2 + chance.size)).reshape(chance.shape) * (chance > 0)
    return game.with_chance(weights / weights.sum(1, keepdims=True))


@pytest.mark.parametrize("spec", ["kuhn_poker", "kuhn_poker(players=3)", "leduc_poker"])
def test_a_tree_comes_back_as_the_same_game(tmp_path, spec):
    game = jg.load(spec)
    assert identity(jg.load(saved(game, tmp_path / "g.efg"))) == identity(game)


def test_any_label_comes_back(tmp_path, awkward_tree, awkward_labels):
    assert identity(jg.load(saved(awkward_tree, tmp_path / "g.efg"))) == identity(awkward_tree)
    payoffs = np.random.default_rng(0).normal(size=(2, len(awkward_labels), 2))
    game = jg.normal_form(payoffs, actions=[awkward_labels, ("", " ")], name='"[jaxgames 1: x]')
    for outcomes in (False, True):
        path = saved(game, tmp_path / "g.nfg", outcomes=outcomes)
        assert identity(jg.load(path)) == identity(game)


@pytest.mark.parametrize("shape", [(1, 3), (2, 1, 1), (2, 3, 2), (3, 2, 4, 3)])
@pytest.mark.parametrize("outcomes", [False, True])
def test_a_table_comes_back_bit_for_bit(tmp_path, x64, shape, outcomes):
    rng = np.random.default_rng(0)
    game = jg.normal_form(rng.normal(size=shape) * 10.0 ** rng.integers(-30, 30, shape))
    again = jg.load(saved(game, tmp_path / "g.nfg", outcomes=outcomes))
    np.testing.assert_array_equal(again.payoffs, game.payoffs)
    assert again.fingerprint == game.fingerprint


def test_what_we_write_keeps_to_the_rules_of_gambit_16(tmp_path, awkward_tree, awkward_labels):
    """It takes no exponent with a plus, and labels only of ASCII words between single spaces."""
    payoffs = np.resize([1e6, -1e30, 1e-7], (2, len(awkward_labels), 1))
    table = jg.normal_form(payoffs, actions=[awkward_labels, "é"], name="é")
    tree = awkward_tree.with_payoffs(1e20 * np.asarray(awkward_tree.payoffs))
    for game, name, outcomes in (tree, "g.efg", 0), (table, "g.nfg", 0), (table, "g.nfg", 1):
        parts = saved(game, tmp_path / name, outcomes=outcomes).read_text("ascii").split('"')
        assert all(re.fullmatch("([!-~]+( [!-~]+)*)?", label) for label in parts[1::2])
        assert re.fullmatch(r"[-0-9./{},\spct]*", "".join(parts[2::2]))
        assert identity(jg.load(tmp_path / name)) == identity(game)


@pytest.mark.parametrize(
    "heading",
    ['"Odds of 50%, or [so]" { "Alice" "Bob" }\n"Two\nlines"', '"\\"Né\\"" { "Zoë" "Chance" } "é"'],
)
def test_the_title_the_players_and_the_comment_come_back(tmp_path, write, heading):
    moves = 'p "" 1 1 "x" { "a" "b" } 0 t "" 0 p "" 2 1 "y" { "c" "d" } 0 t "" 0 t "" 1 "" { 1 2 }'
    game = jg.load(write("g.efg", f"EFG 2 R {heading} {moves}"))
    untitled = jg.load(write("g.efg", f'EFG 2 R "" {{ "" "" }} {moves}'))
    assert (game.name, identity(game)) == ("g.efg", identity(untitled))
    if heading.isascii():
        assert saved(game, tmp_path / "h.efg").read_text().startswith(f"EFG 2 R {heading}\n")
    expected = game.structure.heading
    assert expected.players in (("Alice", "Bob"), ("Zoë", "Chance"))
    for name, outcomes in ("h.efg", 0), ("h.npz", 0), ("h.nfg", 1), ("h.efg", 0):
        game = jg.load(saved(game, tmp_path / name, outcomes=outcomes))
        assert game.structure.heading == expected
    # OpenSpiel refuses a comment in the payoff form.
    assert jg.load(saved(game, tmp_path / "h.nfg")).structure.heading == (*expected[:2], "")


def test_written_probabilities_sum_to_exactly_one(tmp_path):
    kuhn = jg.load("kuhn_poker")
    assert " 1/3 " in saved(kuhn, tmp_path / "g.efg").read_text()
    game = uneven_chance(kuhn)
    lines = saved(game, tmp_path / "g.efg").read_text().splitlines()
    rows = [re.findall(r'" ([\d./]+) ', line.split("{")[1]) for line in lines if line[:1] == "c"]
    assert [sum(map(Fraction, row)) for row in rows] == [1] * len(game.chance)
    np.testing.assert_allclose(jg.load(tmp_path / "g.efg").chance, game.chance, atol=2e-7)


def test_openspiel_reads_our_trees_as_the_same_games(tmp_path, x64, awkward_tree):
    pyspiel = pytest.importorskip("pyspiel")
    table = jg.normal_form(np.random.default_rng(0).normal(size=(3, 2, 3, 2)))
    for game in (uneven_chance(jg.load("kuhn_poker")), awkward_tree, table):
        theirs = pyspiel.load_efg_game(saved(game, tmp_path / "g.efg").read_text("utf-8"))
        uniform, (ours, nash_conv) = pyspiel.UniformRandomPolicy(theirs), values_and_nash_conv(game)
        values = pyspiel.expected_returns(theirs.new_initial_state(), uniform, -1, True)
        assert values == pytest.approx(ours, abs=1e-5)
        assert pyspiel.nash_conv(theirs, uniform) == pytest.approx(nash_conv, abs=1e-5)


def test_openspiel_reads_our_tables_as_the_same_games(tmp_path, x64):
    pyspiel = pytest.importorskip("pyspiel")
    payoffs = np.random.default_rng(0).normal(size=(3, 2, 3, 4))
    game = jg.normal_form(payoffs, actions=[('"a"', "b c"), "xyz", "1234"])
    theirs = pyspiel.load_nfg_game(saved(game, tmp_path / "g.nfg").read_text())
    for profile in np.ndindex(2, 3, 4):
        state = theirs.new_initial_state()
        state.apply_actions(list(profile))
        assert state.returns() == payoffs[:, *profile].tolist()


@pytest.mark.parametrize("name", ["chance.efg", "labels.efg", "payoffs.nfg", "outcomes.nfg"])
def test_gambit_reads_what_we_write_as_the_same_games(tmp_path, x64, awkward_tree, name):
    """pygambit 17.0.0b2 read each of these files, and wrote the game again as ``echo_<name>``.

    If what we write changes, have it do that anew, by ``read_efg(path).to_efg()`` and the like.
    """
    payoffs = (np.arange(72).reshape(3, 2, 3, 4) - 30) / 7 * [1, 1e6, 1e-6, 1]
    game = {
        "chance.efg": uneven_chance(jg.load("kuhn_poker")),
        "labels.efg": awkward_tree,
    }.get(name, jg.normal_form(payoffs, actions=[('"a"', "b c"), "xyé", "1234"]))
    path = saved(game, tmp_path / name, outcomes=name == "outcomes.nfg")
    assert path.read_text("ascii") == (ACCEPTED / name).read_text("ascii")
    echo = jg.load(ACCEPTED / f"echo_{name}")
    np.testing.assert_array_equal(echo.payoffs, game.payoffs)
    if name != "payoffs.nfg":  # Gambit sees no labels in that form.
        assert identity(echo) == identity(game)


@pytest.mark.parametrize("suffix", [".nfg", ".csv", ".npy"])
def test_a_tree_is_saved_to_a_table_as_its_reduced_normal_form(tmp_path, suffix):
    game = jg.load("kuhn_poker")
    table = jg.load(saved(game, tmp_path / f"kuhn{suffix}"))
    assert table.payoffs.shape == (2, 27, 64)
    np.testing.assert_allclose(table.payoffs, jg.reduced_normal_form(game).payoffs, atol=1e-7)
