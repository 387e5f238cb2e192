"""Policies and plans in the public view: per player, one ``[infosets, actions]`` array."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from jaxgames.core.batching import over_batch
from jaxgames.core.game import Game, check_is_game
from jaxgames.core.numbers import check_batch_fits
from jaxgames.core.policy_checks import Policy, checked_policy
from jaxgames.core.programs import run_compiled
from jaxgames.sweeps import vectors
from jaxgames.sweeps.down_across_up import plans_of
from jaxgames.sweeps.vectors import Vectors, dense_policy


def uniform_policy(game: Game) -> Policy:
    """Every legal action with equal probability."""
    check_is_game(game)
    check_batch_fits(game.batch_shape, policy_bytes(game))
    rows = [jnp.asarray(game.treeplex(p).uniform(game.dtype)) for p in range(game.num_players)]
    batch = game.batch_shape
    return game.complete(tuple(jnp.broadcast_to(own, batch + own.shape[-2:]) for own in rows))


def policy_bytes(game: Game) -> int:
    """The size of one game's policy."""
    return sum(math.prod(map(int, own.shape)) for own in game.treeplexes) * game.dtype.itemsize


def realization_plan(game: Game, policy: Policy) -> Policy:
    """Per player ``[I, A]``: the player's own probability of reaching and taking each action."""
    return evaluate(_realization_plan, game, checked_policy(game, policy))


def policy_from_plan(game: Game, plan: Policy) -> Policy:
    """The policy with this realization plan. It is uniform where the plan never reaches."""
    return evaluate(_policy_from_plan, game, checked_policy(game, plan, distributions=False))


def _realization_plan(game: Game, policies: Vectors) -> Policy:
    return dense_policy(game, plans_of(game, policies))


def _policy_from_plan(game: Game, plans: Vectors) -> Policy:
    policies = [vectors.normalize(game, p, plan) for p, plan in enumerate(plans)]
    return game.complete(dense_policy(game, policies))


def evaluate(
    function: Callable[..., Any], game: Game, policy: Policy, *rest: Any, static: tuple = ()
) -> Any:
    """Runs ``function(game, vectors, *rest, *static)`` compiled, over the axes of any batch."""
    return run_compiled(_evaluate, game, policy, *rest, metric=function, static=static)


def _evaluate(game: Game, policy: Policy, *rest: Any, metric: Callable, static: tuple) -> Any:
    def on_one_game(game: Game, policy: Policy) -> Any:
        own = Vectors(vectors.from_policy(game, p, rows) for p, rows in enumerate(policy))
        return metric(dataclasses.replace(game, operator=None), own, *rest, *static)

    return over_batch(on_one_game, (game, policy), (game.batch_shape, policy[0].shape[:-2]))
