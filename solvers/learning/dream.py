"""DREAM: Deep CFR from single episodes."""

from typing import ClassVar

import jax
import optax
from jaxtyping import Array, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.critic import CriticLearner, criticize_all
from solvers.learning.learner import Presets
from solvers.learning.neural import Model
from solvers.learning.parts.traversals import Rows, Traversal, sample_outcomes
from solvers.learning.reservoir_learner import ReservoirKnowledge, ReservoirLearner
from solvers.protocol.hyperparameters import LinearSchedule


class DREAM(ReservoirLearner, CriticLearner):
    """Deep regret minimization with advantage baselines (Steinberger, Lerer and Brown 2020).

    Deep CFR with outcome sampling, so it never returns to a state to try another action. A critic
    of whole histories is the baseline, which lowers the variance and adds no bias; the guarantee
    is that of Deep CFR. It returns an average network or, with ``average="history"`` as in the
    paper, the average of the past networks.
    """

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 300,
            "width": 64,
            "depth": 2,
            "optimizer": optax.contrib.muon,
            "traversals": 4096,
            "exploration": 0.6,
            "memory": 1_500_000,
            "batch_size": 2048,
            "updates": 20,
            "learning_rate": LinearSchedule(0.01, 0.002, 300),
            "average_updates": 8,
            "average_learning_rate": LinearSchedule(0.02, 0.001, 300),
            "snapshots": 1000,
            "focus": 0.0,
            "critic_updates": 12,
            "critic_batch_size": 512,
            "critic_learning_rate": 0.01,
        },
        "kuhn_poker": {
            "traversals": 1024,
            "memory": 400_000,
            "updates": 60,
            "learning_rate": 0.002,
            "critic_batch_size": 128,
        },
        "liars_dice": {
            "traversals": 2048,
            "focus": 1.0,
            "memory": 1_000_000,
            "updates": 12,
            "average_updates": 6,
        },
        "goofspiel": {"traversals": 1024, "memory": 400_000, "updates": 10, "critic_updates": 4},
    }

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> ReservoirKnowledge:
        key, critic_key = jax.random.split(key)
        knowledge = super().start(environment, key)
        return knowledge._replace(critic=self.new_critic(environment, critic_key))

    def sample(
        self,
        environment: jg.Environment,
        knowledge: ReservoirKnowledge,
        traverser: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> tuple[Traversal, Rows, Model]:
        play_key, critic_key = jax.random.split(key)
        tree = sample_outcomes(
            environment,
            self.actor(environment, knowledge.advantages.model.network, self.traversals),
            traverser,
            play_key,
            episodes=self.traversals,
            exploration=self.exploration,
        )
        baselines = criticize_all(environment, knowledge.critic.network, tree.state)
        critic = self.fit_critic(environment, knowledge.critic, tree, baselines, critic_key)
        return tree, tree.values(baselines[traverser])[0], critic
