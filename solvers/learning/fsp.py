"""Q-learning and fictitious self-play, with tables."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.learner import Learner, Presets, count, rate, tabular
from solvers.learning.parts.choices import best_value, boltzmann, explore, greedy, proportional
from solvers.learning.parts.episodes import (
    Transition,
    blank_transition,
    play_responses,
    transitions,
)
from solvers.learning.parts.memories import CircularMemory, added
from solvers.protocol.hyperparameters import PowerSchedule

Table = Float[Array, "I A"]


def _tally_errors(
    q: Table, legal: Bool[Array, "I A"], batch: Transition, mask: ArrayLike = True
) -> tuple[Table, Table]:
    """Per entry, the number of marked transitions, and the sum of their targets less ``q``."""
    future = best_value(q, legal)
    target = batch.target(lambda observation: future[observation])
    entry = batch.observation, batch.action
    visits = jnp.zeros_like(q).at[entry].add(jnp.where(mask, 1, 0))
    return visits, jnp.zeros_like(q).at[entry].add(jnp.where(mask, target, 0)) - visits * q


class QLearning(Learner):
    """Independent tabular Q-learning (Watkins 1989), the baseline that does not converge.

    Each player treats the others as part of the environment, and plays ε-greedily. The policy
    returned is greedy, so it stays exploitable wherever an equilibrium needs mixing.

    Attributes:
        episodes: How many are played in an iteration.
        learning_rate: The step towards the target of one transition.
        exploration: ε.
    """

    episodes: int = count()
    learning_rate: float = rate(at_most=1)
    exploration: float = rate(at_most=1)

    presets: ClassVar[Presets] = {
        "default": {"iterations": 2000, "episodes": 512, "learning_rate": 0.01, "exploration": 0.1},
    }

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> Table:
        return jnp.zeros(tabular(environment, self).legal_table.shape, jnp.float32)

    def learn(
        self, environment: jg.Environment, q: Table, t: Int[Array, ""], key: PRNGKeyArray
    ) -> Table:
        legal = tabular(environment, self).legal_table
        policy = explore(greedy(q, legal), legal, self.exploration)
        episodes = jg.play(environment, lambda infoset, _: policy[infoset], key, self.episodes)
        visits, errors = _tally_errors(q, legal, transitions(environment, episodes), episodes.live)
        # An entry moves towards its mean target as far as its visits, one by one, would take it.
        return q + (1 - (1 - self.learning_rate) ** visits) * errors / jnp.maximum(visits, 1)

    def conclude(self, environment: jg.Environment, q: Table) -> Table:
        return greedy(q, tabular(environment, self).legal_table)


class FSPKnowledge(NamedTuple):
    """The action values, the replays behind each, the transitions, and the counting model."""

    q: Table
    evidence: Table
    memory: CircularMemory
    counts: Table


class FSP(Learner):
    """Fictitious self-play (Heinrich, Lanctot and Silver 2015).

    For each episode a player picks its response with probability η, and otherwise its average.
    The response is a Boltzmann policy over action values from fitted Q-iteration on a memory of
    all play. Wherever a response ρ acts, the counting model adds N(u, a) += ρ(u, a). The policy
    returned is N, normalized. This is generalised weakened fictitious play as far as both fits
    become exact, and then converges in two-player zero-sum games.

    Attributes:
        episodes: How many are played in an iteration.
        memory: How many of the latest transitions are kept.
        batch_size: How many of them are replayed in an iteration.
        forgetting: The fit is the mean target of all replays, whose weights fade by this share
            in an iteration. With 1 it is a plain step of fitted Q-iteration.
        temperature: That of the response, in units of the typical payoff.
        exploration: How often a response plays uniformly. The counts leave that out.
        anticipation: η.
        recency: γ: the counts weight iteration t by t^γ. The paper's plain counts have 0.
    """

    episodes: int = count()
    memory: int = count()
    batch_size: int = count()
    forgetting: float = rate(at_most=1)
    temperature: float = rate()
    exploration: float = rate(at_most=1)
    anticipation: float = rate(at_most=1)
    recency: float = rate()

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 12_000,
            "episodes": 1024,
            "memory": 8192,
            "batch_size": 8192,
            "forgetting": PowerSchedule(1.0, 0.6),
            "temperature": PowerSchedule(0.5),
            "anticipation": 0.3,
            "exploration": 0.1,
            "recency": 1.0,
        },
        "kuhn_poker": {"iterations": 5000},
        "liars_dice": {
            "iterations": 3000,
            "episodes": 4096,
            "memory": 16_384,
            "batch_size": 16_384,
        },
    }

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> FSPKnowledge:
        zeros = jnp.zeros(tabular(environment, self).legal_table.shape, jnp.float32)
        memory = CircularMemory.empty(blank_transition(environment), self.memory)
        return FSPKnowledge(zeros, zeros, memory, zeros)

    def learn(
        self,
        environment: jg.Environment,
        knowledge: FSPKnowledge,
        t: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> FSPKnowledge:
        q, evidence, memory, counts = knowledge
        legal = tabular(environment, self).legal_table
        seat_key, play_key, replay_key = jax.random.split(key, 3)
        response = boltzmann(q, legal, self.temperature)
        exploring = explore(response, legal, self.exploration)
        average = proportional(counts, legal)
        seats = self.episodes, environment.num_players
        episodes, responded = play_responses(
            environment,
            lambda infoset: exploring[infoset],
            lambda infoset: average[infoset],
            jax.random.bernoulli(seat_key, self.anticipation, seats),
            play_key,
        )
        memory = memory.add(transitions(environment, episodes), episodes.live)
        replays, errors = _tally_errors(q, legal, memory.sample(replay_key, self.batch_size))
        evidence = added(evidence, replays - self.forgetting * evidence, t)
        visits = jnp.zeros(len(q), jnp.float32).at[episodes.observation].add(responded)
        # ((t − 1)/t)^γ − 1, in a form that does not round to zero.
        fading = jnp.expm1(self.recency * jnp.log1p(-1 / jnp.maximum(t, 2)))
        counts = added(counts, fading * counts + visits[:, None] * response, t)
        return FSPKnowledge(q + errors / jnp.maximum(evidence, 1), evidence, memory, counts)

    def conclude(self, environment: jg.Environment, knowledge: FSPKnowledge) -> Table:
        return proportional(knowledge.counts, tabular(environment, self).legal_table)
