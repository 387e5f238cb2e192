"""Finds the environment of a game, and checks that a policy fits it."""

import functools
from typing import Any, overload

import jax
import jax.numpy as jnp
import numpy as np

from jaxgames.core.abilities import Playable, need
from jaxgames.core.environment import Environment, TabularEnvironment
from jaxgames.core.game import Game
from jaxgames.core.numbers import check_distributions, finite_array
from jaxgames.core.policy_checks import TOLERANCE, Policy, checked_policy
from jaxgames.errors import GameError, kind_of
from jaxgames.tracing import is_visible, nan_unless


@overload
def environment(game: Game) -> TabularEnvironment: ...
@overload
def environment(game: Environment) -> Environment: ...
def environment(game: Game | Environment) -> Environment:
    """The game as something to be played by sampling. An environment is returned as it is.

    That of a compiled game is a ``TabularEnvironment``.
    """
    if isinstance(game, Environment):
        return game
    if not isinstance(game, Game):
        raise GameError(f"expected a Game or an Environment, not {kind_of(game)}")
    if game.batch_shape:
        raise GameError("an environment plays one game; use jax.vmap over a batch of games")
    if not any(len(legal) for legal in game.legal):
        raise GameError("no player ever moves in this game, so there is nothing to play")
    built = need(game, Playable).build_environment()
    if game.operator is not None:  # In a solver's loop, where NashConv reports a NaN.
        return built
    # A draw from probabilities that are NaN would pass for a sound one.
    xp = np if is_visible(game) else jnp
    sound = xp.all(xp.stack([~xp.isnan(xp.asarray(x)).any() for x in jax.tree.leaves(game)]))
    return built if xp is np and sound else nan_unless(sound, built)


def checked_table(game: Game | Environment, policy: Any) -> Policy:
    """A policy with one array per player. A traced row that is no distribution becomes NaN."""
    if isinstance(game, Game):
        return checked_policy(game, policy, batched=False)
    if not isinstance(game, TabularEnvironment):
        raise GameError(
            f"the infosets of a {type(game).__name__} cannot be listed, so a policy for it needs "
            f"apply(features, legal); a {type(policy).__name__} has none"
        )
    if not isinstance(policy, tuple | list):
        raise GameError(f"a policy is a tuple of arrays, not a {type(policy).__name__}")
    rows = tuple(finite_array(own, f"the policy of player {p}") for p, own in enumerate(policy))
    if (shapes := tuple(own.shape for own in rows)) != game.policy_shapes:
        raise GameError(f"a policy must have the shapes {game.policy_shapes}, not {shapes}")
    with jax.ensure_compile_time_eval():
        masks = game.split(game.legal_table)
    return tuple(
        check_distributions(own, legal, functools.partial(_place, player), TOLERANCE)
        for player, (own, legal) in enumerate(zip(rows, masks, strict=True))
    )


def _place(player: int, index: tuple[int, ...]) -> str:
    return f"the probabilities of player {player} in row {index[-1]}"
