"""What the learners' tests share. Uniform play has a NashConv of 0.92 on Kuhn poker."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

import jaxgames as jg

KEY, KUHN = jax.random.key(0), jg.load("kuhn_poker")
# One layer under Adam compiles much sooner than the presets do.
PLAIN = {"width": 32, "depth": 1, "optimizer": optax.adam}


def learned(game, learner, count, key=KEY, after=0):
    """The policy and knowledge after ``count`` iterations. It compiles sooner than ``solve``."""
    return _learned(game, learner, count, key, after)


@jax.jit
def _learned(game, learner, count, key, after):
    state = learner.init(game, key=key)._replace(iteration=jnp.int32(after))
    state = jax.lax.fori_loop(0, count, lambda _, state: learner.step(game, state), state)
    return learner.policy(game, state), state.knowledge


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
