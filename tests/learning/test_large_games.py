"""ESCHER, PPO and sampled PSRO against exact quantities, and what a large game asks of learners."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.extend.core import jaxprs_in_params

import jaxgames as jg
import solvers
from solvers.learning import learner
from solvers.learning import psro as deep_psro
from solvers.learning.dream import ESCHER
from solvers.learning.parts.fitting import merge
from solvers.learning.parts.values import lambda_returns
from solvers.learning.ppo import PPO
from solvers.learning.psro import DeepPSRO, SampledPSRO
from solvers.solving import checked_budget

KEY, KUHN = jax.random.key(0), jg.load("kuhn_poker")
PLAIN = {"width": 32, "depth": 1, "optimizer": optax.adam}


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
    state = solvers.solve(KUHN, dataclasses.replace(escher, learning_rate=0.0), 80, key=KEY).state
    examples, environment = state.knowledge.advantages.examples.items, jg.environment(KUHN)
    assert np.unique(examples.weight).tolist() == list(range(1, 81))  # The iteration, and no more.
    _, mean, visits = jax.jit(merge, static_argnums=1)(examples, environment.num_infosets)
    reach = np.array([0.5 if "bet" in name else 1 for name in KUHN.infosets(0)])
    mean, visits = np.asarray(mean)[:6], np.asarray(visits)[:6]
    found = mean * visits[:, None] / visits[reach == 1].sum()

    uniform = jg.uniform_policy(KUHN)
    values = np.asarray(jg.counterfactual_values(KUHN, uniform)[0] / environment.payoff_scale)
    expected = (values - values.mean(1, keepdims=True)) * reach[:, None]
    np.testing.assert_allclose(found, expected, atol=0.1 * abs(expected).max())
    assert solvers.solve(KUHN, escher, 80, key=KEY).nash_conv < 0.08


@pytest.mark.parametrize(("decay", "expected"), [(1, [8, -8, 8, 8]), (0.5, [4.5, -8, 6, 8])])
def test_a_lambda_return_looks_only_at_the_movers_own_later_steps(decay, expected):
    player, values = np.array([[0, 1, 0, 0, -1]]).T, np.float32([[1, 2, 3, 4, 99]]).T
    returns = jax.jit(lambda_returns)(player, values, np.float32([[8, -8]]), decay)
    np.testing.assert_allclose(returns[:4, 0], expected)


def test_ppo_finds_the_quantal_response_equilibrium():
    alpha = 0.2
    ppo = PPO(**PLAIN, alpha=alpha, learning_rate=0.002, smoothing_rate=0.003, episodes=2048)
    result = solvers.solve(KUHN, ppo, 1500, key=KEY)
    in_chips = alpha * jg.environment(KUHN).payoff_scale
    exact = solvers.solve(KUHN, solvers.MMD(in_chips, 0.1), 2000)
    np.testing.assert_allclose(result.policy, exact.policy, atol=0.02)


def test_ppo_settles_on_goofspiel_where_a_small_entropy_weight_would_cycle():
    game = jg.load("goofspiel")
    at_random = jg.nash_conv(game, jg.uniform_policy(game))
    assert solvers.solve(game, PPO(), key=KEY).nash_conv < at_random / 5


def test_sampled_psro_estimates_its_payoffs_and_returns_the_mixture_of_its_members():
    psro = SampledPSRO(**PLAIN, capacity=8, oracle_iterations=60, batch_size=512, simulations=8192)
    result = solvers.solve(KUHN, psro, 12, key=KEY)
    assert result.nash_conv < 0.06
    environment, knowledge = jg.environment(KUHN), result.state.knowledge

    @jax.jit
    def exact(knowledge):
        tables = jax.vmap(lambda slot: environment.tabulate(knowledge.member(slot).apply))
        first, second = jax.vmap(environment.split)(tables(jnp.arange(8)))
        pairs = jnp.broadcast_arrays(first[:, None], second[None])
        return jg.expected_values(KUHN, tuple(pairs))[..., 0]

    payoffs, (rows, columns) = np.asarray(exact(knowledge)), np.asarray(knowledge.meta_strategy)
    # A standardized payoff is at most 1.3, so this is at least 3.5 standard errors.
    np.testing.assert_allclose(knowledge.payoffs, payoffs / environment.payoff_scale, atol=0.05)
    assert result.values[0] == pytest.approx(rows @ payoffs @ columns, abs=1e-5)


def test_sampled_psro_refuses_other_games():
    for game in (jg.load("kuhn_poker(players=3)"), jg.load("prisoners_dilemma")):
        with pytest.raises(jg.GameError, match="two-player constant-sum"):
            solvers.solve(game, SampledPSRO(), key=KEY)
    with pytest.raises(jg.GameError, match="needs a compiled game"):
        solvers.solve(jg.environment(KUHN), SampledPSRO(), key=KEY)
    tiny = SampledPSRO(depth=0, optimizer=optax.sgd, capacity=2, oracle_iterations=1, episodes=8)
    result = jax.jit(lambda game: solvers.solve(game, tiny, 1, key=KEY))(game)
    assert np.isnan(result.nash_conv)
    assert result.status == solvers.Status.DIVERGED


def float_shapes(jaxpr):
    for equation in jaxpr.eqns:
        kinds = (var.aval for var in equation.outvars if hasattr(var.aval, "dtype"))
        yield from (kind.shape for kind in kinds if jnp.issubdtype(kind.dtype, jnp.floating))
        for inner in jaxprs_in_params(equation.params):
            yield from float_shapes(inner)


@pytest.mark.parametrize("name", ["NFSP", "SampledPSRO", "ESCHER", "NeuRD", "DeepMMD", "PPO"])
def test_an_iteration_on_a_phantom_game_makes_no_table_of_infosets(name):
    game = jg.load("dark_hex(rows=2, columns=4)")
    environment, solver = jg.environment(game), getattr(solvers, name)(depth=0, optimizer=optax.sgd)
    assert solver.budget(game) == solver.presets["phantom"]["iterations"]
    traced = jax.make_jaxpr(lambda key: solver.step(game, solver.init(game, key=key)))(KEY)
    sizes = {size for shape in float_shapes(traced.jaxpr) for size in shape}
    assert environment.max_steps in sizes
    assert not sizes & {environment.num_infosets, *(rows for rows, _ in environment.policy_shapes)}


def test_a_large_game_is_measured_only_at_its_records(monkeypatch):
    assert checked_budget(KUHN, PPO(), 800, None, None).block == PPO.check_every
    monkeypatch.setattr(learner, "MAX_WATCHED_INFOSETS", 11)
    assert checked_budget(KUHN, PPO(), 800, None, None).block == 800


def test_a_large_game_gets_fewer_tables_in_its_population(monkeypatch):
    monkeypatch.setattr(deep_psro, "MAX_ENTRIES", 5 * 26)
    assert (DeepPSRO().slots(KUHN), DeepPSRO().budget(KUHN)) == (5, 4)
    assert DeepPSRO(capacity=9).slots(KUHN) == 9
