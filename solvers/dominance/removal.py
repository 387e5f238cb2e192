"""Finds dominated strategies and actions, and removes them round by round (Gibson 2013)."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

import jaxgames as jg
from jaxgames.core.abilities import Prunable, need, sequences_at_terminals
from jaxgames.core.policy_checks import checked_policy
from jaxgames.errors import kind_of
from jaxgames.normal_forms.plan_space import PlanSpace
from jaxgames.tracing import is_visible
from solvers.dominance.contest import Plan, find_dominator
from solvers.dominance.remainder import Remainder

_MOST_LINES, _MOST_INFOSETS = 40, 4
MAX_TERMINALS_OF_MANY_PLAYERS = 100_000


class Removal(NamedTuple):
    """One dominated action, and its certificate.

    Attributes:
        round: When it went, from 1. It is dominated in the game that the earlier rounds left.
        player: Whose action it is.
        infoset: Where it is taken.
        action: Its label.
        strict: Whether ``dominator`` is better against all play that leads to the infoset, and
            not only never worse and sometimes better.
        dominator: ``{infoset: {action: probability}}`` from that infoset on: a way to play that
            beats the action, however the player would go on after it.
    """

    round: int
    player: int
    infoset: str
    action: str
    strict: bool
    dominator: dict[str, dict[str, float]]

    def __str__(self) -> str:
        plays = [f"{_mixture(row)} at {name!r}" for name, row in self.dominator.items()]
        if len(plays) > _MOST_INFOSETS:
            plays[_MOST_INFOSETS:] = [f"and so on at {len(plays) - _MOST_INFOSETS:,} more"]
        return (
            f"round {self.round}, player {self.player}: {self.action!r} at {self.infoset!r} is "
            f"{'strictly' if self.strict else 'weakly'} dominated by {'; '.join(plays)}"
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    """A game without its iteratively dominated actions. ``print`` lists them.

    Attributes:
        game: The smaller game. Infosets to which only removed actions lead are gone too.
        removals: The dominated actions, in the order of removal.
        kept: Per player, the actions of the original game that were not removed.
        original: The game that was reduced.
        weak: Whether weakly dominated actions were removed too.
    """

    game: jg.Game
    removals: tuple[Removal, ...]
    kept: tuple[Bool[np.ndarray, "I A"], ...]
    original: jg.Game
    weak: bool

    def lift(self, policy: jg.Policy) -> jg.Policy:
        """A policy of the smaller game as one of the original, with the same payoffs.

        An equilibrium lifts to an equilibrium. Infosets that are gone get their kept actions with
        equal probability.
        """
        game, lifted = self.original, []
        for player, rows in enumerate(checked_policy(self.game, policy)):
            mask, legal = self.kept[player], self.game.legal[player]
            row_of = game.treeplex(player).row_of
            origin = np.array([row_of[name] for name in self.game.infosets(player)], int)
            even = jnp.asarray(mask / mask.sum(1, keepdims=True), game.dtype)
            row, column = np.nonzero(mask[origin])
            table = jnp.broadcast_to(even, rows.shape[:-2] + even.shape)
            lifted.append(
                table.at[..., origin[row], column].set(rows[..., legal].astype(game.dtype))
            )
        return game.complete(tuple(lifted))

    def __repr__(self) -> str:
        return f"<Reduction: {self._headline()}>"

    def __str__(self) -> str:
        lines = [str(removal) for removal in self.removals[:_MOST_LINES]]
        if len(self.removals) > _MOST_LINES:
            lines.append(f"and {len(self.removals) - _MOST_LINES:,} more")
        return "\n  ".join([self._headline(), *lines])

    def _headline(self) -> str:
        kind = "weakly" if self.weak else "strictly"
        if not self.removals:
            return f"no action is {kind} dominated"
        before, after = (sum(map(np.sum, game.legal)) for game in (self.original, self.game))
        return (
            f"{_counted(len(self.removals), f'{kind} dominated action')} removed in "
            f"{_counted(self.removals[-1].round, 'round')}; {after:,} of {before:,} are left"
        )


def _mixture(row: dict[str, float]) -> str:
    if len(row) == 1:
        return repr(*row)
    return " + ".join(f"{share:.3g} {label!r}" for label, share in row.items())


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
    reduced = need(game, Prunable).restricted(masks, name) if removals else game
    return Reduction(reduced, tuple(removals), masks, game, weak)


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
    terminals = sequences_at_terminals(game).shape[1]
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
