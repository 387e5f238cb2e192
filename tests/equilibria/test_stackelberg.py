from fractions import Fraction

import jax
import numpy as np
import pytest
import scipy.optimize

import jaxgames as jg
import solvers
from solvers.equilibria import commitment

# The example of Conitzer and Sandholm (2006). Its only Nash equilibrium pays the rows 2.
EXAMPLE = np.array([[[2, 4], [1, 3]], [[1, 0], [0, 1]]])


def leaders_value(ours, theirs):
    size = len(ours)
    programs = (
        scipy.optimize.linprog(-gains, (theirs.T - own), 0 * theirs[0], np.ones((1, size)), [1])
        for gains, own in zip(ours.T, theirs.T, strict=True)
    )
    return max(-found.fun for found in programs if found.success)


@pytest.mark.parametrize("leader", [0, 1])
def test_commitment_pays_in_conitzer_and_sandholms_example(leader):
    game = jg.normal_form(EXAMPLE[::-1].transpose(0, 2, 1) if leader else EXAMPLE)
    found = solvers.stackelberg(game, leader=leader)
    assert found.policy[leader].tolist() == [[0.5, 0.5]]
    assert found.policy[1 - leader].tolist() == [[0, 1]]
    assert (found.values[leader], found.exact_values[leader]) == (3.5, Fraction(7, 2))
    assert (found.gap, found.nash_conv) == (0, 0.5)


def test_a_reply_that_is_best_at_one_point_counts_and_one_that_is_nearly_best_does_not(x64):
    def value(middle):
        game = jg.normal_form([[[0, 9, 0], [0, 9, 1]], [[0.3, middle, 0], [0, middle, 0.6]]])
        return solvers.stackelberg(game).exact_values[0]

    assert (value(0.2), value(0.2 - 1e-13)) == (9, 1)


@pytest.mark.parametrize("patience", [commitment.PATIENCE, 0], ids=["exact", "HiGHS"])
def test_a_batch_full_of_ties_matches_plain_linear_programs(monkeypatch, patience):
    monkeypatch.setattr(commitment, "PATIENCE", patience)
    tables = np.random.default_rng(0).integers(0, 5, (20, 2, 4, 5))
    games = jg.normal_form(tables[0]).with_payoffs(tables)
    for leader, (ours, theirs) in enumerate(
        [tables.swapaxes(0, 1), tables.transpose(1, 0, 3, 2)[::-1]]
    ):
        found = solvers.stackelberg(games, leader)
        expected = list(map(leaders_value, ours, theirs))
        np.testing.assert_allclose(np.asarray(found.values)[:, leader], expected, rtol=1e-6)
        assert np.max(np.asarray(found.gap)) < 1e-6
        assert found.exact_policy is None


def test_an_answer_in_floats_has_no_fractions(monkeypatch):
    monkeypatch.setattr(commitment, "PATIENCE", 0)
    found = solvers.stackelberg(jg.normal_form(EXAMPLE))
    assert (found.values[0], found.exact_policy, found.exact_values) == (3.5, None, None)


def test_in_a_zero_sum_tree_the_leader_gets_the_value():
    assert solvers.stackelberg(jg.load("kuhn_poker"), 1).exact_values[1] == Fraction(1, 18)


def test_bad_input_is_refused():
    game = jg.normal_form(EXAMPLE)
    for leader in (2, -1, "row"):
        with pytest.raises(jg.GameError, match="not one of 0 to 1"):
            solvers.stackelberg(game, leader)
    with pytest.raises(jg.GameError, match="two players, not 3"):
        solvers.stackelberg(jg.normal_form(np.zeros((3, 2, 2, 2))))
    with pytest.raises(jg.GameError, match="400 x 400 cells, past the limit"):
        solvers.stackelberg(jg.zero_sum(np.eye(400)))
    with pytest.raises(jg.GameError, match="runs on the host"):
        jax.jit(solvers.stackelberg)(game)


@pytest.mark.parametrize("patience", [commitment.PATIENCE, 0], ids=["exact", "HiGHS"])
def test_ruinous_rows_change_nothing(monkeypatch, patience):
    monkeypatch.setattr(commitment, "PATIENCE", patience)
    rng = np.random.default_rng(0)
    table, ruin = rng.random((2, 40, 60)), 1e12 * rng.uniform(-1, 1, (2, 60, 60))
    ruin[0] -= 1e13
    found = solvers.stackelberg(jg.normal_form(np.concatenate([table, ruin], axis=1)))
    assert found.gap < 1e-6
    assert found.values[0] == pytest.approx(leaders_value(*table), rel=1e-6)


def test_where_highs_fails_the_answer_is_exact_or_refused(monkeypatch):
    rng = np.random.default_rng(0)
    table = np.where(rng.random((9, 9)) < 0.3, -1e18, rng.random((9, 9)))
    game = jg.zero_sum(table)
    exact = solvers.stackelberg(game)
    monkeypatch.setattr(commitment, "PATIENCE", 0)
    monkeypatch.setattr(commitment, "solve_in_stages", lambda program: None)
    np.testing.assert_allclose(solvers.stackelberg(game).values, exact.values, rtol=1e-6)
    monkeypatch.setattr(commitment, "LAST_RESORT", 0)
    with pytest.raises(jg.GameError, match="differ too much in size"):
        solvers.stackelberg(game)
