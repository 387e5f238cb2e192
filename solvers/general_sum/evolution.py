"""The chain of α-Rank: a mutant appears in one population, and dies out or takes it over.

Axis letters: P players, N profiles in row-major order, or the agents of one population.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

import jaxgames as jg
from jaxgames.tracing import nan_unless
from solvers.general_sum import copies
from solvers.general_sum.markov_chain import stationary
from solvers.general_sum.rates import Graded, Rates
from solvers.general_sum.verdict import rounding_of


def of_game(
    game: jg.Game, alpha: Float[Array, ""], population: Float[Array, ""]
) -> Float[Array, "..."]:
    return of_profiles(game.payoffs, alpha, population, copies.owners_in(game))


def of_profiles(
    table: Float[Array, "P *profiles"],
    alpha: Float[Array, ""],
    population: Float[Array, ""],
    owners: copies.Owners,
) -> Float[Array, "*profiles"]:
    """With a population for each player. Copies of actions get no weight."""
    shape = table.shape[1:]
    actions = jnp.indices(shape).reshape(len(shape), -1)
    differs = actions[:, :, None] != actions[:, None]
    payoffs = table.reshape(len(shape), math.prod(shape))
    before = jnp.where(differs, payoffs[:, :, None], 0).sum(0)
    # No mutant leads from the real profiles to the others, so the chain leaves those for good.
    real = copies.merged(jnp.ones_like(table[0]), owners).ravel() > 0
    possible = (differs.sum(0) == 1) & (real | ~real[:, None])
    return _settled(before, possible, alpha, population).reshape(shape)


def of_agents(
    matrix: Float[Array, "N N"], alpha: Float[Array, ""], population: Float[Array, ""]
) -> Float[Array, " N"]:
    """With one population, in which a mutant's fitness is its payoff against a resident."""
    return _settled(matrix, ~jnp.eye(len(matrix), dtype=bool), alpha, population)


def _settled(
    before: Float[Array, "N N"],
    possible: Bool[Array, "N N"],
    alpha: Float[Array, ""],
    population: Float[Array, ""],
) -> Float[Array, " N"]:
    """``before[i, j]`` is what a resident earns that a move from i to j would replace.

    A mutant that gains g takes over with the probability (1 − e^(−αg)) / (1 − e^(−mαg)).
    """
    valid = (alpha >= 0) & (population >= 2) & jnp.isfinite(population) & jnp.isfinite(before).all()
    gains, doubt = before.T - before, jnp.maximum(rounding_of(before), rounding_of(before.T))
    gains = jnp.where(possible & (abs(gains) > doubt), gains, 0)
    # A power of two, so that sums of whole payoffs stay exact.
    unit = jnp.ldexp(jnp.ones_like(alpha), jnp.frexp(abs(gains).max())[1])
    gains, info = gains / unit, jnp.finfo(gains.dtype)
    alpha = jnp.clip(alpha * unit, info.eps**2, info.max**0.5)
    strength = jnp.maximum(alpha * abs(gains), info.eps**2)
    log = jnp.log(jnp.expm1(-strength) / jnp.expm1(-population * strength))
    rates = Rates(log, jnp.maximum(-gains, 0), jnp.where(gains < 0, doubt / unit, 0))
    return nan_unless(valid, stationary(Graded.only(rates, possible), alpha * (population - 1)))
