"""What the removal of dominated actions returns."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

import jaxgames as jg
from jaxgames.core.policy_checks import checked_policy

_MOST_LINES, _MOST_INFOSETS = 40, 4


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
