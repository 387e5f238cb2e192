"""Plays two hold'em policies against each other on duplicate deals."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxgames.core.environment import Observation
from jaxgames.core.policy_checks import TOLERANCE
from jaxgames.errors import GameError, unknown_name
from jaxgames.games.arguments import whole_number
from jaxgames.playing.episodes import FEWEST_SAMPLES, margin_of, play
from jaxgames.poker.holdem import CALL, RAISE, LimitHoldem

_DEALS_AT_ONCE = 1024


class Match(NamedTuple):
    """What a policy won, in thousandths of a big blind per hand (mbb/h).

    Attributes:
        mbb_per_hand: The mean over both seats.
        margin: Half the width of the 95% confidence interval.
        deals: How many deals were played, each once from either seat.
    """

    mbb_per_hand: float
    margin: float
    deals: int

    def __str__(self) -> str:
        return f"{self.mbb_per_hand:+,.0f} ± {self.margin:,.0f} mbb/h"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Baseline:
    """Ignores its cards. It calls where none of its preferred actions is legal."""

    preferred: Bool[np.ndarray, " A"]

    def apply(self, features: Array, legal: Bool[Array, "*B A"]) -> Float[Array, "*B A"]:
        chosen = legal & self.preferred
        chosen |= ~chosen.any(axis=-1, keepdims=True) & (np.arange(3) == CALL)
        return chosen / chosen.sum(axis=-1, keepdims=True)


BASELINES = {
    "always_call": _Baseline(np.arange(3) == CALL),
    "always_raise": _Baseline(np.arange(3) == RAISE),
    "uniform": _Baseline(np.ones(3, bool)),
}
"""The simple players of ``head_to_head``, by name."""


def head_to_head(
    environment: LimitHoldem,
    policy: Any,
    opponent: Any,
    *,
    key: PRNGKeyArray,
    deals: int = 20_000,
) -> Match:
    """What ``policy`` wins from ``opponent`` in limit hold'em.

    Each deal is played twice with the seats swapped, which cancels much of the luck of the cards.

    Args:
        environment: The game, from ``limit_holdem``.
        policy: A pytree with ``apply(features, legal)``, such as a learner's result; or one of
            "always_call", "always_raise" and "uniform".
        opponent: Likewise.
        key: Drives the deals and the players.
        deals: How many deals to play, at least 100.
    """
    if not isinstance(environment, LimitHoldem):
        raise GameError(
            f"head_to_head plays limit_holdem, not a {type(environment).__name__}; "
            "expected_values is exact on a compiled game"
        )
    deals = whole_number("head_to_head", "deals", deals, FEWEST_SAMPLES)
    players = _resolve(policy), _resolve(opponent)
    keys = jax.random.split(key, math.ceil(deals / _DEALS_AT_ONCE))
    blocks = [_play_duplicate(environment, players, key) for key in keys]
    won = 1000 * np.concatenate(blocks, dtype=np.float64)[:deals]
    if np.isnan(won).any():
        raise GameError("head_to_head: a policy gave probabilities that are no distribution")
    return Match(float(won.mean()), float(margin_of(won)), deals)


def _resolve(policy: Any) -> Any:
    if isinstance(policy, str):
        if policy not in BASELINES:
            raise unknown_name("baseline", policy, BASELINES)
        return BASELINES[policy]
    if not hasattr(policy, "apply"):
        raise GameError(
            f"a policy needs apply(features, legal); a {type(policy).__name__} has none"
        )
    return policy


@jax.jit
def _play_duplicate(
    environment: LimitHoldem, players: tuple[Any, Any], key: PRNGKeyArray
) -> Float[Array, " deals"]:
    """The first player's mean winnings over the two seats, for each deal of a block."""
    first, second = (environment.lookup(player.apply, _DEALS_AT_ONCE) for player in players)

    def winnings(seat: Array) -> Array:
        def behaviour(observations: Observation, mover: Array) -> Array:
            return jnp.where((mover == seat)[:, None], first(observations), second(observations))

        episodes = play(environment, behaviour, key, _DEALS_AT_ONCE)
        rows = episodes.probabilities
        is_distribution = (abs(rows.sum(-1) - 1) <= TOLERANCE) & (rows >= -TOLERANCE).all(-1)
        sound = (is_distribution | (episodes.player < 0)).all(axis=0)
        return jnp.where(sound, episodes.returns[:, seat], jnp.nan)

    return jax.lax.map(winnings, jnp.arange(2)).mean(axis=0)
