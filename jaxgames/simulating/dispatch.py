"""Finds the environment of a game."""

from typing import overload

import jax
import jax.numpy as jnp
import numpy as np

from jaxgames.core.environment import Environment, TabularEnvironment
from jaxgames.core.game import Game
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
    built = game.build_environment()
    if game.operator is not None:  # In a solver's loop, where NashConv reports a NaN.
        return built
    # A draw from probabilities that are NaN would pass for a sound one.
    xp = np if is_visible(game) else jnp
    sound = xp.all(xp.stack([~xp.isnan(xp.asarray(x)).any() for x in jax.tree.leaves(game)]))
    return built if xp is np and sound else nan_unless(sound, built)
