"""The stationary distribution of a Markov chain, however nearly that falls apart.

States are eliminated one by one (Grassmann, Taksar and Heyman 1985). That only adds, multiplies and
divides positive numbers, so no digits cancel, and the one danger is underflow.

Axis letters: N states.
"""

import functools
import itertools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxgames.tracing import varying

# The cost of a rate of zero, and minus its logarithm. Sums of a few such stay finite.
NEVER = 1e15
# A loop needs one shape, so the matrix shrinks in stages, of at least this many states.
STAGES, SHORTEST_STAGE = 3, 32
# How many moves away from the likeliest state the others may be, for plain floats to be trusted.
HORIZON = 32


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


def stationary(rates: Rates, sharpness: Float[Array, ""]) -> Float[Array, " N"]:
    """Of the chain with these rates ``[from, to]``, in which every state can reach the first.

    Plain floats are ten times faster, and solve a chain that differs by what underflows. That is
    harmless if some state is soon reached from everywhere (Cho and Meyer 2000).
    """
    plain, info = jnp.exp(rates.log - sharpness * rates.cost), jnp.finfo(sharpness.dtype)
    plain /= jnp.maximum(plain.sum(1).max(), 1)
    # A trickle to the first state, above all that underflows, leaves every state a way out.
    trickle = info.tiny**0.75
    found = _eliminated(Plain(), plain.at[:, 0].add(trickle), len(plain))
    trusted = _all_reach(plain, found.argmax(), HORIZON * trickle / info.eps)
    graded = Graded(sharpness)
    return lax.cond(trusted, lambda: found, lambda: _eliminated(graded, rates, len(plain)))


def _all_reach(moves: Float[Array, "N N"], goal: Int[Array, ""], least: float) -> Bool[Array, ""]:
    """Whether every state has that chance to reach the goal within the horizon."""
    is_goal = jnp.arange(len(moves)) == goal

    def further(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return carry[0] + 1, jnp.where(is_goal, 1, (moves * carry[1]).sum(1))

    first = varying((jnp.int32(0), is_goal.astype(moves.dtype)), moves)
    _, chances = lax.while_loop(lambda c: (c[0] < HORIZON) & (c[1].min() < least), further, first)
    return chances.min() >= least


def _eliminated(numbers: Any, rates: Any, n: int) -> Float[Array, " N"]:
    """The distribution, in the arithmetic of ``numbers``."""
    stages = int(np.clip(n // SHORTEST_STAGE, 1, STAGES))
    first, inflows = numbers.ones(_at(rates, 0)), []
    for high, low in itertools.pairwise(np.linspace(n, 1, stages + 1).astype(int).tolist()):
        rates, states = varying(_at(rates, np.s_[:high, :high]), first), np.arange(low, high)
        rates, found = lax.scan(functools.partial(_skip, numbers), rates, states, reverse=True)
        widen = functools.partial(jnp.pad, pad_width=((0, 0), (0, n - high)))
        inflows.append(jax.tree.map(widen, found))
    inflows = jax.tree.map(lambda *parts: jnp.concatenate(parts), *reversed(inflows))

    def restore(mass: Any, step: tuple[Array, Any]) -> tuple[Any, None]:
        state, inflow = step
        own = numbers.total(numbers.only(numbers.times(mass, inflow), jnp.arange(n) < state))
        return jax.tree.map(functools.partial(jnp.where, jnp.arange(n) == state), own, mass), None

    mass, _ = lax.scan(restore, varying(first, inflows), (jnp.arange(1, n), inflows))
    return numbers.shares(mass)


def _skip(numbers: Any, rates: Any, state: Int[Array, ""]) -> tuple[Any, Any]:
    """The chain that skips its last state, and that state's mass per unit of each other's."""
    left = jnp.arange(len(jax.tree.leaves(rates)[0])) < state
    out = numbers.only(_at(rates, state), left)
    inflow = numbers.only(numbers.over(_at(rates, np.s_[:, state]), numbers.total(out)), left)
    # Once nothing else reads the old matrix, XLA can update it in place.
    out, inflow = lax.optimization_barrier((out, inflow))
    return numbers.plus(rates, numbers.times(_at(inflow, np.s_[:, None]), out)), inflow


def _at(rates: Any, index: Any) -> Any:
    return jax.tree.map(operator.itemgetter(index), rates)
