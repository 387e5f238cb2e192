"""Estimating values: a DQN, a critic that sees whole histories, and λ-returns.

Axis letters: T steps, B and W episodes or samples, P players, A actions.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.parts.choices import best_value, boltzmann, of_action, uniform
from solvers.learning.parts.episodes import (
    Actor,
    blank_transition,
    of_mover,
    scan_steps,
    transitions,
)
from solvers.learning.parts.fitting import Model, Trainer
from solvers.learning.parts.memories import CircularMemory, live_batches
from solvers.learning.parts.networks import Network
from solvers.learning.parts.traversals import Rows, Traversal


class ActionValues(NamedTuple):
    """A DQN (Mnih et al. 2015): a Q-network, and the transitions that it replays."""

    model: Model
    memory: CircularMemory

    @classmethod
    def new(cls, trainer: Trainer, capacity: int, key: PRNGKeyArray) -> Self:
        memory = CircularMemory.empty(blank_transition(trainer.environment), capacity)
        return cls(trainer.new(key), memory)

    def response(
        self,
        environment: jg.Environment,
        episodes: int,
        temperature: ArrayLike,
        exploration: ArrayLike,
    ) -> Actor:
        """The Boltzmann policy for so many episodes, each of which may have its own ε."""
        rule = functools.partial(boltzmann, temperature=temperature)
        intended = self.model.network.actor(environment, episodes, rule)
        random = environment.lookup(
            lambda _, legal: uniform(legal), episodes * environment.max_steps
        )
        epsilon = jnp.asarray(exploration)[..., None]
        return lambda seen: (1 - epsilon) * intended(seen) + epsilon * random(seen)

    def remember(
        self, environment: jg.Environment, episodes: jg.Episodes, steps: Bool[Array, "T B"]
    ) -> Self:
        """Stores the transitions that start at the marked ``steps``."""
        return self._replace(memory=self.memory.add(transitions(environment, episodes), steps))

    def forget(self) -> Self:
        return self._replace(memory=self.memory.cleared())

    def replay(self, trainer: Trainer, key: PRNGKeyArray) -> Self:
        """Descends (Q(u, a) − r − max Q′(u′, ·))², where the target Q′ is the network as it was."""
        environment, size = trainer.environment, trainer.batch_size
        future = self.model.network.lookup(environment, trainer.updates * size, best_value)

        def loss(network: Network, key: PRNGKeyArray) -> Float[Array, ""]:
            batch = self.memory.sample(key, size)
            q = network.lookup(environment, size)(batch.observation)
            return jnp.mean((of_action(q, batch.action) - batch.target(future)) ** 2)

        return self._replace(model=trainer.fit(self.model, loss, key))


def new_critic(trainer: Trainer, key: PRNGKeyArray) -> Model:
    """A network from a history, hidden information included, to every player's action values."""
    environment = trainer.environment
    inputs = environment.history_features(environment.init(key))
    return trainer.new(key, inputs, environment.num_players * environment.num_actions)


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


def tree_backup(tree: Traversal) -> Bool[Array, "T W A"]:
    """The trace of Precup et al. (2000), which trusts a step as far as the policy takes it."""
    return tree.boost > 0


def retrace(tree: Traversal) -> Rows:
    """The trace of Munos et al. (2016), which cuts returns less, and so lags less."""
    return tree.boost / jnp.maximum(tree.boost * tree.policy, 1)


def fit_critic(
    trainer: Trainer,
    critic: Model,
    tree: Traversal,
    values: Float[Array, "P T W A"],
    trace: Callable[[Traversal], Array],
    key: PRNGKeyArray,
) -> Model:
    """Regresses on returns that start from the critic's ``values``, and follow ``trace``."""
    followed = tree.boost > 0
    _, returns = jax.vmap(tree.back_up, (0, 0, None))(tree.payoffs, values, trace(tree))
    steps = tree.state, followed, jnp.moveaxis(returns[..., 0], 0, -1)
    draw = live_batches(steps, tree.player >= 0, trainer.batch_size)

    def loss(network: Network, key: PRNGKeyArray) -> Float[Array, ""]:
        state, taken, target = draw(key)
        errors = criticize(trainer.environment, network, state) - target[..., None]
        return jnp.mean(jnp.where(taken[:, None], errors, 0) ** 2)

    return trainer.fit(critic, loss, key)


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


def lambda_returns(
    player: Int[Array, "T B"],
    values: Float[Array, "T B"],
    payoffs: Float[Array, "B P"],
    trace_decay: ArrayLike,
) -> Float[Array, "T B"]:
    """At each step, a mix of the mover's ``values`` at its own later steps and its payoff."""

    def look_back(ahead: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        mover, value = step
        mixed = (1 - trace_decay) * value[:, None] + trace_decay * ahead
        moves = mover[:, None] == jnp.arange(ahead.shape[1])
        return jnp.where(moves, mixed, ahead), of_mover(ahead, mover)

    return scan_steps(look_back, payoffs, (player, values), reverse=True)
