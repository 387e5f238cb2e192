"""The derivative of a solve whose steps are not smooth."""

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.rules.tree import CHANCE

MATRIX = np.array([[2.0, -1], [-1, 1]])
SLOPE = np.outer([0.4, 0.6], [0.4, 0.6])


@pytest.mark.parametrize("solver", [solvers.XFP(), solvers.DoubleOracle()])
def test_a_best_response_solver_gives_the_slope_of_the_value(solver):
    slope = jax.grad(lambda a: solvers.solve(jg.zero_sum(a), solver, 5000).values[0])(MATRIX)
    np.testing.assert_allclose(slope, SLOPE, atol=0.02)


def test_the_slope_in_a_locked_probability():
    def value(rock):
        game = jg.lock(jg.load("rock_paper_scissors"), {0: {"root": [rock, 0.0, 1 - rock]}})
        result = solvers.solve(game, iterations=200)
        return result.values[1], result.policy[0][0]

    # Paper earns rock - scissors.
    slope, of_policy = jax.jit(jax.jacfwd(value))(0.9)
    assert slope == pytest.approx(2, abs=1e-3)
    np.testing.assert_array_equal(of_policy, [1, 0, -1])


def test_the_slope_in_a_setting_goes_through_the_iterations_and_that_in_the_game_does_not():
    kuhn = jg.load("kuhn_poker")

    @jax.jit
    def solved(gamma, weights):
        """A weighted sum of the gap and a value, with the policy; and its two slopes."""

        def weighted(gamma, payoffs):
            result = solvers.solve(kuhn.with_payoffs(payoffs), solvers.DCFR(gamma=gamma), 50)
            return weights[0] * result.nash_conv + weights[1] * result.values[0], result.policy

        return jax.value_and_grad(weighted, (0, 1), has_aux=True)(gamma, kuhn.payoffs)

    gap, value = np.eye(2)
    (_, policy), (in_gamma, in_payoffs) = solved(2.0, gap)
    above, below = (float(solved(gamma, gap)[0][0]) for gamma in (2.1, 1.9))
    np.testing.assert_allclose(in_gamma, (above - below) / 0.2, rtol=5e-3)
    assert in_gamma == pytest.approx(0.002175, rel=0.02)
    held = jax.jit(jax.grad(lambda x: jg.nash_conv(kuhn.with_payoffs(x), policy)))(kuhn.payoffs)
    np.testing.assert_allclose(in_payoffs, held, atol=1e-6)

    # The slope of a value is the probability of each terminal.
    slope = np.asarray(solved(2.0, value)[1][1])
    tables = {CHANCE: np.asarray(kuhn.chance), **dict(enumerate(map(np.asarray, policy)))}
    np.testing.assert_allclose(slope[0], kuhn.tree.terminal_reach(tables), atol=1e-7)
    assert not slope[1].any()


@jax.jit
def pulled_back(games, weights):
    """Player 0's values in two games of 4 x 4, the policies, and the slopes of a weighted sum."""

    def values(games):
        result = jax.vmap(lambda own: solvers.solve(jg.normal_form(own), solvers.DCFR(), 200))(
            games
        )
        return result.values[:, 0], result.policy

    found, pull_back, policy = jax.vjp(values, games, has_aux=True)
    return found, policy, pull_back(weights)[0]


def test_a_game_of_general_sum_is_still_differentiated_through_its_iterations(x64):
    matrix = np.kron(MATRIX, np.ones((2, 2))) + np.add.outer([0, -1, 0, -1], [0, 1, 0, 1])
    games = np.array([[matrix, -matrix], [matrix, 0.3 * np.eye(4) - matrix]])
    _, (x, y), slopes = jax.device_get(pulled_back(games, np.ones(2)))
    np.testing.assert_allclose(slopes[0], [np.outer(x[0], y[0]), np.zeros((4, 4))], atol=1e-12)
    step = 1e-8 * np.random.default_rng(0).normal(size=games.shape)
    above, below = (np.asarray(pulled_back(games + own, np.ones(2))[0]) for own in (step, -step))
    np.testing.assert_allclose((slopes * step)[1].sum(), (above - below)[1] / 2, rtol=1e-4)
    assert slopes[1, 1].any()


def test_a_chaotic_run_has_no_slope_and_can_be_masked_out(x64):
    chaotic = np.random.default_rng(0).normal(size=(4, 2, 4, 4))[3]
    first = np.eye(4)[:1] + np.zeros((4, 1))
    games = np.array([chaotic, chaotic + 9 * np.array([first.T, first])])
    found, _, slopes = jax.device_get(pulled_back(games, np.ones(2)))
    assert np.isfinite(found).all()
    assert np.isnan(slopes[0]).all()
    assert slopes[1, 0, 0, 0] == pytest.approx(1, abs=1e-4)
    masked = pulled_back(games, np.array([0.0, 1]))[2]
    np.testing.assert_array_equal(masked, [0 * chaotic, slopes[1]])
