"""Values given that an infoset is reached, in a game so deep that the reach itself underflows.

A probability is held as a fraction and a power of two. Each infoset then counts in the power of two
of its likeliest terminal, and the up sweep converts as it passes from one infoset to the next.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.core.abilities import sequences_at_terminals
from jaxgames.core.game import Game
from jaxgames.core.structure import Treeplex
from jaxgames.layouts.gathers import largest, multiply_long_paths, prepend, sum_segments, total
from jaxgames.layouts.layout import Columns, Legal, PerInfoset, Vector, masked
from jaxgames.layouts.ragged import path_product, ragged_sum
from jaxgames.sweeps import vectors
from jaxgames.sweeps.down_across_up import payoff_scale

Probabilities = tuple[Float[Array, " n"], Int[Array, " n"]]

_NEVER = -(2**30)


def long_plan(game: Game, player: int, policy: Vector) -> Probabilities:
    """The realization plan over the public sequences."""
    own = game.treeplex(player)
    paths = path_product(_parents(own), np.arange(own.num_sequences))
    return multiply_long_paths(paths, vectors.to_sequences(game, player, policy))


def rescaled_values(
    game: Game, player: int, policies: Sequence[Vector], chance: Probabilities, *, best: bool
) -> tuple[Vector, Vector]:
    """Relative counterfactual values and the others' reach, both in each infoset's own unit.

    The player goes on with a ``best`` response, or else with the policy.
    """
    own, ends, (fraction, power) = game.treeplex(player), sequences_at_terminals(game), chance
    for other, policy in enumerate(policies):
        if other != player:
            fractions, powers = long_plan(game, other, policy)
            fraction, power = fraction * fractions[ends[other]], power + powers[ends[other]]
    level = _levels(own, ends[player], jnp.where(fraction > 0, power, _NEVER))
    # A power is above its level only where the probability is zero.
    reach = jnp.ldexp(fraction, jnp.minimum(power - level[ends[player]], 64))
    steps = jnp.ldexp(jnp.ones((), game.dtype), level - level[_parents(own)])
    by_sequence = ragged_sum(ends[player], 1 + np.arange(len(reach)), own.num_sequences)

    def fold(legal: Legal, q: Columns, policy: Columns, step: Columns) -> PerInfoset:
        value = largest(masked(legal, q, -np.inf)) if best else total(q * policy)
        return value * step[0]

    def swept(weights: Float[Array, " Z"]) -> Vector:
        ending = sum_segments(by_sequence, prepend(0, weights))
        values, step = (vectors.from_sequences(game, player, x) for x in (ending, steps))
        return own.layout.up(fold, lambda q, _: q, values, policies[player], step)

    payoffs = payoff_scale(game, player).relative(game.payoffs[player])
    return swept(reach * payoffs), swept(reach)


def _parents(own: Treeplex) -> Int[np.ndarray, " sequences"]:
    return np.hstack([0, np.repeat(own.parent, own.num_actions)])


def _levels(
    own: Treeplex, ends: Int[np.ndarray, " Z"], powers: Int[Array, " Z"]
) -> Int[Array, " sequences"]:
    """Per sequence, the greatest power of any terminal after its infoset."""
    # The empty sequence has infoset 0 to itself.
    owner = np.repeat(np.arange(1 + len(own.parent)), np.hstack([1, own.num_actions]))
    above = np.hstack([0, owner[own.parent]])
    level = jnp.full(len(above), _NEVER, powers.dtype).at[owner[ends]].max(powers)
    while above.any():
        level, above = level.at[above].max(level), above[above]
    return level.at[0].max(level.max())[owner]
