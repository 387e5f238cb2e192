"""Magnetic mirror descent, and R-NaD, which is built on it."""

import jax
import numpy as np
import pytest
import scipy.special

import jaxgames as jg
import solvers
from tests.regularized.stepping import stepped


def random_policy(game, seed):
    rng = np.random.default_rng(seed)
    weights = [legal * rng.uniform(0.2, 1, legal.shape) for legal in game.legal]
    return tuple(own / own.sum(1, keepdims=True) for own in weights)


def test_the_sequence_form_equals_openspiels_mmd_dilated(x64):
    pyspiel = pytest.importorskip("pyspiel")
    from open_spiel.python.algorithms import mmd_dilated

    game = jg.load("kuhn_poker")
    theirs = mmd_dilated.MMDDilatedEnt(pyspiel.load_game("kuhn_poker"), alpha=0.1, stepsize=0.5)
    for _ in range(100):
        theirs.update_sequences()
    found, _ = stepped(game, solvers.MMD(0.1, 0.5, form="sequence"), 100)
    expected = jg.policy_from_openspiel(game, theirs.get_policies())
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_the_behavioural_step_with_a_moving_magnet_and_schedules_is_the_papers(x64):
    game = jg.load("kuhn_poker")
    magnet, policy = random_policy(game, 0), jg.uniform_policy(game)
    alpha, eta = solvers.PowerSchedule(2.0), solvers.PowerSchedule(0.7)
    found, _ = stepped(game, solvers.MMD(alpha, eta, magnet=magnet, magnet_rate=0.05), 5)

    def normalized(weights):
        return weights / weights.sum(1, keepdims=True)

    for t in range(5):
        pull, values = eta(t) * alpha(t), jax.device_get(jg.action_values(game, policy))
        policy = tuple(
            normalized((np.asarray(pi) * rho**pull * np.exp(eta(t) * q)) ** (1 / (1 + pull)))
            for pi, rho, q in zip(policy, magnet, values, strict=True)
        )
        magnet = [normalized(rho**0.95 * pi**0.05) for rho, pi in zip(magnet, policy, strict=True)]
    for ours, expected in zip(found, policy, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-12)


def test_the_minimaxent_fixed_point_is_a_logit_response_to_regularized_values(x64):
    pyspiel = pytest.importorskip("pyspiel")
    game, alpha, spiel = jg.load("kuhn_poker"), 0.3, pyspiel.load_game("kuhn_poker")
    found, _ = stepped(game, solvers.MMD(alpha, 0.1, form="minimaxent"), 5000)
    policy, sums = jg.policy_to_openspiel(game, found, openspiel_game=spiel), {}

    def value(state, reach):
        """Player 0's payoff, plus alpha times its future entropy less the opponent's."""
        if state.is_terminal():
            return state.returns()[0]
        if state.is_chance_node():
            return sum(p * value(state.child(a), reach * p) for a, p in state.chance_outcomes())
        name, sign = state.information_state_string(), 1 - 2 * state.current_player()
        pi = policy.policy_for_key(name)
        q = np.array([value(state.child(a), reach * pi[a]) for a in (0, 1)])
        sums[name] = sums.get(name, 0) + reach * np.hstack([sign * q, 1])
        return pi @ (q - sign * alpha * np.log(2 * pi))

    value(spiel.new_initial_state(), 1.0)
    assert len(sums) == 12
    for name, total in sums.items():
        response = scipy.special.softmax(total[:2] / total[2] / alpha)
        np.testing.assert_allclose(policy.policy_for_key(name), response, atol=1e-9)


def test_it_converges_linearly_to_the_published_qre(x64):
    game = jg.zero_sum((np.array([[0, -3, 3], [3, 0, -1], [-3, 1, 0]]) + 3) / 6)
    published = np.array([0.17347803, 0.48630324, 0.34021873])
    policies = [stepped(game, solvers.MMD(0.1, 0.1), n)[0][0] for n in (500, 1000, 5000)]
    errors = abs(np.array(policies) - published).max((1, 2))
    assert errors[1] < errors[0] / 30
    assert errors[2] < 1e-7


@pytest.mark.parametrize("solver", [solvers.MMD(alpha=0.05), solvers.RNaD()], ids=["mmd", "rnad"])
def test_a_badly_scaled_matrix_has_its_value(solver):
    matrix = np.array([[113, 65, 112], [141, 93, -56], [120, 73, -76]])
    ((x,), (y,)), _ = stepped(jg.zero_sum(matrix), solver, 100_000)
    assert x @ matrix @ y == pytest.approx(502 / 7, abs=0.01)


def test_the_anchors_on_biased_rps_are_the_published_ones():
    game, solver = jg.load("biased_rps"), solvers.RNaD(1.0, 0.1, anchor_every=500)
    anchors = [stepped(game, solver, 500 * k)[0][0][0] for k in (1, 2, 3, 100)]
    published = [(0.3867, 0.484, 0.1293), (0.2944, 0.6277, 0.0779), (0.1971, 0.7277, 0.0752)]
    np.testing.assert_allclose(anchors, [*published, (1 / 6, 2 / 3, 1 / 6)], atol=1e-4)


@pytest.mark.parametrize(("name", "goal"), [("kuhn_poker", 1e-4), ("leduc_poker", 1e-2)])
def test_the_last_iterate_of_rnad_solves_poker(name, goal):
    game = jg.load(name)
    assert float(jg.nash_conv(game, stepped(game, solvers.RNaD())[0])) < goal


def test_a_magnet_with_a_zero_is_refused_with_its_place():
    game = jg.load("kuhn_poker")
    magnet = random_policy(game, 0)
    magnet[1][2] = 1, 0
    place = f"zero on {game.actions(1)[2][1]!r} of player 1 at infoset {game.infosets(1)[2]!r}"
    for solver in (solvers.MMD, solvers.RNaD, solvers.FoReL):
        with pytest.raises(jg.GameError, match=place):
            solvers.solve(game, solver(alpha=0.1, magnet=magnet), 1)
