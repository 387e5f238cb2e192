"""Values, best responses and distances from equilibrium, for any number of players.

Each public function takes one game or a batch, with one policy or a batch of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxgames.core import deep, passes, vectors
from jaxgames.core.game import Game
from jaxgames.core.passes import payoff_scale
from jaxgames.core.policies import Policy, dense_policy, evaluate, plans_of
from jaxgames.core.policy_checks import checked_policy
from jaxgames.core.traversal import values_in_pieces
from jaxgames.core.vectors import Vector, Vectors
from jaxgames.errors import GameError
from jaxgames.tracing import is_visible, nan_unless


class BestResponse(NamedTuple):
    """A player's response, and the expected payoff that it earns."""

    policy: Float[Array, "*batch I A"]
    value: Float[Array, "*batch"]


def expected_values(game: Game, policy: Policy) -> Float[Array, "*batch P"]:
    """Each player's expected payoff."""
    return evaluate(_expected_values, game, checked_policy(game, policy))


def counterfactual_values(game: Game, policy: Policy) -> Policy:
    """Per player ``[I, A]``: each action's value times the reach of chance and the others."""
    return evaluate(_counterfactual_values, game, checked_policy(game, policy))


def action_values(game: Game, policy: Policy) -> Policy:
    """Per player ``[I, A]``: each action's value given that its infoset is reached.

    It is 0 where chance or the others never lead there.
    """
    return evaluate(_action_values, game, checked_policy(game, policy))


def reach_probabilities(game: Game, policy: Policy) -> tuple[Float[Array, "*batch I 2"], ...]:
    """Per player ``[I, 2]``: the player's own reach, and the reach of chance and the others."""
    return evaluate(_reach_probabilities, game, checked_policy(game, policy))


def best_response(
    game: Game, policy: Policy, player: int, *, temperature: ArrayLike | None = None
) -> BestResponse:
    """The best that ``player`` can do against the others' policies.

    Of equally good actions it takes the first. With a positive ``temperature`` it is the logit
    response over reduced pure strategies; ``value`` is still the plain expected payoff.
    """
    policy = checked_policy(game, policy)
    game.treeplex(player)
    if temperature is not None and np.ndim(temperature):
        raise GameError("the temperature must be one number; for several use jax.vmap")
    if temperature is not None and is_visible(temperature):
        if not float(temperature) >= 0:  # type: ignore[arg-type]
            raise GameError(f"the temperature must not be negative, but is {temperature}")
        if temperature == 0:
            temperature = None
    return evaluate(_best_response, game, policy, temperature, static=(int(player),))


def deviation_gains(game: Game, policy: Policy) -> Float[Array, "*batch P"]:
    """What each player would gain by switching to a best response. Never negative."""
    return evaluate(_deviation_gains, game, checked_policy(game, policy))


def nash_conv(game: Game, policy: Policy) -> Float[Array, "*batch"]:
    """The sum of the deviation gains: zero exactly at a Nash equilibrium."""
    return deviation_gains(game, policy).sum(-1)


def exploitability(game: Game, policy: Policy) -> Float[Array, "*batch"]:
    """The mean of the deviation gains."""
    return deviation_gains(game, policy).mean(-1)


def values_and_gains(
    game: Game, policies: Sequence[Vector]
) -> tuple[Float[Array, "P *L"], Float[Array, "P *L"]]:
    """Each player's expected payoff and deviation gain, from the vectors of a policy."""
    game = passes.prepare(game) if game.operator is None else game
    if all(found := [values_in_pieces(game, p, policies) for p in range(game.num_players)]):
        earned, most = jnp.array(found).swapaxes(0, 1)
        return earned, jnp.maximum(most - earned, 0)
    plans, values, gains = plans_of(game, policies), [], []
    for player, plan in enumerate(plans):
        payoffs, scale = passes.across_relative(game, player, plans), payoff_scale(game, player)
        values.append(scale.absolute((plan * payoffs).sum(0)))
        gain = (plan * shortfalls(game, player, payoffs)).sum(0)
        # A gain that is too small for the float type must not pass for none.
        least = jnp.where(gain > 0, jnp.finfo(gain.dtype).tiny, 0)
        gains.append(jnp.where(gain * scale.unit < least, least, gain * scale.unit))
    return jnp.stack(values), jnp.maximum(jnp.stack(gains), 0)


def shortfalls(game: Game, player: int, payoffs: Vector) -> Vector:
    """What each action gives away against its infoset's best, under best play from then on.

    Weighted by a plan they add up to its deviation gain, with no large totals to cancel.
    """
    values = passes.up_max(game, player, payoffs)
    return vectors.infoset_max(game, player, values) - values


