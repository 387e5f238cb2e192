"""Sheriff (Farina et al. 2019): a smuggler haggles over a bribe."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from jaxgames.core.game import Game
from jaxgames.forms.tree.game import compile_description
from jaxgames.games.arguments import parameters, whole_number
from jaxgames.rules.array_rules import ArrayRules, Cases, describe, one_hot
from jaxgames.rules.builder import MAX_NODES
from jaxgames.rules.expressions import Number
from jaxgames.rules.tree import TERMINAL, Labels
from jaxgames.specification import canonical

_ANSWERS = ("pass", "inspect")
_MOST = 100


def sheriff(
    max_items: int = 3,
    max_bribe: int = 3,
    rounds: int = 4,
    *,
    item_value: float = 1,
    item_penalty: float = 2,
    sheriff_penalty: float = 3,
    max_nodes: int = MAX_NODES,
) -> Game:
    """Sheriff: a smuggler hides illegal items, and offers the sheriff a bribe not to look.

    Player 0, the smuggler, loads the cargo in secret. In each round the smuggler names a bribe and
    the sheriff answers ``"pass"`` or ``"inspect"``. Only the last round binds. The game is not
    zero-sum. An infoset's name is what the mover saw: ``"load 2, bribe 1, inspect"``. The value and
    the two penalties are parameters of the game.

    Args:
        max_items: The smuggler loads from 0 to this many items, at most 100.
        max_bribe: A bribe, paid if the cargo passes, is a whole number up to this, at most 100.
        rounds: How many bribes are named and answered.
        item_value: What the smuggler gains for each item that passes.
        item_penalty: What the smuggler pays the sheriff for each item that is found.
        sheriff_penalty: What the sheriff pays the smuggler for inspecting a cargo without any.
        max_nodes: The largest tree to build.
    """
    max_items = whole_number("sheriff", "max_items", max_items, 1, _MOST)
    max_bribe = whole_number("sheriff", "max_bribe", max_bribe, 0, _MOST)
    rounds = whole_number("sheriff", "rounds", rounds, 1)
    prices = parameters(
        "sheriff", item_value=item_value, item_penalty=item_penalty, sheriff_penalty=sheriff_penalty
    )
    name = canonical(
        "sheriff",
        max_items=(max_items, 3),
        max_bribe=(max_bribe, 3),
        rounds=(rounds, 4),
        item_value=(float(item_value), 1),
        item_penalty=(float(item_penalty), 2),
        sheriff_penalty=(float(sheriff_penalty), 3),
    )
    rules = _Sheriff(max_items, max_bribe, rounds, *prices)
    return compile_description(describe(rules, name, max_nodes))


class _States(NamedTuple):
    """``moves`` has the action of each turn: the load, then bribes and answers; -1 until made."""

    turn: Int[np.ndarray, " n"]
    moves: Int[np.ndarray, "n turns"]


@dataclasses.dataclass
class _Sheriff(ArrayRules[_States]):
    max_items: int
    max_bribe: int
    rounds: int
    item_value: Number
    item_penalty: Number
    sheriff_penalty: Number
    num_players = 2

    @functools.cached_property
    def actions(self) -> Labels:  # type: ignore[override]
        loads = (f"load {items}" for items in range(self.max_items + 1))
        return *loads, *(f"bribe {amount}" for amount in range(self.max_bribe + 1)), *_ANSWERS

    def count(self) -> Iterator[int]:
        yield 1
        yield (width := self.max_items + 1)
        for _ in range(self.rounds):
            yield (width := width * (self.max_bribe + 1))
            yield (width := width * len(_ANSWERS))

    def root(self) -> _States:
        return _States(np.zeros(1, np.int8), np.full((1, 1 + 2 * self.rounds), -1, np.int16))

    def mover(self, states: _States) -> Int[np.ndarray, " n"]:
        return np.where(states.turn > 2 * self.rounds, TERMINAL, self._kind(states) == 2)

    def legal(self, states: _States) -> Bool[np.ndarray, "n A"]:
        kinds = np.repeat(np.arange(3), [self.max_items + 1, self.max_bribe + 1, len(_ANSWERS)])
        return self._kind(states)[:, None] == kinds

    def play(self, states: _States, action: Int[np.ndarray, " n"]) -> _States:
        states.moves[np.arange(len(action)), states.turn] = action
        return _States(states.turn + 1, states.moves)

    def payoffs(self, states: _States) -> Cases:
        def pay(items: int, offer: int, answer: int) -> tuple[Number, Number]:
            if self.actions[answer] == "pass":
                bribe = offer - (self.max_items + 1)
                return items * self.item_value - bribe, bribe
            fine = items * self.item_penalty if items else -self.sheriff_penalty
            return -fine, fine

        return Cases.of(states.moves[:, [0, -2, -1]].T, pay)

    def view(self, states: _States) -> Int[np.ndarray, "k n"]:
        seen = states.moves[:, :-1].T + 1
        seen[0, self.mover(states) == 1] = 0
        return seen

    def names(self, views: Int[np.ndarray, "k n"]) -> list[str]:
        labels = self.actions
        return [", ".join(labels[a - 1] for a in own if a) or "start" for own in views.T.tolist()]

    def features(self, views: Int[np.ndarray, "k n"]) -> Shaped[np.ndarray, "n features"]:
        """The mover; the load, for the smuggler; each bribe and each answer."""
        moves, first_bribe = views.T - 1, self.max_items + 1
        return np.hstack(
            [
                one_hot((views[1:] > 0).sum(0) % 2, 2),
                one_hot(moves[:, 0], self.max_items + 1),
                one_hot(moves[:, 1::2] - first_bribe, self.max_bribe + 1),
                one_hot(moves[:, 2::2] - (first_bribe + self.max_bribe + 1), len(_ANSWERS)),
            ]
        )

    def _kind(self, states: _States) -> Int[np.ndarray, " n"]:
        """0 for the load, 1 for a bribe and 2 for an answer."""
        return np.where(states.turn == 0, 0, 2 - states.turn % 2)
