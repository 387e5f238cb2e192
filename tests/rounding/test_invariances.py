"""Changes to a game that must change no policy and no gap, in any tabular solver or metric."""

import functools

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.policies.metrics import infoset_losses
from solvers.registry import family

FAMILIES = map(family, ("regret", "fictitious", "regularized", "population"))
SOLVERS = {name: solver() for members in FAMILIES for name, solver in members.items()}
# These differ from others only in their constants, and each costs a compilation.
ALIKE = {
    "regret_matching",
    "linear_cfr",
    "cfr_plus",
    "dcfr_plus",
    "pcfr_plus",
    "psro",
    "replicator",
}
# Scales and shifts. Payoffs are multiples of 1/8, so float32 holds every changed game exactly.
CHANGES = [(1, 1e6), (1, -5e5), (2.0**-120, 0), (2.0**120, 0), (2.0**-110, 2.0**-92)]
ROWS, COLUMNS = [2, 0, 3, 1], [1, 3, 0, 2]


@functools.cache
def matrix():
    """Its last row and column are dominated."""
    payoffs = np.random.default_rng(3).permutation(np.arange(-60, 60))[:16].reshape(4, 4) / 8
    payoffs[3] = payoffs[:3].min(0) - 1
    payoffs[:, 3] = payoffs[:, :3].max(1) + 1
    return payoffs


def tree_and_policy():
    tree, random = jg.random_tree(4, depth=3), np.random.default_rng(0)
    weights = [legal * random.uniform(size=legal.shape) for legal in tree.legal]
    payoffs = random.integers(-60, 60, tree.payoffs.shape) / 8
    return tree.with_payoffs(payoffs), tuple(w / w.sum(1, keepdims=True) for w in weights)


@pytest.mark.parametrize("name", [name for name in SOLVERS if name not in ALIKE])
def test_a_solver_sees_no_shift_scale_order_or_dominated_action(name):
    def solve(payoffs, iterations=12):
        result = solvers.solve(jg.zero_sum(payoffs), SOLVERS[name], iterations)
        return np.concatenate(result.policy), float(result.nash_conv), float(result.values[0])

    policy, gap, value = solve(matrix())
    for scale, shift in CHANGES:
        found = solve(scale * matrix() + shift)
        np.testing.assert_allclose(found[0], policy, atol=1e-4)
        # Each player's gain is rounded up to the least number that float32 holds.
        assert found[1] / scale == pytest.approx(gap, abs=1e-3 + 2 * 2.0**-126 / scale)
        assert found[2] == pytest.approx(scale * value + shift, rel=2e-7, abs=1e-3 * scale)

    shuffled = solve(matrix()[np.ix_(ROWS, COLUMNS)])[0]
    np.testing.assert_allclose(shuffled, [policy[0, ROWS], policy[1, COLUMNS]], atol=1e-4)

    # Who updates first matters to the iterates, and so does a dominated action, but not at the end.
    exact = float(solvers.linear_program(jg.zero_sum(matrix()[:3, :3])).values[0])
    for payoffs, sign in ((matrix(), 1), (-matrix().T, -1)):
        _, gap, value = solve(payoffs, 3000)
        assert abs(sign * value - exact) <= gap + 1e-5
        assert gap < 0.02 * np.ptp(payoffs)


@jax.jit
def metrics(game, policy):
    response = jg.best_response(game, policy, 0)
    return {
        "gains": jg.deviation_gains(game, policy),
        "values": jg.expected_values(game, policy),
        "action values": jg.action_values(game, policy)[0],
        "best value": response.value,
        "best policy": response.policy,
        "losses": infoset_losses(game, policy)[0].loss,
    }


@pytest.mark.parametrize(("scale", "shift"), CHANGES)
def test_a_metric_sees_no_shift_or_scale_of_one_player(scale, shift):
    game, policy = tree_and_policy()
    scales, shifts = np.array([scale, 1]), np.array([shift, 0])
    changed = game.with_payoffs(np.asarray(game.payoffs) * scales[:, None] + shifts[:, None])

    before, after = (jax.device_get(metrics(own, policy)) for own in (game, changed))

    def check(name, factor=scale, plus=0.0):
        expected = np.asarray(before[name], float) * factor + plus
        # What is reported must itself fit in float32.
        allowed = 1e-5 * factor + 2e-7 * abs(plus) + np.finfo(np.float32).tiny
        assert (abs(np.asarray(after[name], float) - expected) <= allowed).all(), name

    check("gains", scales)
    check("values", scales, shifts)
    check("action values", scale, shift * game.legal[0])
    check("best value", scale, shift)
    check("losses")
    np.testing.assert_array_equal(before["best policy"], after["best policy"])


