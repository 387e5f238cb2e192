"""A game with locked infosets."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgames.core.abilities import ListsTerminals, Playable, Prunable, Storable, deep_reach, need
from jaxgames.core.game import FORMS, Game, RowReader, register_form
from jaxgames.core.numbers import check_batch_fits, check_distributions
from jaxgames.core.policy_checks import TOLERANCE, Policy
from jaxgames.errors import GameError
from jaxgames.forms.locked.environment import LockedEnvironment
from jaxgames.forms.locked.operator import InPlaceOperator, LockedOperator
from jaxgames.forms.locked.structure import LockedStructure, LockedTreeplex, locked_structure
from jaxgames.forms.locked.subgames import cut_locked
from jaxgames.layouts.gathers import take
from jaxgames.layouts.layout import Vector
from jaxgames.policies.plans import policy_bytes
from jaxgames.rules.tree import Labels
from jaxgames.sweeps import underflow, vectors
from jaxgames.sweeps.down_across_up import down
from jaxgames.sweeps.vectors import Vectors


@register_form
class LockedGame(Game):
    """A game in which some infosets are played with given probabilities, as if by chance.

    Attributes:
        base: The game without locks. Its policies are also this game's.
        probabilities: Per player, the locked rows, and zero in the free ones.
    """

    structure: LockedStructure
    base: Game
    probabilities: Policy

    form: ClassVar[str] = "locked"
    cut = cut_locked

    @classmethod
    def example(cls) -> Game:
        base = FORMS["tree"].example()
        rows = [np.array([[0.3, 0.7], [0, 0]]), np.zeros((1, 2))]
        return cls.on_base(locked_structure(base.structure, [x.any(1) for x in rows]), base, rows)

    @property
    def unlocked(self) -> Game:
        return self.base

    @property
    def locked(self) -> tuple[Bool[np.ndarray, " _"], ...]:
        return self.structure.locked

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.base.batch_shape

    @property
    def payoffs(self) -> Float[Array, "*batch P Z"]:
        return self.base.payoffs

    @property
    def chance(self) -> Float[Array, "*batch C O"]:
        return self.base.chance

    @property
    def lists_payoffs(self) -> bool:
        return self.base.lists_payoffs

    def with_payoffs(self, payoffs: Any) -> Self:
        return self.on_base(self.structure, self.base.with_payoffs(payoffs), self.probabilities)

    def with_chance(self, chance: Any) -> Self:
        return self.on_base(self.structure, self.base.with_chance(chance), self.probabilities)

    def with_parameters(self, /, **values: Any) -> Self:
        return self.on_base(self.structure, self.base.with_parameters(**values), self.probabilities)

    def _without_parameters(self) -> Self:
        return dataclasses.replace(self, base=self.base._without_parameters())

    @classmethod
    def on_base(cls, structure: LockedStructure, base: Game, probabilities: Sequence[Any]) -> Self:
        """Gives the probabilities the float type and the batch axes of ``base``."""
        check_batch_fits(base.batch_shape, policy_bytes(base))
        tables = tuple(
            jnp.broadcast_to(jnp.asarray(rows, base.dtype), base.batch_shape + rows.shape[-2:])
            for rows in probabilities
        )
        return cls(structure=structure, base=base, probabilities=tables)

    def payoff_bounds(self) -> Float[Array, "P 2"]:
        return self.base.payoff_bounds()

    def is_constant_sum(self) -> Bool[Array, "*batch"]:
        return self.base.is_constant_sum()

    def complete(self, policy: Policy) -> Policy:
        """The policy with the locked rows at their probabilities."""
        return tuple(
            jnp.where(locked[:, None], given, rows)
            for locked, given, rows in zip(self.locked, self.probabilities, policy, strict=True)
        )

    def complete_rows(self, read: RowReader) -> RowReader:
        def completed(player: int, index: Any) -> np.ndarray:
            given = np.asarray(self.probabilities[player])[index]
            return np.where(self.locked[player][index][..., None], given, read(player, index))

        return completed

    def build_operator(self) -> LockedOperator:
        weights = tuple(
            self._weights(p) if rows.any() else None for p, rows in enumerate(self.locked)
        )
        if not self.structure.in_place:
            return LockedOperator(self.structure, self.base.build_operator(), weights)
        fixed = Vectors(self._locks_or(-1, p) for p in range(self.num_players))
        return InPlaceOperator(self.structure, self.base.build_operator(), weights, fixed)

    def terminal_sequences(self) -> Int[np.ndarray, "P Z"]:
        pairs = zip(self.treeplexes, self._listed.terminal_sequences(), strict=True)
        return np.stack(
            [
                own.last_free[ends] if isinstance(own, LockedTreeplex) else ends
                for own, ends in pairs
            ]
        )

    def weighted_terminals(self) -> tuple[Float[Array, "P Z"], Float[Array, " Z"]]:
        payoffs, reach = self._listed.weighted_terminals()
        for player, sequences in enumerate(self._listed.terminal_sequences()):
            reach *= take(vectors.to_sequences(self.base, player, self._weights(player)), sequences)
        return payoffs, reach

    def infosets(self, player: int) -> Labels:
        return self.base.infosets(player)

    def infoset_name(self, player: int, row: int) -> str:
        return self.base.infoset_name(player, row)

    def deep_reach(self) -> underflow.Probabilities | None:
        if (chance := deep_reach(self.base)) is None:
            return None
        fraction, power = chance
        for player, ends in enumerate(self._listed.terminal_sequences()):
            fractions, powers = underflow.long_plan(self.base, player, self._locks_or(1, player))
            fraction, power = fraction * fractions[ends], power + powers[ends]
        return fraction, power

    def select_infosets(self, player: int, pattern: str) -> Sequence[int]:
        return self.base.select_infosets(player, pattern)

    def build_environment(self) -> LockedEnvironment:
        base = need(self.base, Playable).build_environment()
        return LockedEnvironment(base, base.join(self.probabilities))

    def restricted(self, kept: Sequence[Bool[np.ndarray, "_ _"]], name: str) -> Game:
        base, locked, tables = need(self.base, Prunable).restricted(kept, name), [], []
        for player, own in enumerate(base.treeplexes):
            rows = [self.treeplexes[player].row_of[infoset] for infoset in own.names]
            locked.append(self.locked[player][rows])
            tables.append(np.asarray(self.probabilities[player])[rows, : own.legal.shape[1]])
        return self.on_base(locked_structure(base.structure, locked), base, tables)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        structure, arrays = need(self.base, Storable).to_stored()
        for player, (locked, rows) in enumerate(zip(self.locked, self.probabilities, strict=True)):
            arrays |= {f"locked_{player}": locked, f"locked_policy_{player}": rows}
        return structure, arrays

    @property
    def _listed(self) -> ListsTerminals:
        return need(self.base, ListsTerminals)

    def _weights(self, player: int) -> Vector:
        return down(self.base, player, self._locks_or(1, player))

    def _locks_or(self, free: float, player: int) -> Vector:
        rows = jnp.where(self.locked[player][:, None], self.probabilities[player], free)
        return vectors.from_dense(self.base, player, rows, empty=free)


def with_stored_locks(game: Game, arrays: Mapping[str, np.ndarray]) -> Game:
    """Adds the locks among a file's arrays. No fingerprint covers them, so they are checked."""
    if not any(name.startswith("locked_") for name in arrays):
        return game
    masks = [arrays[f"locked_{player}"] for player in range(game.num_players)]
    tables = [arrays[f"locked_policy_{player}"] for player in range(game.num_players)]
    for mask, rows, own in zip(masks, tables, game.treeplexes, strict=True):
        fits = mask.shape == own.shape[:1] and rows.shape == game.batch_shape + own.shape
        if not (fits and mask.dtype == bool and not rows.any(where=~mask[:, None])):
            raise GameError("the file is damaged: its locks do not fit its game")
        for block, legal in own.legal_in_blocks():
            given = rows[..., block, :][..., mask[block], :]
            check_distributions(given, legal[mask[block]], lambda _: "its locks", TOLERANCE)
    return LockedGame.on_base(locked_structure(game.structure, masks), game, tables)
