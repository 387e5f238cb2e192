"""ARMAC: regrets recomputed from past policies and their critics."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.deep_cfr import new_regressions
from solvers.learning.learner import Learner, Presets, checked, count, rate
from solvers.learning.parts.averages import History
from solvers.learning.parts.choices import match_regrets, softmax
from solvers.learning.parts.episodes import Actor
from solvers.learning.parts.fitting import (
    Example,
    Model,
    Regression,
    Trainer,
    blank_example,
    cross_entropy,
    squared_errors,
)
from solvers.learning.parts.memories import CircularMemory
from solvers.learning.parts.networks import Network, NetworkMaker, NetworkPolicy, check_network
from solvers.learning.parts.optimizers import Optimizer, check_optimizer
from solvers.learning.parts.traversals import (
    Rows,
    Traversal,
    for_average,
    sample_outcomes,
    traverser_at,
)
from solvers.learning.parts.values import criticize_all, fit_critic, new_critic, tree_backup
from solvers.protocol.hyperparameters import LinearSchedule

# An example for each step, and which of them count.
Marked = tuple[Example, Bool[Array, "..."]]


class ARMACKnowledge(NamedTuple):
    """Three networks in training, and each past iteration's advantage network and critic."""

    advantages: Regression
    average: Regression
    critic: Model
    history: History


