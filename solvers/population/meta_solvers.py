"""From a population to a meta-strategy: each player's distribution over its members."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.tracing import varying
from solvers.general_sum.maximum_entropy import most_even_pair
from solvers.population.joint import JOINT
from solvers.population.population import Population
from solvers.population.replicator import ProjectedReplicator
from solvers.population.simplex import solve_matrix
from solvers.protocol.solver import Solver
from solvers.regret.cfr import RegretMatching

MetaStrategy = Float[Array, "P K"]

ITERATIVE = {"prd": ProjectedReplicator(), "regret_matching": RegretMatching()}
NAMES = ("nash", "nash_averaging", "uniform", *ITERATIVE, *JOINT)


def uniform(population: Population, dtype: jnp.dtype) -> MetaStrategy:
    """Every response so far with equal weight, repeated ones as often as they came."""
    counts = population.counts.astype(dtype)
    return counts / counts.sum(1, keepdims=True)


def nash(
    population: Population, previous: MetaStrategy, zero_sum: Bool[Array, ""], iterations: ArrayLike
) -> MetaStrategy:
    """An exact equilibrium if the game is ``zero_sum``, or else regret matching's estimate."""
    assert population.payoffs is not None
    # A loop of no steps costs nothing even under vmap, where a branch would run both sides.
    estimate = iterated(population, RegretMatching(), jnp.where(zero_sum, 0, iterations), None)
    if len(previous) != 2:
        return estimate
    rows, columns = (population.counts > 0) & zero_sum
    exact = solve_matrix(population.payoffs[0], (rows, columns), (previous[0], previous[1]))
    return jnp.where(zero_sum, jnp.stack(exact), estimate)


def iterated(
    population: Population, solver: Solver, iterations: ArrayLike, key: PRNGKeyArray | None
) -> MetaStrategy:
    """What any solver makes of the empirical game.

    It gets a game of fixed shape, in which the empty slots repeat the members in turn. Copies
    change no Nash equilibrium, nor the range or the sum of the payoffs.
    """
    game = sweeps.prepare(jg.normal_form(population.filled_payoffs()))
    state = varying(solver.init(game, key=key), game, iterations)
    state = lax.fori_loop(0, iterations, lambda _, state: solver.step(game, state), state)
    return _merged(population, jnp.concatenate(solver.policy(game, state)))


def nash_averaging(population: Population) -> MetaStrategy:
    """The equilibrium of greatest entropy of a two-player zero-sum game."""
    return _merged(population, jnp.stack(most_even_pair(population.filled_payoffs()[0])[:2]))


def _merged(population: Population, weights: MetaStrategy) -> MetaStrategy:
    return (population.owners(weights.dtype) * weights[:, None]).sum(-1)