def test_a_metric_sees_no_order_and_no_unplayed_dominated_action():
    random = np.random.default_rng(0)
    payoffs, policy = random.normal(size=(3, 4, 4, 4)), random.dirichlet(np.ones(4), (3, 1))
    payoffs[0, 3], policy[0, 0] = payoffs[0, 0] - 1, [0.2, 0.3, 0.5, 0]

    def measured(payoffs, policy):
        game = jg.normal_form(payoffs)
        return np.array([f(game, tuple(policy)) for f in (jg.expected_values, jg.deviation_gains)])

    expected, order = measured(payoffs, policy), [2, 0, 1]
    turned = payoffs[order].transpose(0, *np.add(order, 1))[:, ROWS][:, :, ROWS][..., ROWS]
    found = measured(turned, policy[order][..., ROWS])
    np.testing.assert_allclose(found, expected[:, order], atol=1e-6)
    payoffs[:, 3] = np.array([-1e30, 1e30, 1e20])[:, None, None]
    np.testing.assert_allclose(measured(payoffs, policy), expected, atol=1e-6)


def test_an_offset_stays_in_the_slope_of_a_value_and_in_counterfactual_values():
    game = jg.zero_sum(matrix() + 1000)
    policy = jg.uniform_policy(game)
    slope = jax.grad(lambda policy: jg.expected_values(game, policy)[0])(policy)
    for found in (slope, jg.counterfactual_values(game, policy)):
        np.testing.assert_allclose(found[0][0], matrix().mean(1) + 1000, rtol=1e-6)


def test_the_quantal_response_equilibrium_sees_no_shift_or_scale():
    expected = solvers.qre(jg.zero_sum(matrix()), 0.5).policy
    for scale, shift in CHANGES:
        found = solvers.qre(jg.zero_sum(scale * matrix() + shift), 0.5 * scale)
        assert found.converged
        np.testing.assert_allclose(found.policy, expected, atol=1e-5)


def test_exact_methods_see_no_shift_or_scale():
    expected = solvers.linear_program(jg.zero_sum(matrix())).policy
    removed = solvers.remove_dominated(jg.zero_sum(matrix())).game
    for scale, shift in CHANGES:
        game = jg.zero_sum(scale * matrix() + shift)
        np.testing.assert_allclose(solvers.linear_program(game).policy, expected, atol=1e-6)
        assert solvers.remove_dominated(game).game.fingerprint == removed.fingerprint


def test_many_games_keep_their_own_offsets_units_and_outliers():
    core = matrix()[:3, :3]
    tables = [core, matrix() + 1e6, matrix() * 2.0**-120, np.vstack([core, [-1e30] * 3])]
    exact = float(solvers.linear_program(jg.zero_sum(core)).values[0])
    results = solvers.solve_many(map(jg.zero_sum, tables), iterations=1000)
    for result, (scale, shift) in zip(
        results, [(1, 0), (1, 1e6), (2.0**-120, 0), (1, 0)], strict=True
    ):
        x, y = (np.asarray(rows, float)[0, :3] for rows in result.policy)
        assert (core @ y).max() - (x @ core).min() < 1e-3
        assert float(result.values[0]) == pytest.approx(
            scale * exact + shift, rel=1e-7, abs=0.02 * scale
        )


def test_regrets_and_the_empirical_game_are_reported_in_the_games_own_terms():
    def reported(payoffs):
        game = jg.zero_sum(payoffs)
        regret, oracle = (
            solvers.solve(game, SOLVERS[n], 12).state for n in ("cfr", "double_oracle")
        )
        return SOLVERS["cfr"].regrets(game, regret), oracle.population.payoffs[0, 0, 0]

    regrets, _ = reported(matrix())
    found, first = reported((matrix() + 1000) * 2.0**100)
    np.testing.assert_allclose(np.asarray(found, float) / 2.0**100, regrets, atol=1e-3)
    assert float(first) / 2.0**100 == pytest.approx(matrix().mean() + 1000)