class ARMAC(Learner):
    """Advantage regret-matching actor-critic (Gruslys et al. 2020).

    Each iteration fits a critic to the current policy, and stores the two. Then a player explores
    against opponents from past iterations, and the advantages that those iterations' critics see
    are regressed on: their mean is proportional to the cumulative regret, with no importance
    weights. The next policy follows by regret matching. A network fitted to the opponents' play is
    returned. With exact critics and fits this is CFR, and has its guarantee.

    Unlike the paper, it weights iteration t by t, explores ε-uniformly around the current policy
    where the paper has a bandit choose among several, and need not start each estimate afresh.

    The settings up to ``critic_learning_rate`` are those of ``DREAM``.

    Attributes:
        opponents: How many past iterations are drawn in an iteration.
        episodes: How many are played against each.
        snapshots: How many iterations are stored. Beyond that it is a random sample of them.
        refresh: The share of the estimate that those episodes replace; 1 in the paper. The rest is
            the old estimate, plus the current iteration's advantages, sampled as in DREAM. The
            presets keep it small, since critics that train so briefly are biased.
    """

    width: int = count()
    depth: int = count(at_least=0)
    network: NetworkMaker | None = checked(check_network)
    optimizer: Optimizer | None = checked(check_optimizer)
    batch_size: int = count()
    traversals: int = count()
    memory: int = count()
    updates: int = count()
    learning_rate: float = rate()
    average_updates: int = count()
    average_learning_rate: float = rate()
    exploration: float = rate(at_most=1)
    critic_updates: int = count()
    critic_batch_size: int = count()
    critic_learning_rate: float = rate()
    opponents: int = count()
    episodes: int = count()
    snapshots: int = count()
    refresh: float = rate(at_most=1)

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 300,
            "width": 64,
            "depth": 2,
            "optimizer": optax.contrib.muon,
            "traversals": 4096,
            "exploration": 0.8,
            "opponents": 8,
            "episodes": 128,
            "snapshots": 1000,
            "refresh": 0.002,
            "memory": 2_000_000,
            "batch_size": 2048,
            "updates": 20,
            "learning_rate": LinearSchedule(0.01, 0.002, 300),
            "average_updates": 8,
            "average_learning_rate": LinearSchedule(0.02, 0.001, 300),
            "critic_updates": 24,
            "critic_batch_size": 512,
            "critic_learning_rate": 0.01,
        },
        "kuhn_poker": {
            "traversals": 1024,
            "episodes": 64,
            "memory": 400_000,
            "updates": 60,
            "learning_rate": 0.002,
            "critic_batch_size": 256,
        },
        "liars_dice": {
            "traversals": 1024,
            "episodes": 64,
            "memory": 500_000,
            "updates": 12,
            "average_updates": 6,
            "critic_updates": 16,
        },
        "goofspiel": {
            "traversals": 512,
            "episodes": 32,
            "memory": 400_000,
            "updates": 10,
            "critic_updates": 8,
        },
    }

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> ARMACKnowledge:
        key, critic_key = jax.random.split(key)
        examples = CircularMemory.empty(blank_example(environment), self.memory)
        advantages, average = new_regressions(self, environment, examples, key)
        critic = new_critic(Trainer(self, environment, "critic"), critic_key)
        history = History.empty((advantages.model.network, critic.network), self.snapshots)
        return ARMACKnowledge(advantages, average, critic, history)

    def learn(
        self,
        environment: jg.Environment,
        knowledge: ARMACKnowledge,
        t: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> ARMACKnowledge:
        advantages, average, critic, history = knowledge
        keys = iter(jax.random.split(key, 7))
        network = advantages.model.network
        episodes = self.traversals + self.opponents * self.episodes
        policy = network.actor(environment, episodes, match_regrets)

        # Fit a critic to the current policy, and store the two.
        tree = sample_outcomes(
            environment,
            policy,
            traverser_at(environment, t),
            next(keys),
            episodes=self.traversals,
            exploration=self.exploration,
        )
        values = criticize_all(environment, critic.network, tree.state)
        trainer = Trainer(self, environment, "critic")
        critic = fit_critic(trainer, critic, tree, values, tree_backup, next(keys))
        history = history.add((network, critic.network), t, next(keys))
        # The critic lags behind the newest policy, so for that one it is only a baseline.
        q = tree.values(tree.of_traverser(values))[0]
        latest = _examples(environment, policy, tree, q, key)

        # Explore against past iterations.
        def revisit(draw: tuple[Int[Array, ""], PRNGKeyArray]) -> tuple[Marked, Marked]:
            past_network, past_critic = history.snapshot(draw[0])
            return self._revisit(environment, policy, past_network, past_critic, draw[1])

        slots = history.draw(next(keys), self.opponents)
        past = jax.lax.map(revisit, (slots, jax.random.split(next(keys), self.opponents)))

        # Store both. The past stands for iterations 1 to t, which weigh t(t + 1)/2.
        past_weight = self.refresh * t * (t + 1) / 2 / (self.opponents * self.episodes)
        latest_weight = (1 - self.refresh) * t / self.traversals
        regrets, policies = (self._faded(part.examples) for part in (advantages, average))
        for (own, others), weight in ((latest, latest_weight), (past, past_weight)):
            regrets, policies = _with(regrets, own, weight), _with(policies, others, weight)

        # Fit the next policy, and the average.
        trainer, averager = Trainer(self, environment), Trainer(self, environment, "average")
        model = trainer.regress(advantages.model, regrets, squared_errors, next(keys))
        mean = averager.regress(average.model, policies, cross_entropy, next(keys))
        return ARMACKnowledge(
            Regression(model, regrets), Regression(mean, policies), critic, history
        )

    def conclude(self, environment: jg.Environment, knowledge: ARMACKnowledge) -> NetworkPolicy:
        return NetworkPolicy(knowledge.average.model.network, softmax)

    def _faded(self, memory: CircularMemory) -> CircularMemory:
        items = memory.items._replace(weight=(1 - self.refresh) * memory.items.weight)
        return dataclasses.replace(memory, items=items)

    def _revisit(
        self,
        environment: jg.Environment,
        current: Actor,
        past_network: Network,
        past_critic: Network,
        key: PRNGKeyArray,
    ) -> tuple[Marked, Marked]:
        """Explores against one past iteration, in each seat in turn."""
        past = past_network.actor(environment, 2 * self.episodes, match_regrets)
        seat_key, play_key = jax.random.split(key)
        first = jax.random.randint(seat_key, (), 0, 2**20)
        tree = sample_outcomes(
            environment,
            past,
            traverser_at(environment, first + jnp.arange(self.episodes)),
            play_key,
            episodes=self.episodes,
            exploration=self.exploration,
            around=current,
        )
        values = criticize_all(environment, past_critic, tree.state)
        return _examples(environment, past, tree, tree.of_traverser(values), key)


def _examples(
    environment: jg.Environment, policy: Actor, tree: Traversal, q: Rows, key: PRNGKeyArray
) -> tuple[Marked, Marked]:
    """The advantages at the explorer's steps, and the policies to be averaged."""
    advantages = Example(tree.observation, tree.advantages(q), jnp.ones_like(tree.weight))
    steps = for_average(environment, policy, tree, key, tree.player.shape[1])
    # As if the explorer played uniformly: its reach, which changes, must not weight the average.
    policies = Example(steps.observation, steps.policy, steps.weight * steps.uniform_reach)
    return (advantages, tree.own), (policies, steps.others)


def _with(memory: CircularMemory, marked: Marked, weight: Float[Array, ""]) -> CircularMemory:
    examples, mask = marked
    return memory.add(examples._replace(weight=weight * examples.weight), mask)
