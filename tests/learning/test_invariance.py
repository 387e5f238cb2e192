"""What must not change what is learned: the payoffs' unit and zero, a run's age, a batch."""

import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.extend.core import jaxprs_in_params

import jaxgames as jg
import solvers
from jaxgames.tracing import tuned_for
from solvers.learning.actor_critic import DeepMMD
from solvers.learning.deep_cfr import DeepCFR
from solvers.learning.fsp import FSP
from solvers.learning.mccfr import MCCFR
from solvers.learning.nfsp import NFSP
from solvers.learning.parts.episodes import in_turn, standardized
from solvers.learning.parts.memories import added
from tests.resident.stand_in import DescribedCard

KEY, KUHN = jax.random.key(0), jg.load("kuhn_poker")
CHANGES = [(1, [1e6, 0]), (1, [-1e6, 3e6]), (1e-36, [0, 0]), (1e30, [0, 1e31])]
# Between them they read payoffs in both ways that learners do: as traversals, and as transitions.
MCCFR_, FSP_ = MCCFR(traversals=32), FSP(episodes=64, memory=256, batch_size=256)


def changed(game, scale, shift):
    return game.with_payoffs((np.asarray(game.payoffs, float).T * scale + shift).T)


@jax.jit
def learned(game, learner, iteration, count):
    state = learner.init(game, key=KEY)._replace(iteration=iteration)
    state = jax.lax.fori_loop(0, count, lambda _, state: learner.step(game, state), state)
    return learner.policy(game, state), state


@pytest.mark.parametrize("learner", [MCCFR_, FSP_], ids=["mccfr", "fsp"])
def test_scaling_or_shifting_payoffs_changes_no_policy(learner):
    expected, _ = learned(KUHN, learner, 0, 10)
    assert np.ptp(expected[0]) > 0.5
    for change in CHANGES:
        found, _ = learned(changed(KUHN, *change), learner, 0, 10)
        np.testing.assert_allclose(found, expected, atol=1e-4)


@jax.jit
def seen(environment, payoffs):
    return standardized(environment, jnp.moveaxis(payoffs, 0, -1))


@pytest.mark.parametrize(
    "played",
    [jg.environment, jg.iterated, lambda game: jg.environment(jg.lock(game, {0: "uniform"}))],
    ids=["matrix", "iterated", "locked"],
)
def test_learners_see_the_same_numbers_in_a_general_sum_game_too(played):
    game = jg.normal_form(np.random.default_rng(0).integers(10, size=(2, 3, 4)))
    expected = seen(played(game), game.payoffs)
    for other in (changed(game, *change) for change in CHANGES):
        np.testing.assert_allclose(seen(played(other), other.payoffs), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["kuhn_poker", "kuhn_poker(players=3)", "biased_rps"])
def test_built_in_zero_sum_games_are_only_scaled(name):
    game = jg.load(name)
    payoffs = np.moveaxis(np.asarray(game.payoffs), 0, -1)
    expected = payoffs / np.sqrt(np.mean(payoffs**2))
    np.testing.assert_allclose(seen(jg.environment(game), game.payoffs), expected, rtol=1e-6)


def test_a_shift_does_not_drown_the_gradient_of_an_iterated_game():
    dilemma, policy = jg.load("prisoners_dilemma"), (np.tile([0.3, 0.7], (5, 1)),) * 2
    slope = jax.jit(jax.grad(lambda policy, game: game.expected_values(policy)[0]))
    games = [jg.iterated(game) for game in (dilemma, changed(dilemma, 1, [1e6, 0]))]
    np.testing.assert_allclose(slope(policy, games[1]), slope(policy, games[0]), atol=1e-6)


@pytest.mark.parametrize("done", [2**24, 2**24 + 1, 2**30, 2**30 + 1])
def test_players_still_take_turns_where_float32_cannot_count(done):
    baselines = np.asarray(learned(KUHN, MCCFR_, done, 1)[1].knowledge.baselines)
    assert baselines.any((1, 2)).tolist() == [done % 2 == 0, done % 2 == 1]
    assert in_turn(jg.environment(KUHN), 1, jnp.int32(done))[0, done % 2]


def test_a_late_sum_still_takes_terms_below_its_last_digit():
    terms, steps = np.float32([0, 0.1, 1, -1, 3]), 20_000
    start = np.full(5, 3 * 2**25, np.float32)
    end = jax.lax.fori_loop(2**25, 2**25 + steps, lambda t, sums: added(sums, terms, t), start)
    np.testing.assert_allclose(np.asarray(end) - start, steps * terms, atol=32)


def loops(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name == "while":
            yield equation.params["cond_jaxpr"].out_avals[0].shape
        for inner in jaxprs_in_params(equation.params):
            yield from loops(inner)


@pytest.mark.parametrize(
    "learner",
    [
        NFSP(depth=0, optimizer=optax.sgd),
        DeepCFR(depth=0, optimizer=optax.sgd, memory=64),
        DeepMMD(depth=0),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_seeds_run_in_step_and_no_iteration_waits_for_the_host(learner):
    def run(keys):
        return solvers.solve(KUHN, learner, 100, key=keys).nash_conv

    with tuned_for(DescribedCard()):
        program = jax.make_jaxpr(run)(jax.random.split(KEY, 32))
    # The loops over blocks and over their iterations, each with one condition for all seeds.
    assert list(loops(program.jaxpr)) == [(), ()]


def test_the_program_for_an_accelerator_learns_the_same():
    small = {"traversals": 16, "memory": 256, "updates": 2, "average_updates": 3}
    learner = DeepCFR(depth=0, optimizer=optax.sgd, **small)
    expected = learned(KUHN, learner, 0, 4)
    with tuned_for(mock.Mock(platform="gpu")):
        found = learned(KUHN, learner, 0, 4)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), found, expected)
