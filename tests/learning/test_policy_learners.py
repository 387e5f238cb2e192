"""MCCFR, the Deep CFR family, NeuRD and deep MMD. Uniform play has a NashConv of 0.92 on Kuhn."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgames as jg
import solvers
from solvers.learning.actor_critic import DeepMMD, NeuRD
from solvers.learning.armac import ARMAC
from solvers.learning.deep_cfr import SDCFR, DeepCFR
from solvers.learning.dream import DREAM
from solvers.learning.mccfr import MCCFR
from solvers.learning.parts.averages import Ensemble, History
from solvers.learning.parts.choices import match_regrets
from solvers.learning.parts.networks import Network, NetworkPolicy

KEY = jax.random.key(0)
# One layer under Adam compiles much sooner than the presets do.
PLAIN = {"depth": 1, "optimizer": optax.adam, "learning_rate": 0.005}
SMALL = PLAIN | {"traversals": 256, "memory": 50_000}
AVERAGE = {"average_learning_rate": solvers.LinearSchedule(0.02, 0.001, 150)}


@pytest.fixture(scope="module")
def kuhn():
    return jg.load("kuhn_poker")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Unlisted(jg.Environment):
    """Kuhn poker through the protocol alone, so that no learner can list or merge its infosets."""

    inner: jg.Environment
    name, num_players, num_actions, max_steps = "kuhn_poker", 2, 2, 3

    def init(self, key):
        return self.inner.init(key)

    def step(self, state, action):
        return self.inner.step(state, action)

    def current_player(self, state):
        return self.inner.current_player(state)

    def rewards(self, state):
        return self.inner.rewards(state)

    def observe(self, state):
        return {"features": self.inner.features(self.inner.observe(state))}

    def legal(self, observation):
        return jnp.ones(2, bool)

    def features(self, observation):
        return observation["features"]


@functools.partial(jax.jit, static_argnames="rule")
def plan_of(game, network, rule):
    environment = jg.environment(game)
    policy = environment.split(environment.tabulate(NetworkPolicy(network, rule).apply))
    return jg.realization_plan(game, policy)


@pytest.mark.parametrize("sampling", ["external", "outcome"])
def test_mccfr_learns_kuhn(kuhn, sampling):
    result = solvers.solve(kuhn, MCCFR(sampling=sampling), 2000, key=KEY)
    assert result.nash_conv < 0.02
    assert result.values[0] == pytest.approx(-1 / 18, abs=0.003)
    # Player 0 always wins the ante when player 1 folds: action 0 at an infoset after a bet.
    after_bet = [row for row, name in enumerate(kuhn.infosets(1)) if name == "J bet"]
    folds = result.state.knowledge.baselines[0, len(kuhn.infosets(0)) + after_bet[0], 0]
    assert folds * jg.environment(kuhn).payoff_scale == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "learner",
    [
        DeepCFR(**SMALL, **AVERAGE),
        DREAM(**SMALL, **AVERAGE),
        ARMAC(**SMALL, **AVERAGE, opponents=4, critic_batch_size=128, critic_learning_rate=0.005),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_an_average_network_learns_kuhn(kuhn, learner):
    result = solvers.solve(kuhn, learner, 150, key=KEY)
    assert result.nash_conv < 0.06


def test_sd_cfr_learns_kuhn_and_returns_the_mixture_of_its_networks(kuhn):
    result = solvers.solve(kuhn, SDCFR(**SMALL), 150, key=KEY)
    assert result.nash_conv < 0.04

    history = result.state.knowledge.history
    networks = jax.vmap(history.snapshot)(jnp.arange(150))
    plans = jax.vmap(lambda network: plan_of(kuhn, network, match_regrets))(networks)
    for ours, members in zip(jax.jit(jg.realization_plan)(kuhn, result.policy), plans, strict=True):
        np.testing.assert_allclose(ours, np.average(members, 0, np.arange(1, 151)), atol=1e-5)


def test_a_full_history_is_drawn_from_in_proportion_to_the_iteration():
    @jax.jit
    @jax.vmap
    def drawn(key):
        keys, history = jax.random.split(key, 41), History.empty(jnp.float32(0), 20)
        history = jax.lax.fori_loop(
            1, 41, lambda t, past: past.add(jnp.float32(t), jnp.int32(t), keys[t]), history
        )
        return history.snapshot(history.draw(keys[0], 4))

    iterations = np.arange(1, 41)
    expected = np.average(iterations, weights=iterations)
    assert np.mean(drawn(jax.random.split(KEY, 1000))) == pytest.approx(expected, abs=0.5)


def test_an_ensemble_plays_the_mean_policy_of_its_latest_networks():
    def always(*probabilities):
        weights = {"kernel": jnp.zeros((1, 3)), "bias": jnp.log(jnp.array(probabilities))}
        return Network({"params": weights}, nn.Dense(3))

    def played(ensemble):
        return ensemble.apply(jnp.ones((1, 1)), jnp.array([[True, True, False]]))[0]

    ensemble = Ensemble.of(always(0.1, 0.9, 1), capacity=3).with_member(1, always(0.5, 0.5, 1))
    np.testing.assert_allclose(played(ensemble), [0.3, 0.7, 0], atol=1e-6)
    ensemble = ensemble.with_member(2, always(0.6, 0.4, 1)).with_member(3, always(0.7, 0.3, 1))
    np.testing.assert_allclose(played(ensemble), [0.6, 0.4, 0], atol=1e-6)


def test_neurd_finds_the_transformed_equilibrium_and_its_anchors_approach_nash(kuhn):
    alpha = 0.3
    learner = NeuRD(alpha=alpha, learning_rate=0.005, smoothing_rate=0.03)
    first = solvers.solve(kuhn, learner, learner.preset(kuhn).anchor_every, key=KEY)
    in_chips = alpha * jg.environment(kuhn).payoff_scale
    exact = solvers.solve(kuhn, solvers.RNaD(in_chips, 0.3, anchor_every=10**6), 500)
    np.testing.assert_allclose(first.policy, exact.policy, atol=0.015)

    learner = dataclasses.replace(learner, alpha=0.1)
    assert solvers.solve(kuhn, learner, 1200, key=KEY).nash_conv < 0.04


def test_deep_mmd_finds_the_quantal_response_equilibrium(kuhn):
    alpha = 0.1
    learner = DeepMMD(alpha=alpha, learning_rate=0.005, smoothing_rate=0.01)
    result = solvers.solve(kuhn, learner, 700, key=KEY)
    in_chips = alpha * jg.environment(kuhn).payoff_scale
    exact = solvers.solve(kuhn, solvers.MMD(in_chips, 0.1), 2000)
    np.testing.assert_allclose(result.policy, exact.policy, atol=0.02)


def test_sd_cfr_learns_from_scratch_on_an_environment_that_lists_no_infosets(kuhn):
    learner = SDCFR(
        **SMALL | {"learning_rate": 0.02}, **AVERAGE, warm_start=False, updates=60, batch_size=1024
    )
    environment = jg.environment(kuhn)
    result = solvers.solve(Unlisted(environment), learner, 150, key=KEY)
    assert result.nash_conv is None
    policy = environment.split(environment.tabulate(result.policy.apply))
    assert jg.nash_conv(kuhn, policy) < 0.12


@pytest.mark.parametrize(
    "learner", [DREAM(average="history"), ARMAC(), NeuRD()], ids=lambda x: type(x).__name__
)
def test_the_others_need_only_the_protocol_too(kuhn, learner):
    def act(key):
        policy = solvers.solve(Unlisted(jg.environment(kuhn)), learner, 1, key=key).policy
        policy = policy.draw(key) if isinstance(learner, DREAM) else policy
        return policy.apply(jax.vmap(jg.environment(kuhn).features)(jnp.arange(5)), legal)

    legal = jnp.ones((5, 2), bool)
    assert jax.eval_shape(act, KEY).shape == (5, 2)


def test_sd_cfr_gives_a_table_on_an_environment_that_lists_its_infosets(kuhn):
    def policy(key):
        return solvers.solve(jg.environment(kuhn), SDCFR(), 1, key=key).policy

    assert [rows.shape for rows in jax.eval_shape(policy, KEY)] == [(6, 2), (6, 2)]


def test_impossible_settings_are_refused(kuhn):
    with pytest.raises(ValueError, match=r"sampling of MCCFR.*outcom"):
        MCCFR(sampling="outcom")
    with pytest.raises(ValueError, match="average of DeepCFR"):
        DeepCFR(average="table")
    with pytest.raises(jg.GameError, match="MCCFR keeps a table"):
        MCCFR().init(Unlisted(jg.environment(kuhn)), key=KEY)
