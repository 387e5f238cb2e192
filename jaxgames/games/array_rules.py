"""Rules that act on every state of one depth at once, so that NumPy builds a tree level by level.

Axis letters: n states, A actions, O outcomes, P players, k the columns of a view.
"""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Bool, Int, Real, Shaped

from jaxgames.rules.expressions import Number
from jaxgames.rules.tree import Labels

States = TypeVar("States", bound=tuple[np.ndarray, ...])


class Cases(NamedTuple):
    """Payoffs that depend on parameters: a few rows of them, and the row of each state."""

    payoffs: list[Sequence[Number]]
    row: Int[np.ndarray, " n"]

    @classmethod
    def of(cls, facts: Int[np.ndarray, "k n"], pay: Callable[..., Sequence[Number]]) -> Self:
        """Calls ``pay`` once with each distinct column of ``facts``, which are not negative."""
        example, row = distinct(facts)
        return cls([pay(*column) for column in facts[:, example].T.tolist()], row)


class ArrayRules(abc.ABC, Generic[States]):
    """A game whose states are the rows of a named tuple of arrays.

    Chance is uniform over the possible outcomes, and no infoset spans two depths.

    Attributes:
        num_players: How many players there are, chance apart.
        actions: The label of every action in the game.
        outcomes: The label of every outcome of chance in the game.
    """

    num_players: int
    actions: Labels
    outcomes: Labels = ()

    @abc.abstractmethod
    def count(self) -> Iterator[int]:
        """Numbers that add up to the size of the tree, so that a huge one is refused early."""

    @abc.abstractmethod
    def root(self) -> States:
        """The one state in which play starts."""

    @abc.abstractmethod
    def mover(self, states: States) -> Int[np.ndarray, " n"]:
        """Who moves: a player, ``CHANCE`` or ``TERMINAL``."""

    @abc.abstractmethod
    def legal(self, states: States) -> Bool[np.ndarray, "n A"]:
        """The actions that the mover may take."""

    @abc.abstractmethod
    def play(self, states: States, action: Int[np.ndarray, " n"]) -> States:
        """The states after one action each. May overwrite ``states``."""

    def possible(self, states: States) -> Bool[np.ndarray, "n O"]:
        """The outcomes that chance may draw."""
        raise NotImplementedError

    def deal(self, states: States, outcome: Int[np.ndarray, " n"]) -> States:
        """The states after one outcome each. May overwrite ``states``."""
        raise NotImplementedError

    @abc.abstractmethod
    def payoffs(self, states: States) -> Real[np.ndarray, "n P"] | Cases:
        """What each player wins in terminal states."""

    @abc.abstractmethod
    def view(self, states: States) -> Int[np.ndarray, "k n"]:
        """All that the mover knows, as non-negative integers: equal views are one infoset."""

    @abc.abstractmethod
    def names(self, views: Int[np.ndarray, "k n"]) -> list[str]:
        """The name of each infoset."""

    @abc.abstractmethod
    def features(self, views: Int[np.ndarray, "k n"]) -> Shaped[np.ndarray, "n features"]:
        """Each infoset as input for a network. It sees only the views, so it leaks nothing."""


def distinct(
    columns: Int[np.ndarray, "k n"],
) -> tuple[Int[np.ndarray, " _"], Int[np.ndarray, " n"]]:
    """An index for each distinct column of non-negative integers, and every column's number."""
    keys, bound = np.zeros(columns.shape[1], np.int64), 1
    for row in columns:
        if bound * (size := int(row.max()) + 1) >= 2**63:
            keys, bound = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, bound = keys * size + row, bound * size
    if bound > len(keys):
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    # So few keys need no sorting.
    example = np.full(bound, -1)
    example[keys] = np.arange(len(keys))
    return example[example >= 0], (np.cumsum(example >= 0) - 1)[keys]


def one_hot(index: Int[np.ndarray, "n ..."], size: int) -> Bool[np.ndarray, "n width"]:
    """One row per state, with ``size`` columns per index. A negative index gives zeros."""
    width = size * int(np.prod(index.shape[1:]))
    return (index[..., None] == np.arange(size)).reshape(len(index), width)
