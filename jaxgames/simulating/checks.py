"""Refuses a table of probabilities that does not fit the game that is played."""

import functools
from typing import Any

import jax

from jaxgames.core.environment import Environment, TabularEnvironment
from jaxgames.core.game import Game
from jaxgames.core.numbers import check_distributions, finite_array
from jaxgames.core.policies import Policy
from jaxgames.core.policy_checks import TOLERANCE, checked_policy
from jaxgames.errors import GameError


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
