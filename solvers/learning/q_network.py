"""Deep Q-learning, the part that NFSP and DQN share."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

import jaxgames as jg
from solvers.learning.learner import count, rate
from solvers.learning.neural import Model, NeuralLearner
from solvers.learning.parts.choices import best_value, boltzmann, of_action, uniform
from solvers.learning.parts.episodes import Actor, blank_transition, transitions
from solvers.learning.parts.memories import CircularMemory
from solvers.learning.parts.networks import Network


class ActionValues(NamedTuple):
    """A Q-network and the transitions that it replays."""

    model: Model
    memory: CircularMemory


class DeepQLearner(NeuralLearner):
    """A learner with a DQN (Mnih et al. 2015). The target network is renewed at each iteration.

    Attributes:
        episodes: How many are played in an iteration.
        memory: How many of the latest transitions are kept.
        updates: Gradient steps in an iteration.
        batch_size: Samples in a gradient step.
        learning_rate: That of the Q-network.
        temperature: That of a response, in units of the typical payoff. With 0 it is greedy.
        exploration: How often a response plays uniformly.
    """

    episodes: int = count()
    memory: int = count()
    updates: int = count()
    batch_size: int = count()
    learning_rate: float = rate()
    temperature: float = rate()
    exploration: float = rate(at_most=1)

    def new_values(self, environment: jg.Environment, key: PRNGKeyArray) -> ActionValues:
        memory = CircularMemory.empty(blank_transition(environment), self.memory)
        return ActionValues(
            self.new_model(environment, key, learning_rate=self.learning_rate), memory
        )

    def response(
        self, environment: jg.Environment, values: ActionValues, exploration: ArrayLike
    ) -> Actor:
        """The response for the episodes of one iteration, each of which may have its own ε."""
        uses = self.episodes * environment.max_steps
        rule = functools.partial(boltzmann, temperature=self.temperature)
        intended = values.model.network.lookup(environment, uses, rule)
        random = environment.lookup(lambda _, legal: uniform(legal), uses)
        epsilon = jnp.asarray(exploration)[..., None]
        return lambda seen: (1 - epsilon) * intended(seen) + epsilon * random(seen)

    def learn_values(
        self,
        environment: jg.Environment,
        values: ActionValues,
        episodes: jg.Episodes,
        steps: Array,
        key: PRNGKeyArray,
    ) -> ActionValues:
        """Remembers the marked ``steps`` of the episodes, and replays the memory."""
        memory = values.memory.add(transitions(environment, episodes), steps)
        target_network = values.model.network
        future = target_network.lookup(environment, self.updates * self.batch_size, best_value)

        def loss(network: Network, key: PRNGKeyArray) -> Float[Array, ""]:
            batch = memory.sample(key, self.batch_size)
            q = network.lookup(environment, self.batch_size)(batch.observation)
            return jnp.mean((of_action(q, batch.action) - batch.target(future)) ** 2)

        model = self.fit(
            values.model, loss, key, updates=self.updates, learning_rate=self.learning_rate
        )
        return ActionValues(model, memory)
