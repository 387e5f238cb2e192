"""Between the policies of a subgame, its gadget and a larger game, for one game or a batch.

The opponent's best response in the whole game meets a subgame only through the counterfactual
value of entering it after each of its own pasts. A policy that raises none of these is safe.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.batching import over_batch
from jaxgames.core.cuts import Gadget
from jaxgames.policies.subgames import place_rows, take_rows, with_beliefs

Values = Float[Array, "*#batch choices"]

_ENTER = 1


def entry_values(gadget: Gadget, subgame: jg.Game, policy: jg.Policy, opponent: int) -> Values:
    """What the opponent's best response to a policy of the subgame wins after each choice."""

    def one(subgame: jg.Game, policy: jg.Policy) -> Float[Array, " choices"]:
        game = gadget.make(subgame, jnp.zeros(len(gadget.choices), subgame.dtype))
        blanks = (jnp.zeros(own.shape, game.dtype) for own in game.treeplexes)
        tables = map(place_rows, blanks, gadget.rows, policy)
        policies = [sweeps.from_dense(game, p, own) for p, own in enumerate(tables)]
        payoffs = sweeps.across(game, opponent, sweeps.plans_of(game, policies))
        best = sweeps.to_dense(game, opponent, sweeps.up_max(game, opponent, payoffs))
        return jnp.where(gadget.choices < 0, 0, best[gadget.choices, _ENTER])

    return over_batch(one, (subgame, policy), (subgame.batch_shape, policy[0].shape[:-2]))


def gadget_game(gadget: Gadget, subgame: jg.Game, offers: Values) -> jg.Game:
    """The gadget in which leaving wins those values."""
    return over_batch(gadget.make, (subgame, offers), (subgame.batch_shape, offers.shape[:-1]))


def excess(
    won: Float[Array, "... choices"], offers: Values, reach: Float[Array, "*#batch"]
) -> Float[Array, "..."]:
    """The most that the opponent gains in the whole game, where entry values have risen."""
    return reach * jnp.maximum(won - offers, 0).sum(-1)


def part_of(subgame: jg.Game, policy: jg.Policy, rows: tuple[Int[Array, " _"], ...]) -> jg.Policy:
    """The subgame's policy, from those rows of a larger game's."""

    def one(policy: jg.Policy) -> jg.Policy:
        return tuple(map(take_rows, policy, rows, subgame.treeplexes))

    return over_batch(one, (policy,), (policy[0].shape[:-2],))


def spliced(
    table: Float[Array, "... I A"], rows: Int[Array, " rows"], part: Float[Array, "*batch rows _"]
) -> Float[Array, "*batch I A"]:
    """One player's table with the subgame's part in place."""
    return over_batch(place_rows, (table, rows, part), (table.shape[:-2], (), part.shape[:-2]))


def believed(make: Any, game: jg.Game, blueprint: jg.Policy, opponent: int) -> jg.Game:
    """The subgame with the blueprint's beliefs; with any past of an opponent who never comes."""

    def one(game: jg.Game, blueprint: jg.Policy) -> jg.Game:
        subgame, reach = with_beliefs(make, game, blueprint)
        uninformed, _ = with_beliefs(make, game, blueprint, opponent)
        return jax.tree.map(lambda x, y: jnp.where(reach > 0, x, y), subgame, uninformed)

    return over_batch(one, (game, blueprint), (game.batch_shape, blueprint[0].shape[:-2]))


def assessed(
    game: jg.Game, policy: jg.Policy
) -> tuple[Float[Array, "*batch P"], Float[Array, "*batch"]]:
    """The values and NashConv, from one pass over what may be a very large game."""

    def one(game: jg.Game, policy: jg.Policy) -> tuple[Float[Array, " P"], Float[Array, ""]]:
        values, gains = sweeps.values_and_gains(game, sweeps.policy_vectors(game, policy))
        return values, gains.sum()

    return over_batch(one, (game, policy), (game.batch_shape, policy[0].shape[:-2]))
