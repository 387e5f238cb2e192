"""A game in normal form as a file states it, and as arrays from elsewhere hold it."""

import itertools
import math
import string
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from jaxgames.errors import GameError
from jaxgames.rules.builder import MAX_PAYOFFS, TreeBuilder
from jaxgames.rules.tree import Description, Heading, Labels

MAX_PLAYERS = 32


class PayoffTable(NamedTuple):
    """Payoffs, and per player the labels of the actions. None leaves them numbered."""

    payoffs: Shaped[np.ndarray, "P *actions"]
    actions: tuple[Labels | None, ...] = ()
    heading: Heading = Heading()

    @property
    def labels(self) -> tuple[Labels, ...]:
        pairs = itertools.zip_longest(self.actions, self.payoffs.shape[1:])
        return tuple(labels or _numbered(count) for labels, count in pairs)

    @property
    def is_labelled(self) -> bool:
        return any(labels != _numbered(len(labels)) for labels in self.labels)

    @property
    def is_zero_sum_matrix(self) -> bool:
        return len(self.payoffs) == 2 and np.array_equal(self.payoffs[0], -self.payoffs[1])

    def own_columns(self) -> list[int] | None:
        """For each row of a square table the column of the same name, or else of the same place."""
        rows, columns = self.labels
        if len(rows) != len(columns):
            return None
        place = {label: k for k, label in enumerate(columns)}
        return [place[row] for row in rows] if set(rows) == set(place) else [*place.values()]

    def as_tree(self, infosets: Labels) -> Description:
        """The tree in which the players move in turn, each without seeing the others."""
        labels, builder = self.labels, TreeBuilder(len(self.payoffs))
        profiles = self.payoffs.reshape(len(labels), -1).T
        for payoffs in profiles.astype(float).tolist():
            for player in range(builder.depth, len(labels)):
                builder.decision(player, infosets[player], labels[player])
            builder.terminal(payoffs)
        return builder.finish()._replace(payoffs=profiles.T)


def _numbered(count: int) -> Labels:
    return tuple(map(str, range(count)))


def even_score(scores: Float[np.ndarray, "N N"]) -> float | None:
    """Half of what two agents score against each other, if that is the same for all pairs."""
    is_pair = ~np.eye(len(scores), dtype=bool)
    if not is_pair.any():
        return float(scores[0, 0])
    halves = (scores / 2 + scores.T / 2)[is_pair]
    for even in (0.5, 50.0):  # Two win rates in whole percents may miss their sum by one.
        if (abs(halves - even) < 0.0101 * even).all():
            return even
    is_constant = np.ptp(halves) <= 1e-6 * np.ptp(scores[is_pair])
    return float(np.median(halves)) if is_constant else None


def check_table_size(shape: Sequence[int]) -> None:
    """Refuses a table of payoffs, ``[players, a1, ..., an]``, before it is allocated."""
    if len(shape) - 1 > MAX_PLAYERS:
        raise GameError(f"{len(shape) - 1:,} players are past the limit of {MAX_PLAYERS}")
    if (size := math.prod(shape)) > MAX_PAYOFFS:
        raise GameError(f"{size:,} payoffs are past the limit of {MAX_PAYOFFS:,}")


def table_of_array(array: np.ndarray) -> PayoffTable:
    """A matrix is zero-sum. Anything else is ``[players, a1, ..., an]``."""
    if array.ndim < 2 or not array.size or (array.ndim > 2 and len(array) != array.ndim - 1):
        raise GameError(
            "expected a matrix, or an array [players, a1, ..., an] with the players first, "
            f"but the shape is {array.shape}"
        )
    check_table_size((2, *array.shape) if array.ndim == 2 else array.shape)
    if not np.isfinite(array).all():
        place = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise GameError(f"the payoff at {place} is {array[place]}")
    # The exact methods read a float32 by its own digits, and must see a large integer whole.
    is_large = array.dtype.kind in "iu" and abs(array.astype(float)).max() >= 2**53
    payoffs = array if array.dtype == np.float32 else array.astype(object if is_large else float)
    return PayoffTable(np.stack([payoffs, -payoffs]) if array.ndim == 2 else payoffs)


def table_of_arrays(arrays: Mapping[str, np.ndarray]) -> PayoffTable:
    """One array as in an .npy file, or one per player: A and B, row and col, or numbered ones."""
    if len(arrays) == 1:
        return table_of_array(*arrays.values())
    shapes = {name: array.shape for name, array in arrays.items()}
    if [len(shape) for shape in set(shapes.values())] != [len(arrays)]:
        raise GameError(
            f"expected one array, or one per player and all of one shape, but found {shapes}"
        )
    stem = min(arrays).rstrip(string.digits)
    from_0, from_1 = ([f"{stem}{start + k}" for k in range(len(arrays))] for start in (0, 1))
    for names in ["A", "B"], ["row", "col"], from_0, from_1:
        if arrays.keys() == set(names):
            return table_of_array(np.stack([arrays[name] for name in names]))
    raise GameError(
        f"the names {list(arrays)} do not say which player is first: name the arrays A and B, "
        "or row and col, or number them from 0 or 1, as numpy.savez(file, first, second) does"
    )
