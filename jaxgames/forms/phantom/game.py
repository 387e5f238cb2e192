"""A phantom game as a form."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.game import Game, register_form
from jaxgames.core.numbers import finite_array, replacement
from jaxgames.errors import GameError
from jaxgames.forms.phantom.board import HEX, Board
from jaxgames.forms.phantom.environment import PhantomEnvironment
from jaxgames.forms.phantom.operator import PhantomOperator
from jaxgames.forms.phantom.structure import PhantomStructure, phantom_structure
from jaxgames.forms.phantom.treeplex import START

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
