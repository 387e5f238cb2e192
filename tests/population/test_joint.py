"""PSRO with the general-sum concepts as its meta-solver."""

import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers import Status
from tests.regularized.stepping import stepped

pytestmark = pytest.mark.usefixtures("x64", "unoptimized")


def random_game(seed, shape):
    payoffs = np.random.default_rng(seed).random((len(shape), *shape))
    return jg.normal_form(payoffs - payoffs.mean(0))


def over_actions(solver, game, state):
    """The distribution over members, as one over actions."""
    joint = np.asarray(state.distribution)
    for own in solver.members(game, state):
        joint = np.tensordot(joint, np.asarray(own)[:, 0], (0, 0))
    return joint


def test_jpsro_ends_at_a_coarse_equilibrium_of_the_whole_game():
    game, solver = random_game(50, (2, 3, 4)), solvers.PSRO("coarse")
    result = solvers.solve(game, solver, target=1e-8)
    assert result.status == Status.TARGET_REACHED
    assert result.nash_conv > 1e-3
    assert jg.correlated_gap(game, over_actions(solver, game, result.state), coarse=True) <= 1e-8


def test_jpsro_ends_at_a_correlated_equilibrium_of_the_whole_game():
    game, solver = jg.load("shapley"), solvers.PSRO("correlated_welfare")
    _, state = stepped(game, solver, start=(np.eye(1, 3),) * 2)
    assert int(state.status) == Status.DONE
    assert float(solver.correlated_gap(game, state)) <= 1e-8
    # Shapley's cycle: the players never pick the same action.
    expected = (1 - np.eye(3)) / 6
    np.testing.assert_allclose(over_actions(solver, game, state), expected, atol=1e-8)


def test_alpha_rank_ignores_the_empty_slots():
    _, state = stepped(random_game(51, (3, 3)), solvers.PSRO("alpha_rank", capacity=6))
    rows, columns = np.count_nonzero(state.population.counts, axis=1)
    table = np.asarray(state.population.payoffs)[:, :rows, :columns]
    # OpenSpiel overflows at this α.
    expected = solvers.alpha_rank(jg.normal_form(table), 1000 / np.ptp(table, (1, 2)).max())
    assert min(rows, columns) > 2
    np.testing.assert_allclose(np.asarray(state.distribution)[:rows, :columns], expected, atol=1e-9)


def test_nash_averaging_ends_at_an_equilibrium():
    game = random_game(51, (3, 3))
    ((x,), (y,)), state = stepped(game, solvers.PSRO("nash_averaging"))
    matrix = np.asarray(game.payoffs)[0]
    assert int(state.status) == Status.DONE
    assert (matrix @ y).max() - (x @ matrix).min() <= 1e-8


def test_what_a_meta_solver_cannot_take_is_refused():
    game = jg.load("shapley")
    with pytest.raises(jg.GameError, match="constant-sum"):
        solvers.solve(game, solvers.PSRO("nash_averaging"))
    with pytest.raises(jg.GameError, match="lower the capacity"):
        solvers.solve(game, solvers.PSRO("correlated", capacity=100))
    with pytest.raises(ValueError, match="needs the default one"):
        solvers.PSRO("coarse", oracle=lambda game, policy, key: policy)
