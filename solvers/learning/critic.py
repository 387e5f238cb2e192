"""A critic that sees whole histories, hidden information included. Three learners share it."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

import jaxgames as jg
from solvers.learning.advantage import AdvantageLearner
from solvers.learning.learner import count, rate
from solvers.learning.neural import Model
from solvers.learning.parts.networks import Network
from solvers.learning.parts.traversals import Traversal
from solvers.learning.regression import live_batches


def criticize(environment: jg.Environment, critic: Network, states: Any) -> Float[Array, "B P A"]:
    """Each player's value of each action, in a batch of histories."""
    values = critic(jax.vmap(environment.history_features)(states))
    return values.reshape(-1, environment.num_players, environment.num_actions)


def criticize_all(
    environment: jg.Environment, critic: Network, states: Any
) -> Float[Array, "P T W A"]:
    """The same for states with leading axes ``[T, W]``. One depth at a time stays in the cache."""
    values = jax.lax.map(lambda level: criticize(environment, critic, level), states)
    return jnp.moveaxis(values, 2, 0)


class CriticLearner(AdvantageLearner):
    """A learner that samples outcomes, and learns the current policy's action values from them.

    Attributes:
        exploration: How often the traverser plays uniformly.
        critic_updates: Gradient steps of the critic in an iteration.
        critic_batch_size: Histories in one of those steps.
        critic_learning_rate: That of the critic.
    """

    exploration: float = rate(at_most=1)
    critic_updates: int = count()
    critic_batch_size: int = count()
    critic_learning_rate: float = rate()

    def new_critic(self, environment: jg.Environment, key: PRNGKeyArray) -> Model:
        inputs = environment.history_features(environment.init(key))
        outputs = environment.num_players * environment.num_actions
        return self.new_model(
            environment, key, inputs, outputs, learning_rate=self.critic_learning_rate
        )

    def trace(self, tree: Traversal) -> Shaped[Array, "T W A"]:
        """How far a return trusts each step. This is tree backup (Precup et al. 2000)."""
        return tree.boost > 0

    def fit_critic(
        self,
        environment: jg.Environment,
        critic: Model,
        tree: Traversal,
        values: Float[Array, "P T W A"],
        key: PRNGKeyArray,
    ) -> Model:
        """Regresses on returns that start from the critic's ``values``."""
        followed = tree.boost > 0
        _, returns = jax.vmap(tree.back_up, (0, 0, None))(tree.payoffs, values, self.trace(tree))
        steps = tree.state, followed, jnp.moveaxis(returns[..., 0], 0, -1)
        draw = live_batches(steps, tree.player >= 0, self.critic_batch_size)

        def loss(network: Network, key: PRNGKeyArray) -> Float[Array, ""]:
            state, taken, target = draw(key)
            errors = criticize(environment, network, state) - target[..., None]
            return jnp.mean(jnp.where(taken[:, None], errors, 0) ** 2)

        updates, learning_rate = self.critic_updates, self.critic_learning_rate
        return self.fit(critic, loss, key, updates=updates, learning_rate=learning_rate)
