"""The sampled estimates against exact values, within their own standard errors."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
from solvers.learning.actor_critic import estimate_values
from solvers.learning.choices import softmax
from solvers.learning.regression import Example, cross_entropy, merge, squared_errors
from solvers.learning.traversal import sample_externally, sample_outcomes

pytestmark = pytest.mark.usefixtures("unoptimized")

REPEATS, TRAVERSALS = 300, 200
SAMPLERS = {
    "outcome": functools.partial(sample_outcomes, episodes=TRAVERSALS, exploration=0.5),
    "external": functools.partial(sample_externally, traversals=TRAVERSALS, breadth=4),
    "external, short of slots": functools.partial(
        sample_externally, traversals=2 * TRAVERSALS, breadth=1
    ),
}


@functools.cache
def setting():
    """Three-player Kuhn with random payoffs, a random policy and a useless baseline."""
    game = jg.load("kuhn_poker(players=3)")
    random = np.random.default_rng(0)
    game = game.with_payoffs(random.normal(1, 1, game.payoffs.shape).astype(np.float32))
    environment = jg.environment(game)
    legal = environment.legal_table
    logits, baseline = random.normal(size=(2, *legal.shape)).astype(np.float32)
    return game, environment, softmax(logits / 2, legal), jnp.asarray(baseline)


@functools.cache
def exact():
    game, environment, policy, _ = setting()

    @jax.jit
    def compute(policy):
        values = environment.join(jg.counterfactual_values(game, policy))
        reach = jnp.concatenate(jg.reach_probabilities(game, policy))
        return values / environment.payoff_scale, reach[:, 1:]

    return jax.device_get(compute(environment.split(policy)))


def estimate(sampler, rows_of):
    """Per repeat, the weighted sum of ``rows_of(tree)`` at each infoset of each traverser."""
    game, environment, policy, _ = setting()

    def once(index):
        key, traverser = jax.random.fold_in(jax.random.key(0), index), index % game.num_players
        tree = SAMPLERS[sampler](environment, lambda infoset: policy[infoset], traverser, key)
        weight = jnp.where(tree.own, tree.weight, 0)[..., None] / (tree.player[0] >= 0).sum()
        return [jnp.zeros_like(policy).at[tree.observation].add(weight * r) for r in rows_of(tree)]

    sums = jax.lax.map(once, jnp.arange(REPEATS * game.num_players))
    return [np.reshape(x, (REPEATS, game.num_players, *policy.shape)).sum(1) for x in sums]


def assert_unbiased(samples, expected):
    scores = (samples.mean(0) - expected) / (samples.std(0, ddof=1) / np.sqrt(len(samples)))
    assert np.abs(scores).max() < 4.5
    assert 0.5 < np.mean(scores**2) < 1.7
    # The check has teeth only if the noise is small beside the values.
    assert np.abs(samples.mean(0) - expected).mean() < 0.05 * np.abs(expected).mean()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_counterfactual_values_are_unbiased_whatever_the_baseline(sampler):
    _, environment, _, baseline = setting()

    def rows_of(tree):
        mean_payoff = jnp.full_like(tree.policy, 1 / environment.payoff_scale)
        return [tree.values(b)[0] for b in (None, baseline[tree.observation], mean_payoff)]

    plain, misled, helped = estimate(sampler, rows_of)
    for samples in (plain, misled, helped):
        assert_unbiased(samples, exact()[0])
    if sampler == "outcome":
        assert helped.var(0).sum() < 0.9 * plain.var(0).sum()


@pytest.mark.parametrize("sampler", ["outcome", "external"])
def test_focus_scales_each_infosets_values_by_a_power_of_its_uniform_reach(sampler):
    game = setting()[0]

    def rows_of(tree):
        key = jax.random.fold_in(jax.random.key(1), tree.observation.sum())
        return [tree.values()[0] * (tree.focused(0.7, key) / tree.weight)[..., None]]

    own_reach = np.concatenate(jg.reach_probabilities(game, jg.uniform_policy(game)))[:, :1]
    assert_unbiased(estimate(sampler, rows_of)[0], exact()[0] * own_reach**0.7)


def test_an_actor_critics_values_are_unbiased_whatever_the_critic():
    game, _, _, critic = setting()

    def rows_of(tree):
        free = jnp.zeros_like(tree.weight)
        return [estimate_values(tree, critic[tree.observation], free, game.num_players, 1.0)]

    assert_unbiased(*estimate("outcome", rows_of), exact()[0])


@pytest.mark.parametrize("errors", [squared_errors, cross_entropy])
def test_merging_examples_keeps_the_gradient(errors):
    random = np.random.default_rng(0)
    legal = jnp.array([[1, 1, 0], [1, 1, 1], [0, 1, 1], [1, 1, 1]], bool)
    never_the_last = random.integers(3, size=50)
    examples = Example(never_the_last, random.random((50, 3)), random.random(50))

    @jax.jit
    @jax.grad
    def gradient(outputs, batch):
        rows = errors(outputs[batch.observation], legal[batch.observation], batch.target)
        return jnp.sum(batch.weight[:, None] * rows)

    outputs = random.normal(size=(4, 3))
    merged = jax.jit(merge, static_argnums=1)(examples, 4)
    np.testing.assert_allclose(gradient(outputs, merged), gradient(outputs, examples), atol=1e-4)
