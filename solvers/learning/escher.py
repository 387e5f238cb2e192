"""ESCHER: Deep CFR from single episodes, without importance weights."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.critic import criticize_all
from solvers.learning.dream import DREAM
from solvers.learning.learner import Presets
from solvers.learning.neural import Model
from solvers.learning.parts.optimizers import BRISK_MUON
from solvers.learning.parts.traversals import Rows, Traversal, sample_outcomes
from solvers.learning.reservoir_learner import ReservoirKnowledge
from solvers.protocol.hyperparameters import LinearSchedule


class ESCHER(DREAM):
    """Regrets from a critic of histories, with no importance sampling (McAleer et al. 2023).

    An iteration fits the critic q to ``traversals`` episodes of the current policy π, in which the
    traverser explores. In as many more the traverser plays uniformly, and takes q − ⟨π, q⟩ as the
    regret at each of its decisions. Uniform play never changes, so it only scales each infoset's
    regrets by a constant, which regret matching ignores. The rest is Deep CFR. The estimate has
    far less variance than DREAM's, but every error of the critic is a bias.
    """

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 400,
            "width": 64,
            "depth": 2,
            "optimizer": BRISK_MUON,
            "traversals": 2048,
            "exploration": 0.6,
            "memory": 1_000_000,
            "batch_size": 2048,
            "updates": 12,
            "learning_rate": LinearSchedule(0.01, 0.002, 400),
            "average_updates": 6,
            "average_learning_rate": LinearSchedule(0.02, 0.001, 400),
            "snapshots": 1000,
            "focus": 0.0,
            "critic_updates": 48,
            "critic_batch_size": 512,
            "critic_learning_rate": 0.01,
        },
        "phantom": {
            "iterations": 200,
            "traversals": 512,
            "memory": 500_000,
            "batch_size": 512,
            "updates": 16,
            "learning_rate": LinearSchedule(0.01, 0.002, 200),
            "average_updates": 8,
            "average_learning_rate": LinearSchedule(0.02, 0.001, 200),
            "critic_updates": 24,
            "critic_learning_rate": 0.005,
        },
    }

    def trace(self, tree: Traversal) -> Rows:
        """Retrace (Munos et al. 2016). Tree backup would lag behind the policy, which is a bias."""
        return tree.boost / jnp.maximum(tree.boost * tree.policy, 1)

    def sample(
        self,
        environment: jg.Environment,
        knowledge: ReservoirKnowledge,
        traverser: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> tuple[Traversal, Rows, Model]:
        value_key, critic_key, regret_key = jax.random.split(key, 3)
        policy = self.actor(environment, knowledge.advantages.model.network, self.traversals)

        def play(key: PRNGKeyArray, exploration: ArrayLike) -> Traversal:
            task = environment, policy, traverser, key
            return sample_outcomes(*task, episodes=self.traversals, exploration=exploration)

        tree = play(value_key, self.exploration)
        values = criticize_all(environment, knowledge.critic.network, tree.state)
        critic = self.fit_critic(environment, knowledge.critic, tree, values, critic_key)

        tree = play(regret_key, 1.0)
        values = criticize_all(environment, critic.network, tree.state)[traverser]
        return tree._replace(weight=jnp.ones_like(tree.weight)), values, critic
