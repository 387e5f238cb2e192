"""PPO, deep MMD and NeuRD, against the tabular methods whose fixed points they share."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers import PPO, DeepMMD, NeuRD
from solvers.learning.parts.values import lambda_returns
from tests.learning.runs import KUHN, PLAIN, learned


def quantal_response_equilibrium(alpha):
    in_chips = alpha * float(jg.environment(KUHN).payoff_scale)
    return solvers.solve(KUHN, solvers.MMD(in_chips, 0.1), 2000).policy


def test_ppo_finds_the_quantal_response_equilibrium():
    ppo = PPO(**PLAIN, alpha=0.2, learning_rate=0.002, smoothing_rate=0.003, episodes=2048)
    policy, _ = learned(KUHN, ppo, 1500)
    np.testing.assert_allclose(policy, quantal_response_equilibrium(0.2), atol=0.02)


def test_ppo_settles_on_goofspiel_where_a_small_entropy_weight_would_cycle():
    game = jg.load("goofspiel")
    policy, _ = learned(game, PPO(), PPO().budget(game))
    assert jg.nash_conv(game, policy) < jg.nash_conv(game, jg.uniform_policy(game)) / 5


def test_deep_mmd_finds_the_quantal_response_equilibrium():
    learner = DeepMMD(**PLAIN, alpha=0.1, learning_rate=0.005, smoothing_rate=0.01)
    policy, _ = learned(KUHN, learner, 700)
    np.testing.assert_allclose(policy, quantal_response_equilibrium(0.1), atol=0.02)


def test_neurd_finds_the_transformed_equilibrium_and_its_anchors_approach_nash():
    learner = NeuRD(**PLAIN, alpha=0.3, learning_rate=0.005, smoothing_rate=0.03)
    first, _ = learned(KUHN, learner, learner.preset(KUHN).anchor_every)
    in_chips = learner.alpha * jg.environment(KUHN).payoff_scale
    exact = solvers.solve(KUHN, solvers.RNaD(in_chips, 0.3, anchor_every=10**6), 500)
    np.testing.assert_allclose(first, exact.policy, atol=0.015)

    last, _ = learned(KUHN, dataclasses.replace(learner, alpha=0.1), 1200)
    assert jg.nash_conv(KUHN, last) < 0.04


@pytest.mark.parametrize(("decay", "expected"), [(1, [8, -8, 8, 8]), (0.5, [4.5, -8, 6, 8])])
def test_a_lambda_return_looks_only_at_the_movers_own_later_steps(decay, expected):
    player, values = np.array([[0, 1, 0, 0, -1]]).T, np.float32([[1, 2, 3, 4, 99]]).T
    returns = jax.jit(lambda_returns)(player, values, np.float32([[8, -8]]), decay)
    np.testing.assert_allclose(returns[:4, 0], expected)
