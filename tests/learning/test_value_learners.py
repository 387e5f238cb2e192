"""Q-learning, FSP, NFSP and what is built on DQN. Uniform play has a NashConv of 0.92 on Kuhn."""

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
from solvers.learning.dqn import DQN
from solvers.learning.fsp import FSP, QLearning
from solvers.learning.lower_bound import learned_best_response
from solvers.learning.nfsp import NFSP
from solvers.learning.psro import DeepPSRO

KEY = jax.random.key(0)
SMALL = {"width": 32, "depth": 1, "episodes": 512, "memory": 4096, "batch_size": 1024}


@pytest.fixture(scope="module")
def kuhn():
    return jg.load("kuhn_poker")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Guess(jg.Environment):
    """Player 0 hides one of three numbers, and pays 1 if player 1 names it. It has no table."""

    num_players, num_actions, max_steps = 2, 3, 2

    def init(self, key):
        return jnp.array([-1, -1])

    def step(self, state, action):
        return jnp.where(jnp.arange(2) == self.current_player(state), action, state)

    def current_player(self, state):
        return jnp.where(state[1] < 0, (state >= 0).sum(), -1)

    def rewards(self, state):
        return jnp.array([-1.0, 1.0]) * ((state[0] == state[1]) & (state[1] >= 0))

    def observe(self, state):
        return {"guessing": state[0] >= 0}

    def legal(self, observation):
        return jnp.ones(3, bool)

    def features(self, observation):
        return jnp.float32(jnp.arange(2) == observation["guessing"])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Habit:
    probabilities: jax.Array

    def apply(self, features, legal):
        return jnp.broadcast_to(self.probabilities, legal.shape)


def test_q_learning_stays_exploitable_in_self_play_but_beats_a_locked_player(kuhn):
    learner = QLearning(learning_rate=0.001, exploration=0.3)
    # No pure policy of Kuhn poker has a NashConv below 1/3.
    assert solvers.solve(kuhn, learner, 1000, key=KEY).nash_conv > 0.33
    against_uniform = solvers.solve(jg.lock(kuhn, {1: "uniform"}), learner, 1000, key=KEY)
    assert against_uniform.values[0] == pytest.approx(0.5, abs=1e-6)


def test_fsp_learns_and_a_seed_reproduces_its_run(kuhn):
    first, again, other = (
        solvers.solve(kuhn, FSP(), 1000, key=jax.random.key(seed)) for seed in (0, 0, 1)
    )
    assert max(first.nash_conv, other.nash_conv) < 0.05
    np.testing.assert_array_equal(first.policy[0], again.policy[0])
    assert not np.array_equal(first.policy[0], other.policy[0])


def small_nfsp(learning_rate):
    return NFSP(
        **SMALL,
        average_batch_size=1024,
        reservoir=50_000,
        optimizer=optax.adam,
        learning_rate=learning_rate,
        average_learning_rate=solvers.LinearSchedule(0.01, 0.001, 1500),
    )


def test_nfsp_learns_and_a_diverged_run_leaves_its_last_good_checkpoint(kuhn, tmp_path):
    learner = small_nfsp(lambda done: jnp.where(done < 2000, 0.002, 1e30))
    run = functools.partial(
        solvers.run, kuhn, learner, key=KEY, checkpoint=tmp_path, progress=False
    )
    assert run(1500).nash_conv < 0.08

    # The step of iteration 2,001 is huge, so the loss of the next is not finite.
    diverged = run(3000)
    assert (diverged.status, diverged.iterations) == (solvers.Status.DIVERGED, 2002)
    with pytest.raises(jg.GameError, match=r"checkpoint is at iteration (1,[5-9]\d\d|2,000)"):
        run(1499)
    assert run(2000).status == solvers.Status.DONE


def test_nfsp_plays_an_environment_with_a_network_and_optimizer_of_the_users():
    learner = dataclasses.replace(
        small_nfsp(0.1), network=nn.Dense, optimizer=optax.sgd, average_learning_rate=0.5
    )
    result = solvers.solve(Guess(), learner, 1000, key=KEY)
    assert result.nash_conv is None
    probabilities = jax.jit(result.policy.apply)(np.eye(2), np.ones((2, 3), bool))
    np.testing.assert_allclose(probabilities, 1 / 3, atol=0.03)


def test_psro_with_a_dqn_oracle_learns(kuhn):
    oracle = DQN(**SMALL, optimizer=optax.adam, learning_rate=solvers.PowerSchedule(0.03))
    assert solvers.solve(kuhn, DeepPSRO(oracle=oracle, capacity=16), key=KEY).nash_conv < 0.05


def test_a_learned_response_on_a_compiled_game_gains_what_the_best_one_does(kuhn):
    learner = DQN(**SMALL, optimizer=optax.adam, learning_rate=0.003)
    found = learned_best_response(kuhn, jg.uniform_policy(kuhn), key=KEY, learner=learner)
    np.testing.assert_allclose(found.gains, [3 / 8, 13 / 24], rtol=1e-5)
    assert found.margin == 0


def test_a_learned_response_on_an_environment_comes_with_a_margin():
    learner = DQN(**SMALL, optimizer=optax.adam, learning_rate=0.003)
    habit = Habit(np.array([0.6, 0.3, 0.1]))
    found = learned_best_response(Guess(), habit, key=KEY, learner=learner, iterations=200)
    # The habit is guessed 46% of the time; the responses make that 10% and 60%.
    assert 0 < found.margin < 0.01
    np.testing.assert_allclose(found.gains, [0.36, 0.14], atol=2 * found.margin)
    assert found.nash_conv == pytest.approx(0.5, abs=2 * float(found.margin))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda game: NFSP(anticipation=1.5), "NFSP: anticipation must be"),
        (lambda game: FSP(episodes=0), "FSP: episodes must be a whole number"),
        (lambda game: DQN(optimizer="adam"), "DQN: optimizer must be"),
        (lambda game: DQN(network=nn.Dense(3)), "DQN: network must be"),
        (lambda game: DeepPSRO(oracle=None), "oracle must be a DQN"),
        (lambda game: DeepPSRO(meta_solver="presets"), "did you mean 'preset'"),
        (lambda game: solvers.solve(game, FSP()), "needs key="),
        (lambda game: solvers.solve(Guess(), FSP(), key=KEY), "needs a compiled game"),
        (
            lambda game: solvers.solve(game, DQN(network=lambda _: nn.Dense(5)), key=KEY),
            "2 outputs",
        ),
        (lambda game: learned_best_response(game, (np.ones((6, 2)),) * 2, key=KEY), "sum to 1"),
        (lambda game: learned_best_response(Guess(), "uniform", key=KEY), "needs apply"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kuhn, attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt(kuhn)
