"""Two arithmetics for the positive rates of a Markov chain: plain, and without underflow."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

# The cost of a rate of zero, and minus its logarithm. Sums of a few such stay finite.
NEVER = 1e15


class Rates(NamedTuple):
    """The numbers ``exp(log - sharpness * cost)``, which may be too small for any float.

    ``doubt`` is how far rounding may have moved the cost.
    """

    log: Float[Array, "*shape"]
    cost: Float[Array, "*shape"]
    doubt: Float[Array, "*shape"]


class Plain:
    """Rates as floats."""

    times = staticmethod(jnp.multiply)
    over = staticmethod(jnp.divide)
    plus = staticmethod(jnp.add)
    total = staticmethod(jnp.sum)

    def ones(self, like: Array) -> Array:
        return jnp.ones_like(like)

    def only(self, rates: Array, mask: Any) -> Array:
        return jnp.where(mask, rates, 0)

    def shares(self, rates: Array) -> Array:
        return rates / rates.sum()


class Graded(NamedTuple):
    """Rates as ``Rates``. Costs that only rounding tells apart stay tied at any sharpness."""

    sharpness: Float[Array, ""]

    def times(self, a: Rates, b: Rates) -> Rates:
        return Rates(a.log + b.log, a.cost + b.cost, jnp.maximum(a.doubt, b.doubt))

    def over(self, a: Rates, b: Rates) -> Rates:
        return Rates(a.log - b.log, a.cost - b.cost, jnp.maximum(a.doubt, b.doubt))

    def plus(self, a: Rates, b: Rates) -> Rates:
        cheaper = jax.tree.map(functools.partial(jnp.where, a.cost <= b.cost), a, b)
        return cheaper._replace(log=jnp.logaddexp(self._log(a, cheaper), self._log(b, cheaper)))

    def total(self, rates: Rates) -> Rates:
        cheapest = jax.tree.map(operator.itemgetter(rates.cost.argmin()), rates)
        return cheapest._replace(log=jax.nn.logsumexp(self._log(rates, cheapest)))

    def ones(self, like: Rates) -> Rates:
        return jax.tree.map(jnp.zeros_like, like)

    @staticmethod
    def only(rates: Rates, mask: Any) -> Rates:
        log, cost = jnp.where(mask, rates.log, -NEVER), jnp.where(mask, rates.cost, NEVER)
        return Rates(log, cost, jnp.where(mask, rates.doubt, 0))

    def shares(self, rates: Rates) -> Array:
        return jax.nn.softmax(self._log(rates, self.total(rates)))

    def _log(self, rates: Rates, cheaper: Rates) -> Array:
        """The ``log`` that the rates would have at the other's cost."""
        excess = rates.cost - cheaper.cost
        is_tied = excess <= jnp.maximum(rates.doubt, cheaper.doubt)
        return rates.log - self.sharpness * jnp.where(is_tied, 0, excess)