def best_actions(game: Game, player: int, policies: Vectors, payoffs: Vector) -> Vector:
    """The pure best response to ``policies``, against which ``payoffs`` are the relative ones."""
    if (chance := game.deep_reach()) is None:
        return vectors.greedy(game, player, passes.up_max(game, player, payoffs))
    values = deep.rescaled_values(game, player, policies, chance, best=True)[0]
    return vectors.greedy(game, player, values)


def others_reach(game: Game, player: int, plans: Sequence[Vector], policy: Vector) -> Vector:
    """The reach of chance and the others at each infoset. Any own ``policy`` gives the same."""
    return passes.up(game, player, passes.across_mass(game, player, plans), policy)


@jax.custom_jvp
def conditional(values: Vector, reach: Vector) -> Vector:
    """``values / reach``, and 0 where the reach is 0."""
    return jnp.where(reach == 0, 0, values / jnp.where(reach == 0, 1, reach))


@conditional.defjvp
def _conditional_jvp(
    primals: tuple[Vector, Vector], tangents: tuple[Vector, Vector]
) -> tuple[Vector, Vector]:
    # JAX's rule for a quotient squares the reach, which underflows long before the reach does.
    ratio, reach = conditional(*primals), primals[1]
    return ratio, (tangents[0] - ratio * tangents[1]) * conditional(jnp.ones_like(reach), reach)


def _expected_values(game: Game, policies: Vectors) -> Float[Array, " P"]:
    game, plans = passes.prepare(game), plans_of(game, policies)
    offsets = jnp.array([payoff_scale(game, p).offset for p in range(game.num_players)], game.dtype)
    mass = (plans[0] * passes.across_mass(game, 0, plans)).sum()
    return _with_slope_of(values_and_gains(game, policies)[0], offsets * mass)


@jax.custom_jvp
def _with_slope_of(values: Float[Array, " P"], _: Float[Array, " P"]) -> Float[Array, " P"]:
    """The offset is earned with probability 1, but that has a slope in each single probability."""
    return values


_with_slope_of.defjvp(lambda primals, tangents: (_with_slope_of(*primals), jnp.add(*tangents)))


def _deviation_gains(game: Game, policies: Vectors) -> Float[Array, " P"]:
    return values_and_gains(game, policies)[1]


def _counterfactual_values(game: Game, policies: Vectors) -> Policy:
    plans = plans_of(game, policies)
    values = [
        passes.up(game, p, passes.across(game, p, plans), own) for p, own in enumerate(policies)
    ]
    return dense_policy(game, values)


def _others_reaches(game: Game, policies: Vectors) -> Policy:
    plans = plans_of(game, policies)
    return dense_policy(game, [others_reach(game, p, plans, own) for p, own in enumerate(policies)])


def _action_values(game: Game, policies: Vectors) -> Policy:
    game = passes.prepare(game)
    plans, chance, found = plans_of(game, policies), game.deep_reach(), []
    for player, policy in enumerate(policies):
        if chance is None:
            values = passes.up(game, player, passes.across_relative(game, player, plans), policy)
            reach = others_reach(game, player, plans, policy)
        else:
            values, reach = deep.rescaled_values(game, player, policies, chance, best=False)
        given = payoff_scale(game, player).absolute(conditional(values, reach))
        found.append(jnp.where(reach == 0, 0, given))
    return dense_policy(game, found)


def _reach_probabilities(game: Game, policies: Vectors) -> tuple[Float[Array, "I 2"], ...]:
    own = [
        vectors.to_sequences(game, p, plan)[game.treeplexes[p].parent]
        for p, plan in enumerate(plans_of(game, policies))
    ]
    pairs = zip(own, _others_reaches(game, policies), strict=True)
    return tuple(jnp.stack([mine, others[:, 0]], axis=-1) for mine, others in pairs)


def _best_response(
    game: Game, policies: Vectors, temperature: ArrayLike | None, player: int
) -> BestResponse:
    payoffs = passes.across_relative(game, player, plans_of(game, policies))
    scale = payoff_scale(game, player)
    response = best_actions(game, player, policies, payoffs)
    value = vectors.at_root(game, player, passes.up_max(game, player, payoffs))
    if temperature is not None:
        # A traced temperature may turn out to be zero, or below it.
        is_hard = temperature == 0
        logits = payoffs / (jnp.where(is_hard, 1, temperature) / scale.unit)
        soft = vectors.softmax(game, player, passes.up_soft(game, player, logits))
        earned = (passes.down(game, player, soft) * payoffs).sum(0)
        response = jnp.where(is_hard, response, soft)
        value = nan_unless(jnp.asarray(temperature) >= 0, jnp.where(is_hard, value, earned))
    profile = game.complete(dense_policy(game, policies.updated(player, response)))
    # Among values that are NaN, the first action would pass for the best.
    return BestResponse(nan_unless(~jnp.isnan(value), profile[player]), scale.absolute(value))
