"""A phantom game and its across sweep. Axis letters are those of ``structure``, L a batch."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.game import Game, register_form
from jaxgames.core.numbers import finite_array, replacement
from jaxgames.errors import GameError
from jaxgames.forms.phantom.board import HEX, Board
from jaxgames.forms.phantom.endings import Endings
from jaxgames.forms.phantom.environment import PhantomEnvironment
from jaxgames.forms.phantom.structure import Cut, PhantomStructure, phantom_structure
from jaxgames.forms.phantom.treeplex import START
from jaxgames.layouts.gathers import prepend, stored, sum_segments, take, total, weighted_total
from jaxgames.layouts.layout import Vector

Payoffs = Float[Array, "3 *L"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PhantomOperator:
    """The payoff operator of a ``PhantomGame``, whose fields it shares."""

    structure: PhantomStructure = dataclasses.field(metadata={"static": True})
    outcomes: Float[Array, "2 3 *L"]

    def values(self, player: int, plans: Sequence[Vector]) -> Vector:
        return self._apply(player, plans[1 - player], self.outcomes[player])

    def mass(self, player: int, plans: Sequence[Vector]) -> Vector:
        return self._apply(player, plans[1 - player], jnp.ones_like(self.outcomes[player]))

    def _apply(self, player: int, plan: Vector, payoffs: Payoffs) -> Vector:
        endings, cut = self.structure.tables
        values = _at_endings(endings, player, plan, payoffs)
        if cut is None:
            return values
        rows = (_for_second if player else _for_first)(cut, plan, payoffs)
        flat = [part.reshape(-1, *plan.shape[1:]) for part in rows]
        return values + sum_segments(cut.spread[player], prepend(0, *flat))


def _at_endings(endings: Endings, player: int, plan: Vector, payoffs: Payoffs) -> Vector:
    reach = jnp.concatenate([stored(total(take(plan, x))) for x in endings.slots[1 - player]])
    return sum_segments(endings.spread[player], prepend(0, take(payoffs, endings.outcome) * reach))


def _for_first(cut: Cut, plan: Vector, payoffs: Payoffs) -> list[Array]:
    """Player 0's rows: player 1's futures are summed, and then the pasts."""
    reach = stored(take(plan, cut.slots[1][0]))
    mixed = stored(sum_segments(cut.futures[0], prepend(0, *(own * reach for own in payoffs))))
    rows, start = [], 0
    for slots, fits in zip(cut.slots[0], cut.pasts, strict=True):
        part = mixed[start : start + len(slots) * len(fits)]
        part = part.reshape(len(slots), len(fits), *reach.shape[1:])
        rows.append(
            jnp.einsum("rkb...,kba->ra...", part, fits.astype(plan.dtype), precision="highest")
        )
        start += len(slots) * len(fits)
    return rows


def _for_second(cut: Cut, plan: Vector, payoffs: Payoffs) -> list[Array]:
    """Player 1's rows, by the transpose of each step of ``_for_first`` in reverse."""
    mixed = []
    for slots, fits in zip(cut.slots[0], cut.pasts, strict=True):
        reach = stored(take(plan, slots))
        part = jnp.einsum("ra...,kba->rkb...", reach, fits.astype(plan.dtype), precision="highest")
        mixed.append(part.reshape(len(slots) * len(fits), *part.shape[2:]))
    reach = stored(sum_segments(cut.futures[1], prepend(0, *mixed)))
    return [weighted_total(payoffs, reach.reshape(len(payoffs), -1, *reach.shape[1:]))]


WIN_OR_LOSE = ((1.0, -1.0, 0.0), (-1.0, 1.0, 0.0))


@register_form
class PhantomGame(Game):
    """Two players place stones on one board, and see only the cells that they have tried.

    Attributes:
        outcomes: Each player's payoff when player 0 wins, when player 1 does, and in a draw.
    """

    structure: PhantomStructure
    outcomes: Float[Array, "*batch 2 3"]

    form: ClassVar[str] = "phantom"
    way_to_a_tree: ClassVar[str] = 'take a small board, as in dark_hex(2, 2, form="tree")'

    @classmethod
    def example(cls) -> Game:
        return cls.of(Board(HEX, 2, 2, abrupt=True), "")

    @classmethod
    def of(cls, board: Board, name: str) -> Self:
        """A game in the default float type, in which the loser pays the winner 1."""
        outcomes = finite_array(np.array(WIN_OR_LOSE), "payoffs")
        return cls(structure=phantom_structure(board, name), outcomes=outcomes)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.outcomes.shape[:-2]

    @property
    def payoffs(self) -> Float[Array, "*batch 2 3"]:
        return self.outcomes

    @property
    def lists_payoffs(self) -> bool:
        return True

    def with_payoffs(self, payoffs: Any) -> Self:
        return dataclasses.replace(self, outcomes=replacement(payoffs, (2, 3), "payoffs"))

    def build_operator(self) -> PhantomOperator:
        return PhantomOperator(self.structure, self.outcomes)

    def build_environment(self) -> PhantomEnvironment:
        return PhantomEnvironment(self.outcomes, self.structure)

    def select_infosets(self, player: int, pattern: str) -> Sequence[int]:
        """Reads the row from the name, so that no names are listed."""
        self.treeplex(player)
        if (row := self.structure.treeplexes[player].row_named(pattern)) is None:
            raise GameError(
                f"unknown information set of player {player} {pattern!r}: a name is {START!r}, or "
                "tries after which the player may move again, such as 'a1+ b1-' for a stone in a1 "
                "and then a miss in b1"
            )
        return [row]

    def numbers(self) -> dict[str, Any]:
        return {"payoffs": self.outcomes}

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"board": dataclasses.asdict(self.structure.board)}, self.numbers()

    @classmethod
    def from_stored(cls, structure: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        game = cls.of(Board(**structure["board"]), structure["name"])
        return game.with_payoffs(arrays["payoffs"])
