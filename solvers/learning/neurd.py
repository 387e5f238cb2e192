"""Neural replicator dynamics, with the reward transform and iterated anchors."""

import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.actor_critic import ActorCritic, ActorCriticKnowledge, AtSteps
from solvers.learning.learner import Presets, count, rate
from solvers.learning.parts.choices import Legal, Row, log_softmax, softmax, uniform
from solvers.learning.parts.optimizers import BRISK_MUON
from solvers.learning.parts.traversals import Rows
from solvers.learning.regression import squared_errors
from solvers.protocol.hyperparameters import LinearSchedule


class NeuRD(ActorCritic):
    """Neural replicator dynamics with the reward transform and iterated anchors, or R-NaD.

    The mover pays α log(π/ρ) to the others, where ρ is the anchor (Perolat et al. 2021, who call
    α η). The logits are fitted to their old values plus a step times the advantages in that
    game, within a threshold (Hennes et al. 2020). In a two-player zero-sum game the exact dynamics
    converge to a fixed point; that becomes the next anchor, and the anchors converge to an
    equilibrium. With samples and a network the policy keeps circling near that path, so the mean
    of its latest ``snapshots`` is returned; with 1, it is the last policy.

    Attributes:
        alpha: α, in units of the typical payoff. With 0 this is plain NeuRD, which cycles.
        anchor_every: The iterations between two anchors.
        floor: The least probability in an anchor, as for ``RNaD``; 0 in the paper.
        threshold: No log-probability is pushed below minus this, so every action can come back.
    """

    alpha: float = rate()
    anchor_every: int = count()
    floor: float = rate(at_most=1)
    threshold: float = rate()

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 12_000,
            "width": 64,
            "depth": 2,
            "optimizer": BRISK_MUON,
            "episodes": 16_384,
            "exploration": 0.6,
            "trace_decay": 0.9,
            "batch_size": 2048,
            "step_size": LinearSchedule(0.3, 0.12, 4000),
            "updates": 3,
            "learning_rate": LinearSchedule(0.01, 0.003, 5000),
            "critic_updates": 1,
            "critic_learning_rate": 0.008,
            "smoothing_rate": 0.005,
            "snapshots": 30,
            "snapshot_every": 200,
            "alpha": 0.025,
            "anchor_every": 1500,
            "floor": 0.04,
            "threshold": 6.0,
        },
        "kuhn_poker": {
            "iterations": 2400,
            "width": 32,
            "episodes": 4096,
            "step_size": 0.4,
            "learning_rate": LinearSchedule(0.01, 0.002, 2400),
            "smoothing_rate": 0.008,
            "snapshots": 1,
            "alpha": 0.08,
            "anchor_every": 300,
        },
        "liars_dice": {
            "iterations": 1200,
            "episodes": 2048,
            "step_size": 1.0,
            "learning_rate": LinearSchedule(0.012, 0.003, 1200),
            "smoothing_rate": 0.01,
            "snapshots": 8,
            "snapshot_every": 50,
            "alpha": 0.05,
            "anchor_every": 400,
            "floor": 0.002,
            "threshold": 6.5,
        },
        "goofspiel": {
            "iterations": 1200,
            "episodes": 2048,
            "step_size": 0.6,
            "learning_rate": 0.005,
            "smoothing_rate": 0.01,
            "snapshots": 1,
            "alpha": 0.05,
            "anchor_every": 300,
        },
        "phantom": {
            "iterations": 800,
            "episodes": 256,
            "exploration": 0.3,
            "batch_size": 512,
            "step_size": 1.0,
            "updates": 4,
            "learning_rate": LinearSchedule(0.008, 0.001, 800),
            "critic_updates": 2,
            "critic_learning_rate": 0.005,
            "smoothing_rate": 0.015,
            "snapshots": 1,
            "alpha": 0.1,
            "anchor_every": 300,
            "floor": 0.002,
        },
    }

    def penalty(self, knowledge: ActorCriticKnowledge, at_steps: AtSteps) -> Rows:
        assert knowledge.anchor is not None
        anchor = jnp.maximum(at_steps(knowledge.anchor, log_softmax), jnp.log(self.floor))
        return self.alpha * (at_steps(knowledge.actor.network, log_softmax) - anchor)

    def errors(self, logits: Row, legal: Legal, target: Row) -> Row:
        log_policy = log_softmax(logits, legal)
        change = _centred(target - log_policy, softmax(logits, legal))
        # A logit beyond the threshold is not pulled back, which would waste the network on it.
        change = jnp.maximum(change, jnp.minimum(-self.threshold - log_policy, 0))
        logits = _centred(logits, uniform(legal))
        return squared_errors(logits, legal, jax.lax.stop_gradient(logits + change))

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> ActorCriticKnowledge:
        knowledge = super().start(environment, key)
        return knowledge._replace(anchor=knowledge.actor.network)

    def learn(
        self,
        environment: jg.Environment,
        knowledge: ActorCriticKnowledge,
        t: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> ActorCriticKnowledge:
        knowledge = super().learn(environment, knowledge, t, key)
        renew = functools.partial(jnp.where, t % self.anchor_every == 0)
        anchor = jax.tree.map(renew, knowledge.smoothed, knowledge.anchor)
        return knowledge._replace(anchor=anchor)


def _centred(row: Row, weights: Row) -> Row:
    return row - (weights * row).sum(-1, keepdims=True)
