import jax
import numpy as np
import pytest

import jaxgames as jg


def random_policy(rng, game):
    weights = [rng.random(legal.shape) * legal for legal in game.legal]
    return tuple(own / own.sum(1, keepdims=True) for own in weights)


@pytest.fixture(scope="module")
def kuhn():
    return jg.load("kuhn_poker")


def test_kuhn_has_27_by_64_strategies_and_its_value(kuhn):
    import scipy.optimize

    matrix = np.asarray(jg.reduced_normal_form(kuhn).payoffs[0], float)
    assert matrix.shape == (27, 64)
    found = scipy.optimize.linprog(np.ones(27), A_ub=-(matrix.T + 3), b_ub=-np.ones(64))
    assert 1 / found.fun - 3 == pytest.approx(-1 / 18, abs=1e-6)


def test_kuhns_theorem_both_ways_on_a_random_tree():
    rng, game = np.random.default_rng(0), jg.random_tree(1, players=3, depth=4)
    table = jg.reduced_normal_form(game)
    assert min(table.payoffs.shape) > 1

    policy, mixture = random_policy(rng, game), random_policy(rng, table)

    @jax.jit
    def both_ways(policy, mixture):
        played = jg.policy_from_mixture(game, mixture)
        pairs = (game, played), (table, mixture)
        figures = [(jg.expected_values(*own), jg.deviation_gains(*own)) for own in pairs]
        return jg.policy_from_mixture(game, jg.mixture_from_policy(game, policy)), figures

    back, (of_tree, of_table) = both_ways(policy, mixture)
    for own, rows in zip(back, policy, strict=True):
        np.testing.assert_allclose(own, rows, atol=1e-5)
    np.testing.assert_allclose(of_tree, of_table, atol=1e-5)


def test_a_mixture_of_any_policies_earns_their_mean_payoff(kuhn):
    rng = np.random.default_rng(0)
    first, second = random_policy(rng, kuhn), random_policy(rng, kuhn)
    stacks = np.stack([first[0], second[0]]), first[1][None]
    mixed = jg.policy_from_mixture(kuhn, ([0.3, 0.7], [1.0]), stacks)
    mean = 0.3 * jg.expected_values(kuhn, first)
    mean += 0.7 * jg.expected_values(kuhn, (second[0], first[1]))
    np.testing.assert_allclose(jg.expected_values(kuhn, mixed), mean, atol=1e-6)


def test_a_batch_is_reduced_under_jit(kuhn):
    games = jg.stack([kuhn, kuhn.with_payoffs(2 * kuhn.payoffs)])
    tables = jax.jit(jg.reduced_normal_form)(games).payoffs
    np.testing.assert_allclose(tables[1], 2 * jg.reduced_normal_form(kuhn).payoffs, atol=1e-6)


def test_bad_input_is_refused(kuhn):
    with pytest.raises(jg.GameError, match="past the limit of 1,000,000"):
        jg.reduced_normal_form(jg.load("leduc_poker"))
    with pytest.raises(jg.GameError, match="27 x 64 cells"):
        jg.reduced_normal_form(kuhn, max_cells=100)
    with pytest.raises(jg.GameError, match=r"weights of player 0 must have the shape \[27\]"):
        jg.policy_from_mixture(kuhn, ([1.0], [1.0]))
    with pytest.raises(jg.GameError, match="weights of player 1 must be non-negative, sum to 1"):
        jg.policy_from_mixture(kuhn, (np.eye(27)[0], np.ones(64)))
