"""Rules that turn a row of numbers into a distribution over the legal actions."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

Row = Float[Array, "*B A"]
Legal = Bool[Array, "*B A"]


def uniform(legal: Legal) -> Row:
    return legal / legal.sum(-1, keepdims=True, dtype=jnp.float32)


def softmax(logits: Row, legal: Legal) -> Row:
    return jax.nn.softmax(logits, where=legal)


def log_softmax(logits: Row, legal: Legal) -> Row:
    """Zero on illegal actions, so that a weighted sum over a row stays finite."""
    return jnp.where(legal, jax.nn.log_softmax(logits, where=legal), 0)


def proportional(weights: Row, legal: Legal) -> Row:
    """Normalizes weights that are not negative. A row of zeros becomes uniform."""
    weights = jnp.where(legal, weights, 0)
    total = weights.sum(-1, keepdims=True)
    return jnp.where(total > 0, weights / jnp.where(total > 0, total, 1), uniform(legal))


def best_value(values: Row, legal: Legal) -> Float[Array, "*B"]:
    return values.max(-1, where=legal, initial=-jnp.inf)


def greedy(values: Row, legal: Legal) -> Row:
    """All weight on the first of the best legal actions."""
    best = jnp.where(legal, values, -jnp.inf).argmax(-1)
    return jax.nn.one_hot(best, values.shape[-1], dtype=values.dtype)


def boltzmann(values: Row, legal: Legal, temperature: ArrayLike) -> Row:
    """In proportion to ``exp(values / temperature)``; at 0, even among the best actions."""
    shortfall = values - best_value(values, legal)[..., None]
    return proportional(jnp.where(shortfall == 0, 1, jnp.exp(shortfall / temperature)), legal)


def explore(probabilities: Row, legal: Legal, epsilon: ArrayLike) -> Row:
    """Plays uniformly with probability ``epsilon``."""
    return (1 - epsilon) * probabilities + epsilon * uniform(legal)


def of_action(rows: Row, action: Array) -> Float[Array, "*B"]:
    """Each row's entry for its action."""
    return jnp.take_along_axis(rows, action[..., None], axis=-1, mode="clip")[..., 0]


def match_regrets(advantages: Row, legal: Legal) -> Row:
    """Regret matching. If every advantage is negative it takes the best action."""
    hopeless = jnp.all((advantages < 0) | ~legal, axis=-1, keepdims=True)
    matched = proportional(jnp.maximum(advantages, 0), legal)
    return jnp.where(hopeless, greedy(advantages, legal), matched)
