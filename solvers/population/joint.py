"""Meta-strategies that draw all players' members together, and the responses to them.

With a correlated equilibrium as the meta-solver, PSRO is JPSRO (Marris et al. 2021).

Axis letters: P players, K slots, S a player's sequences, G the kinds of advice that a player hears.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from solvers.equilibria.profiles import incentives, log_prior, merged, welfare
from solvers.equilibria.ranking import rank_profiles
from solvers.numerics.interior_point import best_distribution
from solvers.numerics.linear_systems import dot
from solvers.population.oracles import best_plan
from solvers.population.population import Population

Joint = Float[Array, "*slots"]

# α-Rank's selection, per range of the empirical payoffs, and the size of its populations.
ALPHA, INDIVIDUALS = 1000.0, 50.0


class JointSolver(NamedTuple):
    """A meta-solver whose answer is a distribution over profiles of members.

    Attributes:
        coarse: Whether a player responds without knowing which of their own members was drawn.
        objective: That of the correlated equilibrium, or None for α-Rank.
    """

    coarse: bool
    objective: str | None

    def solve(self, population: Population) -> Joint:
        table = population.filled_payoffs()
        owners = list(population.owners(table.dtype))
        if self.objective is None:
            width = jnp.ptp(table.reshape(len(table), -1), 1).max()
            alpha, size = ALPHA / jnp.where(width > 0, width, 1), jnp.full_like(width, INDIVIDUALS)
            return rank_profiles(table, alpha, size, owners)
        entropy = self.objective == "entropy"
        scores = log_prior(table[0], owners) if entropy else welfare(table)
        found = best_distribution(incentives(table, self.coarse), scores.ravel(), entropy)
        return merged(found.distribution.reshape(scores.shape), owners)


JOINT = {
    "alpha_rank": JointSolver(True, None),
    "coarse": JointSolver(True, "entropy"),
    "coarse_welfare": JointSolver(True, "welfare"),
    "correlated": JointSolver(False, "entropy"),
    "correlated_welfare": JointSolver(False, "welfare"),
}


def marginals(joint: Joint) -> Float[Array, "P K"]:
    return jnp.stack([_by_advice(joint, p).sum(1) for p in range(joint.ndim)])


def best_responses(
    game: jg.Game, population: Population, joint: Joint, coarse: bool, fallback: Vectors | None
) -> tuple[Vectors, Bool[Array, ""]]:
    """Each player's best reply to the advice that leaves most to gain, and whether any gains."""
    best, gains = [], []
    for player in range(game.num_players):
        payoffs, gain = _deviations(game, population, joint, coarse, player)
        payoffs = payoffs[gain.argmax()]
        best.append(best_plan(game, player, payoffs, fallback))
        gains.append(gain.max() > 16 * jnp.finfo(game.dtype).eps * (best[-1] * abs(payoffs)).sum())
    return Vectors(best), jnp.stack(gains).any()


def gap(game: jg.Game, population: Population, joint: Joint, coarse: bool) -> Float[Array, ""]:
    """The correlated gap in the whole game, where a player may switch to any policy."""
    gains = [
        _deviations(game, population, joint, coarse, p)[1].sum() * sweeps.payoff_scale(game, p).unit
        for p in range(game.num_players)
    ]
    return jnp.stack(gains).sum()


def _deviations(
    game: jg.Game, population: Population, joint: Joint, coarse: bool, player: int
) -> tuple[Float[Array, "G S"], Float[Array, " G"]]:
    """Per advice, the payoffs of the sequences and the best gain, both times its probability."""
    others = [other for other in range(game.num_players) if other != player]
    weights = jnp.moveaxis(joint, player, 0)
    earned = _by_advice(joint * population.relative_payoffs(game)[player], player).sum(1)
    if coarse:
        weights, earned = weights.sum(0, keepdims=True), earned.sum(keepdims=True)

    def against(plans: Vectors, left: list[int], weights: Array) -> Vector:
        if not left:
            return weights * sweeps.across_relative(game, player, plans)
        other, stack = left[0], population.plans[left[0]]
        if len(left) == 1:
            # Payoffs are linear in a plan, so the last player's members mix before the sweep.
            mixed = plans.updated(other, dot(stack, weights))
            return sweeps.across_relative(game, player, mixed)
        each = lax.map(
            lambda x: against(plans.updated(other, x[0]), left[1:], x[1]), (stack.T, weights)
        )
        return each.sum(0)

    def best_value(payoffs: Vector) -> Float[Array, ""]:
        return sweeps.at_root(game, player, sweeps.up_max(game, player, payoffs))

    first = Vectors(stack[:, 0] for stack in population.plans)
    payoffs = jax.vmap(functools.partial(against, first, others))(weights)
    return payoffs, jnp.maximum(jax.vmap(best_value)(payoffs) - earned, 0)


def _by_advice(cells: Joint, player: int) -> Float[Array, "K others"]:
    return jnp.moveaxis(cells, player, 0).reshape(cells.shape[player], -1)
