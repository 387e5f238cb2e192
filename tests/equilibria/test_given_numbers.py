"""Exact methods see the numbers that a game was given, whatever its float type."""

import pathlib
import pickle
from fractions import Fraction

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.core.given import given_numbers


def dominant(big):
    """The first row is strictly dominant, by 1. If that is lost, there are two equilibria."""
    return [[[big + 1, 2], [big, 1]], [[1, 0], [0, 1]]]


def first_values(game):
    return [found.exact_values[0] for found in solvers.nash_equilibria(game)]


@pytest.mark.parametrize("big", [20_000_000, 10**17, 10**30, Fraction(10**20, 3), 1e9 + 0.5])
def test_payoffs_are_kept_by_every_way_in_and_out(big, tmp_path):
    game = jg.normal_form(dominant(big))
    games = [game, jg.zero_sum(np.eye(2)).with_payoffs(dominant(big))]
    games.append(pickle.loads(pickle.dumps(game)))
    for name, options in {
        "a.nfg": {},
        "b.nfg": {"outcomes": True},
        "c.efg": {},
        "d.npz": {},
    }.items():
        jg.save_game(game, tmp_path / name, **options)
        games.append(jg.load(tmp_path / name))
    jg.save_game(jg.load(tmp_path / "c.efg"), tmp_path / "tree.npz")
    for own in (*games, jg.load(tmp_path / "tree.npz")):
        assert own.dtype == np.float32
        assert first_values(own) == [big + 1]


def test_a_gambit_file_is_read_to_the_last_digit(tmp_path):
    (path := tmp_path / "a.nfg").write_text(
        'NFG 1 R "" { "A" "B" } { 2 2 } 20000001 1 20000000 0 2 0 1 1'
    )
    assert first_values(jg.load(path)) == [20_000_001]
    (path := tmp_path / "a.efg").write_text(
        """EFG 2 R "" { "A" "B" } "" c "" 1 "" { "h" 0.500000001 "t" 0.499999999 } 1 "" { 1000.1 0 }
        p "" 1 1 "" { "h" "t" } 0  t "" 2 "" { -999.1 0 }  t "" 3 "" { -1000.1 0 }
        p "" 1 1 0  t "" 3  t "" 2"""
    )
    assert first_values(jg.load(path)) == [Fraction("0.500000001")]


def test_every_method_on_the_host_sees_them():
    game = jg.normal_form(dominant(20_000_000))
    reduction = solvers.remove_dominated(game)
    assert first_values(reduction.game) == [20_000_001]
    assert solvers.correlated_equilibrium(game, objective=[[0, 0], [1, 1]]).distribution[0, 0] == 1

    close = 10**8 + np.array([[2, -1], [-1, 1]])
    games = [jg.zero_sum(close), jg.zero_sum(close[::-1])]
    for found in (
        solvers.linear_program(jg.stack(games)),
        solvers.linear_program(jg.stack_padded(games)),
        solvers.linear_program(jg.stack(games), "quasi_perfect"),
        solvers.stackelberg(jg.stack(games)),
    ):
        np.testing.assert_allclose(found.policy[0][:, 0], [[0.4, 0.6], [0.6, 0.4]], rtol=1e-6)
    with pytest.raises(jg.GameError, match="constant-sum"):
        solvers.linear_program(jg.normal_form([close, close]))


def test_they_are_no_part_of_the_pytree_and_never_outlive_their_payoffs():
    game = jg.normal_form(dominant(20_000_000))
    rounded = game.with_payoffs(game.payoffs)
    assert jax.tree.structure(game) == jax.tree.structure(rounded)
    assert len(first_values(rounded)) == 2
    table = np.array(dominant(5.0))
    game = game.with_payoffs(table)
    table[0] = 0
    assert first_values(game) == [6]


def test_a_float32_keeps_its_value_and_its_ties_in_a_file(tmp_path):
    for payoff in (Fraction("1000000.125"), Fraction(1, 3), Fraction(1, 10), 123_456_792):
        game = jg.zero_sum(np.array([[payoff]], np.float32))
        assert first_values(game) == [payoff]
        for name in ("a.nfg", "a.npz", "a.npy", "a.csv"):
            jg.save_game(game, tmp_path / name)
            assert first_values(jg.load(tmp_path / name)) == [payoff]


def test_a_stored_file_of_version_3_opens():
    game = jg.load(pathlib.Path(__file__).parents[1] / "io" / "version_3" / "fractions.npz")
    assert given_numbers(game)["payoffs"][0, :, 0].tolist() == [10**17 + 1, 10**17, Fraction(1, 3)]
