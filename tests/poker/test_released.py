"""Releases wrote the files in ``released``: the first one river_1. Never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import poker
from jaxgames.io.stored import identity
from solvers.running.runner import run

FILES = Path(__file__).parent / "released"
RIVER = "river_poker('KhTc7d5s2h', pot=20, stack=200, raises=0, ranges=['KK,43o', '99'], bets='{}')"
SMALL_POT = "postflop('Td9d6hQc2s', pot=6, stack=97, ranges=['AA,87s', 'KJs'], bets='25%,33%,75%'"
GEOMETRIC = (
    "postflop('Td9d6hQc', pot=100, stack=2000, ranges=['AhAs', 'KcJc'], bets={'turn': '10%'}, "
    "raises={'turn': 'g'})"
)
MERGED = "postflop('Jd8d3d2d', pot=100, stack=100, ranges=['AKs', '99'], bets={'turn': '50%'})"


@pytest.mark.parametrize(
    ("name", "spec", "value"),
    [
        ("small_pot", SMALL_POT + ", chip=1)", -3.25),
        ("geometric", GEOMETRIC, -157.47302),
        ("merged", MERGED, -0.834516),
        ("river", RIVER.format("35%"), -4.075),
        ("river_1", RIVER.format("3500%, 6000%"), -47.5),
    ],
)
def test_a_game_and_its_policy_open_and_the_game_can_be_built_again(name, spec, value):
    game, built = jg.load(FILES / f"{name}.npz"), jg.load(spec)
    assert identity(game) == identity(built)
    assert sorted(game.board.split()) == sorted(built.board.split())
    policy = jg.load_policy(built, FILES / f"{name}_policy.npz")
    root, pot = poker.hand_table(game, policy), 2 * game.stakes[0]
    assert root["share"] @ root["ev"] - pot / 2 == pytest.approx(value, abs=1e-4)


def test_a_spot_that_is_rounded_otherwise_is_told_the_way_back(tmp_path):
    with pytest.raises(jg.GameError, match="chip=1"):
        jg.load_policy(jg.load(SMALL_POT + ")"), FILES / "small_pot_policy.npz")
    folder = shutil.copytree(FILES / "small_pot_run", tmp_path / "run")
    with pytest.raises(jg.GameError, match="chip=1"):
        run(jg.load(SMALL_POT + ")"), solvers.CFR(), 3, checkpoint=folder, progress=False)
    game = jg.load(SMALL_POT + ", chip=1)")
    result = run(game, solvers.CFR(), 3, checkpoint=folder, progress=False)
    assert result.nash_conv == pytest.approx(2.2708032, abs=1e-5)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_a_text_with_one_name_for_merged_suits_opens(suffix, tmp_path):
    game = jg.load(MERGED)
    expected = jg.load_policy(game, FILES / "merged_policy.npz")
    jg.save_policy(game, expected, again := tmp_path / f"policy.{suffix}")
    for path in FILES / f"merged_policy.{suffix}", again:
        for found in (
            jg.load_policy(game, path),
            jg.lock(game, jg.read_lock(game, path)).probabilities,
        ):
            np.testing.assert_array_equal(np.vstack(found), np.vstack(expected))


@pytest.mark.parametrize(
    ("name", "spec", "at"),
    [
        ("leduc", "leduc_poker(suits=1, form='factored')", (1, "J bet call K check")),
        ("dice", "liars_dice(sides=2, form='factored')", (1, "1 1x2")),
        ("postflop", GEOMETRIC, (0, "bet10 call 2s")),
    ],
)
def test_a_subgames_policy_opens_without_the_line_in_its_names(name, spec, at):
    game, path = jg.load(spec), FILES / f"{name}_subgame_policy.json"
    stored = jg.load(FILES / f"{name}_subgame.npz")
    cut = jg.subgame(game, jg.uniform_policy(game), at)
    for own, expected in zip(jg.load_policy(cut, path), jg.load_policy(stored, path), strict=True):
        np.testing.assert_array_equal(own, expected)


def test_a_stored_game_without_its_sizes_needs_bets_and_raises_for_a_subgame():
    game = jg.load(FILES / "geometric.npz")
    with pytest.raises(jg.GameError, match="give both bets and raises"):
        game.cut(0, "bet10", {"bets": "a"})
    cut = game.cut(0, "bet10", {"bets": "a", "raises": "3x"})
    assert cut.make.structure.tree.actions(0) == ("fold", "call", "raise30")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("dice", [0.09375, -0.09375]),
        ("leduc", [-0.307292, 0.307292]),
        ("raked", [-34.89879, 28.02379]),
    ],
)
def test_a_locked_game_opens_with_its_locks(name, values):
    game = jg.load(FILES / f"{name}.npz")
    policy = game.complete([own.uniform(game.dtype) for own in game.treeplexes])
    np.testing.assert_allclose(jg.expected_values(game, policy), values, rtol=1e-5)
    assert game.parameters == (
        {"ante": 1, "first_bet": 3, "second_bet": 4} if name == "leduc" else {}
    )


def test_a_batch_of_rivers_opens():
    built = poker.river_poker(["KhTc7d5s2h", "KhTc7d5sAs"], raises=0, ranges=["KK,43o", "99"])
    assert identity(jg.load(FILES / "rivers.npz")) == identity(built)
