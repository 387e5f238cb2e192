"""What is left of a game between two rounds of removal, and the contests that it holds.

Axis letters: P players, Z terminals, S sequences, K samples.
"""

import dataclasses
import functools
import math
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

import jaxgames as jg
from jaxgames.core.given import given_numbers
from jaxgames.normal_forms.exact_table import in_float64, without_offset
from jaxgames.normal_forms.plan_space import PlanSpace
from solvers.dominance.contest import NOISE, Contest, Side, random_plans, sequence_sums

_SAMPLES, _SAMPLES_AT_ONCE = 256, 32


@dataclasses.dataclass(frozen=True, eq=False)
class Remainder:
    """The terminals that can still be reached, and each player's sequences that are kept."""

    spaces: tuple[PlanSpace, ...]
    kept: tuple[Bool[np.ndarray, " S"], ...]
    ends: Int[np.ndarray, "P Z"]
    payoffs: Float[np.ndarray, "P Z"]
    chance: Float[np.ndarray, " Z"]
    precision: float

    @classmethod
    def of(cls, game: jg.Game) -> Self:
        with in_float64(game) as wide:
            form = jg.sequence_form(wide)
        spaces = tuple(PlanSpace.of(game, player) for player in range(game.num_players))
        payoffs, chance = np.asarray(form.payoffs), np.asarray(form.chance_reach)
        kept = tuple(np.ones(space.size, bool) for space in spaces)
        types = [x.dtype for x in given_numbers(game).values() if x.size]
        types += [game.dtype] if game.unlocked is not game else []  # That of the locks.
        precision = float(np.finfo(np.float32 if np.float32 in types else float).eps)
        return cls(spaces, kept, form.terminal_sequences, payoffs, chance, precision).keeping(kept)

    def keeping(self, kept: tuple[Bool[np.ndarray, " S"], ...]) -> Self:
        """The remainder with only these actions."""
        live = self.chance > 0
        for space, own, ends in zip(self.spaces, kept, self.ends, strict=True):
            live &= space.down(own)[ends] > 0
        ends, payoffs, chance = self.ends[:, live], self.payoffs[:, live], self.chance[live]
        return dataclasses.replace(self, kept=kept, ends=ends, payoffs=payoffs, chance=chance)

    def suspects(self, player: int, *, weak: bool) -> Int[np.ndarray, " suspects"]:
        """The sequences that may be dominated. A best response to any sampled play is not."""
        space, random = self.spaces[player], np.random.default_rng(0)
        reached = np.diff(self._terminals_after[player].indptr) > 0
        suspect = reached & (np.bincount(1 + space.owner, reached)[1 + space.owner] > 1)
        if not suspect.any():
            return np.flatnonzero(suspect)
        sides = [self._side(p, own, self.ends[p])[0] for p, own in enumerate(self.kept)]
        own, number = self._side(player, self.kept[player], self.ends[player])
        given, starts = self.payoffs[player], np.hstack([0, own.space.first])
        others = [side for other, side in enumerate(sides) if other != player]
        for _ in range(_SAMPLES // _SAMPLES_AT_ONCE):
            reaches = (random_plans(s.space, random, _SAMPLES_AT_ONCE)[s.ends] for s in others)
            reach = math.prod(reaches, start=self.chance[:, None])
            values, doubt = (
                own.space.up_max(sequence_sums(own, reach * numbers[:, None]))
                for numbers in (without_offset(given), self._rounding(given))
            )
            infoset = 1 + own.space.owner
            level = values + doubt >= np.maximum.reduceat(values - doubt, starts)[infoset]
            cleared = level & (np.add.reduceat(level, starts, dtype=int)[infoset] == 1)
            if not weak:
                # A tie rules out strict dominance only. Without any doubt it may be an underflow.
                cleared |= (values == np.maximum.reduceat(values, starts)[infoset]) & (doubt > 0)
            suspect &= ~cleared.any(1)[number]
        return np.flatnonzero(suspect)

    def action_contest(self, player: int, sequence: int) -> tuple[Contest, Int[np.ndarray, " S"]]:
        """An action against the others of its infoset; and the sequences of the challenger."""
        space, after = self.spaces[player], self._terminals_after[player]
        first = space.first[space.owner[sequence]]
        last = first + space.num_actions[space.owner[sequence]]
        terminals = after.indices[after.indptr[first] : after.indptr[last]]
        incumbent = np.repeat(np.arange(first, last), np.diff(after.indptr[first : last + 1]))
        incumbent, ends = incumbent == sequence, self.ends[player, terminals]

        # Earlier sequences have lower numbers.
        kept = self.kept[player] & (np.arange(space.size) >= first)
        kept[sequence] = False
        challenger, number = self._side(player, kept, np.where(incumbent, 0, ends))
        kept[:last] = False
        continuation = self._side(player, kept, np.where(incumbent, ends, 0))[0]
        shares = np.where(incumbent, -1.0, 1.0)
        contest = self._contest(player, challenger, continuation, terminals, shares)
        return contest, np.hstack([0, np.flatnonzero(number)])

    def policy_contest(self, player: int, plan: Float[np.ndarray, " S"]) -> Contest:
        """A plan against all others."""
        ends, nothing = self.ends[player], np.zeros(0, int)
        challenger = Side(self.spaces[player], np.append(ends, 0 * ends))
        continuation = Side(PlanSpace(nothing, nothing), 0 * challenger.ends)
        shares = np.append(np.ones(len(ends)), -plan[ends])
        terminals = np.tile(np.arange(len(ends)), 2)
        return self._contest(player, challenger, continuation, terminals, shares)

    def _contest(
        self,
        player: int,
        challenger: Side,
        continuation: Side,
        terminals: Int[np.ndarray, " Z"],
        shares: Float[np.ndarray, " Z"],
    ) -> Contest:
        opponents = tuple(
            self._side(other, kept, self.ends[other, terminals])[0]
            for other, kept in enumerate(self.kept)
            if other != player
        )
        given, reach = self.payoffs[player, terminals], shares * self.chance[terminals]
        numbers = (
            reach * without_offset(given),
            abs(reach) * self._rounding(given),
            np.maximum(-reach, 0),
        )
        return Contest(challenger, continuation, opponents, *numbers)

    def _rounding(self, payoffs: Float[np.ndarray, " Z"]) -> Float[np.ndarray, " Z"]:
        """A payoff was rounded once, and the reach of chance once for each of its factors."""
        of_reach = 2 * self.precision + 10 * NOISE
        return self.precision / 2 * abs(payoffs) + of_reach * abs(without_offset(payoffs))

    def _side(
        self, player: int, kept: Bool[np.ndarray, " S"], ends: Int[np.ndarray, " Z"]
    ) -> tuple[Side, Int[np.ndarray, " S"]]:
        """The player's choices that bear on these terminals, and their numbers among those."""
        space, number = self.spaces[player].part(self.spaces[player].around(ends, kept))
        return Side(space, number[ends]), number

    @functools.cached_property
    def _terminals_after(self) -> list[Any]:
        """Per player a sparse ``[S, Z]``: the terminals that follow each action."""
        import scipy.sparse

        tables = []
        for space, ends in zip(self.spaces, self.ends, strict=True):
            steps = [np.stack([ends, np.arange(len(ends))])[:, ends > 0]]
            while steps[-1].size:
                earlier = np.stack([space.previous[steps[-1][0]], steps[-1][1]])
                steps.append(earlier[:, earlier[0] > 0])
            cells = np.concatenate(steps, axis=1)
            entries = np.ones(cells.shape[1], bool), tuple(cells)
            tables.append(scipy.sparse.csr_array(entries, shape=(space.size, len(ends))))
        return tables
