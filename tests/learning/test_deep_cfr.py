"""Deep CFR and its relatives. Between them they cover each way to sample and to average."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import jaxgames as jg
import solvers
from solvers import ARMAC, DREAM, ESCHER, SDCFR
from solvers.learning.parts.choices import match_regrets
from solvers.learning.parts.fitting import merge
from solvers.learning.parts.networks import NetworkPolicy
from tests.learning.runs import KEY, KUHN, PLAIN, Unlisted, learned

SMALL = PLAIN | {"learning_rate": 0.005, "traversals": 256, "memory": 50_000}
AVERAGE = {"average_learning_rate": solvers.LinearSchedule(0.02, 0.001, 150)}


def test_sd_cfr_learns_from_scratch_on_an_environment_that_lists_no_infosets():
    learner = SDCFR(
        **SMALL | {"learning_rate": 0.02}, **AVERAGE, warm_start=False, updates=60, batch_size=1024
    )
    environment = jg.environment(KUHN)
    mixture, _ = learned(Unlisted(environment), learner, 150)
    policy = jax.jit(lambda x: environment.split(environment.tabulate(x.apply)))(mixture)
    assert jg.nash_conv(KUHN, policy) < 0.12


def test_sd_cfr_gives_a_table_on_an_environment_that_lists_its_infosets():
    def policy(key):
        return solvers.solve(jg.environment(KUHN), SDCFR(**PLAIN), 1, key=key).policy

    assert [rows.shape for rows in jax.eval_shape(policy, KEY)] == [(6, 2), (6, 2)]


def test_dream_learns_kuhn_and_a_history_gives_the_mixture_of_its_networks():
    policy, knowledge = learned(KUHN, DREAM(**SMALL, average="history"), 150)
    assert jg.nash_conv(KUHN, policy) < 0.04
    environment = jg.environment(KUHN)

    @jax.jit
    def plans(history):
        def plan(slot):
            member = NetworkPolicy(history.snapshot(slot), match_regrets)
            return jg.realization_plan(KUHN, environment.split(environment.tabulate(member.apply)))

        return jg.realization_plan(KUHN, policy), jax.vmap(plan)(jnp.arange(150))

    for ours, members in zip(*plans(knowledge.history), strict=True):
        np.testing.assert_allclose(ours, np.average(members, 0, np.arange(1, 151)), atol=1e-5)


def test_armac_learns_kuhn():
    learner = ARMAC(
        **SMALL, **AVERAGE, opponents=4, critic_batch_size=128, critic_learning_rate=0.005
    )
    assert jg.nash_conv(KUHN, learned(KUHN, learner, 150)[0]) < 0.06


def test_escher_remembers_counterfactual_regrets_times_uniform_reach_and_learns_kuhn():
    escher = ESCHER(
        **PLAIN,
        traversals=4096,
        memory=200_000,
        learning_rate=0.005,
        average_learning_rate=solvers.LinearSchedule(0.02, 0.001, 80),
        critic_updates=30,
        critic_batch_size=256,
        critic_learning_rate=0.003,
    )
    # Play stays uniform while the critic learns its values.
    _, knowledge = learned(KUHN, dataclasses.replace(escher, learning_rate=0.0), 80)
    examples, environment = knowledge.advantages.examples.items, jg.environment(KUHN)
    assert np.unique(examples.weight).tolist() == list(range(1, 81))  # The iteration, and no more.
    _, mean, visits = jax.jit(merge, static_argnums=1)(examples, environment.num_infosets)
    reach = np.array([0.5 if "bet" in name else 1 for name in KUHN.infosets(0)])
    mean, visits = np.asarray(mean)[:6], np.asarray(visits)[:6]
    found = mean * visits[:, None] / visits[reach == 1].sum()

    uniform = jg.uniform_policy(KUHN)
    values = np.asarray(jg.counterfactual_values(KUHN, uniform)[0] / environment.payoff_scale)
    expected = (values - values.mean(1, keepdims=True)) * reach[:, None]
    np.testing.assert_allclose(found, expected, atol=0.1 * abs(expected).max())
    assert jg.nash_conv(KUHN, learned(KUHN, escher, 80)[0]) < 0.08
