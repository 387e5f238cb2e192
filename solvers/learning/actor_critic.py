"""What the policy-gradient learners share: self-play, and a critic of infosets."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.learner import count, rate
from solvers.learning.neural import Model
from solvers.learning.parts.averages import Ensemble
from solvers.learning.parts.choices import Legal, Row, log_softmax, softmax
from solvers.learning.parts.networks import Network
from solvers.learning.parts.traversals import Rows, Traversal, sample_outcomes, traverser_at
from solvers.learning.regression import Example, RegressionLearner, squared_errors

# Gives ``rule(outputs, legal)`` of a network at each step of an iteration's episodes.
AtSteps = Callable[[Network, Callable[[Row, Legal], Row]], Rows]


class ActorCriticKnowledge(NamedTuple):
    """What has been learned.

    Attributes:
        actor: The policy in training.
        critic: Its action values.
        smoothed: A moving average of the actor's weights.
        recent: Snapshots of that average, whose mean policy is returned.
        anchor: What a ``penalty`` pulls towards, if anything.
    """

    actor: Model
    critic: Model
    smoothed: Network
    recent: Ensemble
    anchor: Network | None = None


def estimate_values(
    tree: Traversal, q: Rows, cost: Float[Array, "T W"], players: int, trace_decay: ArrayLike
) -> Rows:
    """The traverser's action values at its own steps, from λ-returns.

    With λ = 1, their mean over an infoset's steps tends to its action values whatever the critic
    says, and a good critic lowers the variance.

    Args:
        tree: The episodes.
        q: The critic's action values for the mover.
        cost: What the mover pays at a step, and the others share. A step's values leave out the
            step's own cost.
        players: How many there are.
        trace_decay: λ.
    """
    own = tree.own[..., None]
    _, returns = tree.back_up(
        tree.of_traverser(tree.payoffs),
        jnp.where(own, q, 0),
        jnp.where(own, trace_decay, 1) * tree.boost,
        jnp.where(tree.own, -cost, cost / max(players - 1, 1)),
    )
    return q + tree.boost * (returns - q)


class ActorCritic(RegressionLearner):
    """A policy network and a network of action values, both fitted to the latest episodes.

    An iteration fits the policy network to one step of a tabular method. A subclass gives the
    ``errors`` of that fit, and any ``penalty`` on moves.

    Attributes:
        episodes: How many are played in an iteration.
        exploration: How often the player who learns from an episode plays uniformly in it.
        trace_decay: The λ of the returns: 0 trusts the critic, and 1 the episode.
        step_size: That of the tabular method, for payoffs in units of the typical one.
        updates: Gradient steps of the policy network in an iteration.
        learning_rate: That of the policy network.
        critic_updates: Gradient steps of the critic in an iteration.
        critic_learning_rate: That of the critic.
        smoothing_rate: How far an iteration moves the smoothed weights towards the actor's.
        snapshots: How many of the latest snapshots of those weights make up the returned policy.
        snapshot_every: The iterations between two snapshots.
    """

    episodes: int = count()
    exploration: float = rate(at_most=1)
    trace_decay: float = rate(at_most=1)
    step_size: float = rate()
    updates: int = count()
    learning_rate: float = rate()
    critic_updates: int = count()
    critic_learning_rate: float = rate()
    smoothing_rate: float = rate(at_most=1)
    snapshots: int = count()
    snapshot_every: int = count()

    def penalty(self, knowledge: ActorCriticKnowledge, at_steps: AtSteps) -> Rows | float:
        """What the mover pays to the others for each action."""
        return 0.0

    def errors(self, logits: Row, legal: Legal, target: Row) -> Row:
        """The loss of the policy network. The target is log π + step_size · q."""
        raise NotImplementedError(f"{type(self).__name__} must define errors")

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> ActorCriticKnowledge:
        actor_key, critic_key = jax.random.split(key)
        actor = self.new_model(environment, actor_key, learning_rate=self.learning_rate)
        critic = self.new_model(environment, critic_key, learning_rate=self.critic_learning_rate)
        recent = Ensemble.of(actor.network, self.snapshots)
        return ActorCriticKnowledge(actor, critic, actor.network, recent)

    def learn(
        self,
        environment: jg.Environment,
        knowledge: ActorCriticKnowledge,
        t: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> ActorCriticKnowledge:
        actor, critic, smoothed, recent, anchor = knowledge
        play_key, actor_key, critic_key = jax.random.split(key, 3)
        uses = self.episodes * environment.max_steps
        tree = sample_outcomes(
            environment,
            actor.network.lookup(environment, uses, softmax),
            traverser_at(environment, t + jnp.arange(self.episodes)),
            play_key,
            episodes=self.episodes,
            exploration=self.exploration,
        )

        def at_steps(network: Network, rule: Callable[[Row, Legal], Row]) -> Rows:
            return jax.vmap(network.lookup(environment, uses, rule))(tree.observation)

        q, penalty = at_steps(critic.network, lambda q, _: q), self.penalty(knowledge, at_steps)
        cost = (tree.policy * penalty).sum(-1)
        q = estimate_values(tree, q, cost, environment.num_players, self.trace_decay)
        target = at_steps(actor.network, log_softmax) + self.step_size * (q - penalty)

        values = Example(tree.observation, q, tree.own.astype(jnp.float32))
        task = environment, actor, values._replace(target=target), self.errors, actor_key
        actor = self.regress(*task, updates=self.updates, learning_rate=self.learning_rate)
        critique = environment, critic, values, squared_errors, critic_key
        updates, learning_rate = self.critic_updates, self.critic_learning_rate
        critic = self.regress(*critique, updates=updates, learning_rate=learning_rate)
        smoothed = smoothed.toward(actor.network, self.smoothing_rate)
        recent = recent.with_member((t - 1) // self.snapshot_every, smoothed)
        return ActorCriticKnowledge(actor, critic, smoothed, recent, anchor)

    def conclude(self, environment: jg.Environment, knowledge: ActorCriticKnowledge) -> Ensemble:
        return knowledge.recent
