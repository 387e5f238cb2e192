"""The derivative of a solve whose steps are not smooth."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers

MATRIX = jnp.array([[2.0, -1], [-1, 1]])
SLOPE = np.outer([0.4, 0.6], [0.4, 0.6])


def test_the_slope_of_leducs_value_is_the_probability_of_each_terminal():
    game = jg.load("leduc_poker")

    def value(payoffs):
        result = solvers.solve(game.with_payoffs(payoffs), solvers.CFRPlus(), 2000)
        return result.values[0], result.policy

    slope, policy = jax.grad(value, has_aux=True)(game.payoffs)
    tables = {-1: np.asarray(game.chance), **dict(enumerate(map(np.asarray, policy)))}
    np.testing.assert_allclose(slope[0], game.tree.terminal_reach(tables), atol=1e-7)
    assert not slope[1].any()


@pytest.mark.parametrize("solver", [solvers.XFP(), solvers.DoubleOracle()])
def test_a_best_response_solver_gives_the_slope_of_the_value(solver):
    slope = jax.grad(lambda a: solvers.solve(jg.zero_sum(a), solver, 5000).values[0])(MATRIX)
    np.testing.assert_allclose(slope, SLOPE, atol=0.02)


def test_a_game_of_general_sum_is_still_differentiated_through_its_iterations():
    def value(payoffs, iterations):
        return solvers.solve(jg.normal_form(payoffs), solvers.CFR(), iterations).values[0]

    games = jnp.array([[MATRIX, -MATRIX], [MATRIX, -MATRIX + jnp.array([[0.3, 0], [0, 0]])]])
    slopes = jax.jit(jax.grad(lambda games: jax.vmap(value, (0, None))(games, 4).sum()))(games)
    x, y = solvers.solve(jg.zero_sum(MATRIX), solvers.CFR(), 4).policy
    np.testing.assert_allclose(slopes[0], [np.outer(x, y), np.zeros((2, 2))], atol=1e-6)
    step = 3e-3 * np.random.default_rng(0).normal(size=(2, 2, 2))
    change = (value(games[1] + step, 4) - value(games[1] - step, 4)) / 2
    np.testing.assert_allclose((slopes[1] * step).sum(), change, rtol=1e-2)
    assert slopes[1, 1].any()


def test_the_slope_in_a_locked_probability():
    def value(rock):
        game = jg.lock(jg.load("rock_paper_scissors"), {0: {"root": [rock, 0.0, 1 - rock]}})
        result = solvers.solve(game, iterations=200)
        return result.values[1], result.policy[0][0]

    # Paper earns rock - scissors.
    slope, of_policy = jax.jacfwd(value)(0.9)
    assert slope == pytest.approx(2, abs=1e-3)
    np.testing.assert_array_equal(of_policy, [1, 0, -1])


def test_the_slope_in_a_setting_goes_through_the_iterations_and_that_in_the_game_does_not():
    kuhn = jg.load("kuhn_poker")

    def gap(gamma, payoffs=kuhn.payoffs):
        result = solvers.solve(kuhn.with_payoffs(payoffs), solvers.DCFR(gamma=gamma), 50)
        return result.nash_conv, result.policy

    (in_gamma, in_payoffs), policy = jax.grad(gap, (0, 1), has_aux=True)(2.0, kuhn.payoffs)
    np.testing.assert_allclose(in_gamma, (gap(2.1)[0] - gap(1.9)[0]) / 0.2, rtol=5e-3)
    assert in_gamma == pytest.approx(0.002175, rel=0.02)
    held = jax.jit(jax.grad(lambda x: jg.nash_conv(kuhn.with_payoffs(x), policy)))(kuhn.payoffs)
    np.testing.assert_allclose(in_payoffs, held, atol=1e-6)


def test_a_chaotic_run_has_no_slope_and_can_be_masked_out(x64):
    chaotic = np.random.default_rng(0).normal(size=(4, 2, 4, 4))[3]
    dominant = chaotic + 9 * np.array(
        [np.eye(4)[:, :1] + np.zeros(4), np.eye(4)[:1] + np.zeros((4, 1))]
    )

    def values(games):
        return solvers.solve(jax.vmap(jg.normal_form)(games), solvers.DCFR(), 200).values[:, 0]

    found, pull_back = jax.vjp(values, jnp.array([chaotic, dominant]))
    assert np.isfinite(found).all()
    (slopes,) = pull_back(jnp.ones(2))
    assert np.isnan(slopes[0]).all()
    assert slopes[1, 0, 0, 0] == pytest.approx(1, abs=1e-4)
    np.testing.assert_array_equal(pull_back(jnp.array([0.0, 1]))[0], [0 * chaotic, slopes[1]])
