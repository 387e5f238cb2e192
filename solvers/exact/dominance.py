"""Finds dominated strategies and actions, and removes them round by round (Gibson 2013)."""

import itertools
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

import jaxgames as jg
from jaxgames.core.policy_checks import checked_policy
from jaxgames.errors import kind_of
from jaxgames.normal_forms.plan_space import PlanSpace
from jaxgames.tracing import is_visible
from solvers.exact.challenge import Plan, find_dominator
from solvers.exact.reduction import Reduction, Removal
from solvers.exact.remainder import Remainder

MAX_TERMINALS_OF_MANY_PLAYERS = 100_000


def remove_dominated(game: jg.Game, *, weak: bool = False) -> Reduction:
    """Removes every dominated action at once, again and again until there is none.

    An action is strictly dominated if one way to play from its infoset on avoids it, and earns more
    than every continuation of it against all play of the others that leads there. That way may be
    a mixture. In a normal-form game the actions are the pure strategies; for those of a tree, pass
    its ``reduced_normal_form``. A lead within the rounding of the game's numbers counts as a tie.

    Args:
        game: One tree or normal-form game. The work is on the host, so it cannot be traced.
        weak: Also remove actions against which one way to play never earns less, and sometimes
            more. That can remove equilibria, and what is left depends on the order of removal.

    Raises:
        GameError: The game is factored, or has three or more players and over 100,000 terminals;
            or a proof takes over 200,000 combinations of pure strategies.
    """
    remainder, removals = _whole(game), []
    for round_ in itertools.count(1):
        kept = tuple(own.copy() for own in remainder.kept)
        found = list(_dominated_actions(game, remainder, round_, weak=weak))
        if not found:
            break
        for sequence, removal in found:
            kept[removal.player][sequence] = False
            removals.append(removal)
        remainder = remainder.keeping(kept)
    masks = tuple(_table(game, player, own) for player, own in enumerate(remainder.kept))
    name = f"part of {game.name}" if game.name else ""
    return Reduction(
        game.restricted(masks, name) if removals else game, tuple(removals), masks, game, weak
    )


def dominating_policy(
    game: jg.Game, policy: ArrayLike, player: int, *, weak: bool = False
) -> Float[Array, "I A"] | None:
    """A policy that earns more than ``policy`` whatever the others do, or None if there is none.

    Args:
        game: One tree or normal-form game, within the limits of ``remove_dominated``.
        policy: One player's ``[infosets, actions]``, pure or mixed.
        player: Whose it is.
        weak: Settle for a policy that never earns less, and sometimes more.
    """
    remainder = _whole(game)
    space = PlanSpace.of(game, player)
    profile: list[Any] = [legal / legal.sum(1, keepdims=True) for legal in game.legal]
    profile[player] = policy
    rows = np.asarray(checked_policy(game, profile, batched=False)[player], float)
    plan = space.down(space.normalize(np.hstack([1, rows[game.legal[player]]])))
    contest = remainder.policy_contest(player, plan)
    found = find_dominator(contest, f"this policy of player {player}", weak=weak)
    if found is None:
        return None
    profile[player] = _table(game, player, space.normalize(found.plan))
    return game.complete(tuple(jnp.asarray(own, game.dtype) for own in profile))[player]


def _whole(game: jg.Game) -> Remainder:
    if not isinstance(game, jg.Game):
        raise jg.GameError(f"dominance needs a compiled Game, not {kind_of(game)}")
    if not is_visible(game) or game.batch_shape:
        raise jg.GameError("dominance takes one game on the host: no batch, jit, vmap or grad")
    terminals = game.terminal_sequences().shape[1]
    if game.num_players > 2 and terminals > MAX_TERMINALS_OF_MANY_PLAYERS:
        raise jg.GameError(
            f"with {game.num_players} players, dominance is limited to "
            f"{MAX_TERMINALS_OF_MANY_PLAYERS:,} terminals, but this game has {terminals:,}"
        )
    return Remainder.of(game)


def _dominated_actions(
    game: jg.Game, remainder: Remainder, round_: int, *, weak: bool
) -> Iterator[tuple[int, Removal]]:
    for player, space in enumerate(remainder.spaces):
        for sequence in remainder.suspects(player, weak=weak):
            infoset, action = _names(game, space, player, sequence)
            contest, sequences = remainder.action_contest(player, sequence)
            question = f"{action!r} of player {player} at {infoset!r}"
            if (found := find_dominator(contest, question, weak=weak)) is not None:
                table = _certificate(
                    game, space, player, sequences, contest.challenger.space, found.plan
                )
                yield sequence, Removal(round_, player, infoset, action, found.strict, table)


def _certificate(
    game: jg.Game,
    space: PlanSpace,
    player: int,
    sequences: Int[np.ndarray, " S"],
    part: PlanSpace,
    plan: Plan,
) -> dict[str, dict[str, float]]:
    """The actions that a plan over ``part`` of the player's ``sequences`` takes."""
    table: dict[str, dict[str, float]] = {}
    played = 1 + np.flatnonzero(plan[1:])
    for sequence, probability in zip(sequences[played], part.normalize(plan)[played], strict=True):
        infoset, action = _names(game, space, player, sequence)
        table.setdefault(infoset, {})[action] = float(probability)
    return table


def _names(game: jg.Game, space: PlanSpace, player: int, sequence: int) -> tuple[str, str]:
    row = space.owner[sequence]
    return game.infosets(player)[row], game.actions(player)[row][sequence - space.first[row]]


def _table(game: jg.Game, player: int, per_sequence: np.ndarray) -> np.ndarray:
    table = np.zeros(game.legal[player].shape, per_sequence.dtype)
    table[game.legal[player]] = per_sequence[1:]
    return table
