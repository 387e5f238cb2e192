"""Fits a network to weighted examples, each of which is a row for an infoset."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

import jaxgames as jg
from jaxgames.layouts.gathers import padded_rows
from solvers.learning.learner import count
from solvers.learning.neural import Model, NeuralLearner
from solvers.learning.parts.choices import Legal, Row, log_softmax
from solvers.learning.parts.episodes import blank_observation
from solvers.learning.parts.memories import CircularMemory, Memory
from solvers.learning.parts.networks import Network

# Maps a network's outputs, the legal actions and the targets to each action's part of a loss.
Errors = Callable[[Row, Legal, Row], Row]


class Example(NamedTuple):
    """A row of values or probabilities for an observation. An empty slot has no weight."""

    observation: Any
    target: Row
    weight: Float[Array, "*B"]


def blank_example(environment: jg.Environment) -> Example:
    target = jnp.zeros(environment.num_actions, jnp.float32)
    return Example(blank_observation(environment), target, jnp.float32(0))


def live_batches(steps: Any, live: Bool[Array, "T B"], size: int) -> Callable[[PRNGKeyArray], Any]:
    """Draws ``size`` of the steps that took place, with replacement."""
    places = jnp.arange(live.size, dtype=jnp.int32)
    memory = CircularMemory.empty(places[0], live.size).add(places, live)
    columns = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), steps)

    def draw(key: PRNGKeyArray) -> Any:
        chosen = memory.sample(key, size)
        return jax.tree.map(lambda column: jnp.take(column, chosen, 0, mode="clip"), columns)

    return draw


def squared_errors(outputs: Row, legal: Legal, target: Row) -> Row:
    return jnp.where(legal, outputs - target, 0) ** 2


def cross_entropy(logits: Row, legal: Legal, target: Row) -> Row:
    return -target * log_softmax(logits, legal)


def merge(examples: Example, infosets: int) -> Example:
    """The weighted mean of each infoset's examples.

    A gradient that is affine in the target is the same on these as on all the examples.
    """
    weight = examples.weight[..., None]
    rows = jnp.concatenate([weight * examples.target, weight], axis=-1)
    sums = jnp.zeros((infosets, rows.shape[-1]), rows.dtype).at[examples.observation].add(rows)
    target, weight = sums[:, :-1], sums[:, -1]
    return Example(jnp.arange(infosets), target / jnp.where(weight > 0, weight, 1)[:, None], weight)


class RegressionLearner(NeuralLearner):
    """A learner that fits its networks to examples.

    Attributes:
        batch_size: Examples in a gradient step. If the game has no more infosets than this, a
            step takes all the examples at less cost, by merging those of each infoset.
    """

    batch_size: int = count()

    def regress(
        self,
        environment: jg.Environment,
        model: Model,
        examples: Memory | Example,
        errors: Errors,
        key: PRNGKeyArray,
        *,
        updates: int,
        learning_rate: Any,
    ) -> Model:
        """The model after some steps down the weighted mean of ``errors``.

        The examples are a memory, or steps ``[T, B]`` in which the padding has no weight.
        """
        draw = self._batches(environment, examples)

        def loss(network: Network, key: PRNGKeyArray) -> Float[Array, ""]:
            features, legal, target, weight, total = draw(key)
            return jnp.sum(weight[:, None] * errors(network(features), legal, target)) / total

        return self.fit(model, loss, key, updates=updates, learning_rate=learning_rate)

    def _batches(
        self, environment: jg.Environment, examples: Memory | Example
    ) -> Callable[[PRNGKeyArray], tuple[Array, ...]]:
        """Draws features, legal actions, targets, weights and their total."""

        def prepared(batch: Example) -> tuple[Array, ...]:
            observation, target, weight = batch
            features = jax.vmap(environment.features)(observation)
            total = jnp.where(weight.any(), weight.sum(), 1)
            return features, jax.vmap(environment.legal)(observation), target, weight, total

        if isinstance(environment, jg.TabularEnvironment) and (
            environment.num_infosets <= self.batch_size
        ):
            items = examples.items if isinstance(examples, Memory) else examples
            merged = merge(items, padded_rows(environment.num_infosets))
            # Rows past the last infoset have no weight.
            known = jnp.minimum(merged.observation, environment.num_infosets - 1)
            batch = prepared(merged._replace(observation=known))
            return lambda key: batch
        if isinstance(examples, Example):
            draw = live_batches(examples, examples.weight > 0, self.batch_size)
            return lambda key: prepared(draw(key))
        return lambda key: prepared(examples.sample(key, self.batch_size))
