"""The layout for a public tree times private hands, whose sweeps have no table per infoset.

A vector is the empty sequence, and then a ``[boards, rows, hands]`` array for each street. The
sweeps run over the small public tree, board by board, with the hands as lanes.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.layouts.board_sweeps import Board, Part, summed_over_boards
from jaxgames.layouts.boards import Place, over_boards
from jaxgames.layouts.gathers import prepend, take, with_first
from jaxgames.layouts.layout import Fold, Report, Vector
from jaxgames.layouts.streets import Order, Street, slots_on_board

# Where the boards of the tail come from and go to, and what becomes of each on the way.
Move = tuple[Place, Place, Callable[[Array], Array]]

_ONE_ACTION = np.ones((1, 1), bool)


class Conversions:
    """The half of ``RegularLayout`` that knows the public order."""

    root = 0

    def __init__(self, order: Order) -> None:
        self.order, self.streets, self.size = order, order.streets, order.streets[-1].stop

    @functools.cached_property
    def slot(self) -> Int[np.ndarray, " sequences"]:
        slots = self.order.slots()
        return np.append(np.int32(0), slots[slots >= 0])

    @functools.cached_property
    def sequence(self) -> Int[np.ndarray, " S"]:
        return _inverse(self.slot, self.size)

    def to_sequences(self, vector: Vector) -> Float[Array, "sequences *L"]:
        slots, size = self._head_sequences, self.order.num_sequences
        return self._copied(vector, slots, size, self._tail_sequences)

    def to_dense(self, vector: Vector) -> Float[Array, "I A *L"]:
        def tail(street: Street) -> Move:
            def moved(part: Part) -> Array:
                return take(prepend(0, part), street.action_rows + 1).swapaxes(1, 2)

            return street.place, self._dense_place(street), moved

        return self._copied(vector, self.order.head, self.order.shape[0], tail)

    def from_sequences(self, values: Float[Array, "sequences *L"]) -> Vector:
        def tail(street: Street) -> Move:
            slots = slots_on_board(street)
            found = _inverse(slots[slots >= 0], street.rows.size * street.hands)
            place = Place(len(self._head_sequences), (int((slots >= 0).sum()),))
            return (
                place,
                street.place,
                lambda part: _picked(part, found.reshape(street.place.shape)),
            )

        found = _inverse(self._head_sequences, self._head_size)
        return self._copied(values, found, self.size, tail)

    def from_dense(self, dense: Float[Array, "I A *L"], empty: float) -> Vector:
        def tail(street: Street) -> Move:
            cells = _inverse(street.action_rows.ravel(), street.rows.size)

            def moved(part: Array) -> Part:
                return _picked(part.swapaxes(1, 2).reshape(-1, street.hands, *lanes), cells)

            place = Place(head.size, (*self._dense_place(street).shape, head.shape[1]))
            return place, street.place, moved

        head, lanes = self.order.head, dense.shape[2:]
        found = _inverse(head.ravel(), self._head_size)
        return with_first(self._copied(dense.reshape(-1, *lanes), found, self.size, tail), empty)

    def _copied(self, source: Array, head: np.ndarray, size: int, tail: Callable) -> Array:
        """Picks the first entries by the table ``head``, and moves the tail board by board."""
        first = _picked(source[: int(head.max(initial=0)) + 1], head)
        if (street := self.order.tail) is None:
            return first
        origin, goal, moved = tail(street)
        result = jnp.zeros_like(first, shape=(size, *first.shape[1:])).at[: len(first)].set(first)
        placed = [(origin, source), (goal, result)]
        return over_boards(lambda _, x, __: ([None, moved(x)], ()), street.count, placed)[0][1]

    def _tail_sequences(self, street: Street) -> Move:
        slots = slots_on_board(street)
        whole = Place(street.place.start, (street.rows.size * street.hands,))
        goal = Place(len(self._head_sequences), (int((slots >= 0).sum()),))
        return whole, goal, lambda part: take(part, slots[slots >= 0])

    def _dense_place(self, street: Street) -> Place:
        return Place(len(self.order.head), (len(street.decisions), street.hands))

    @property
    def _head_sequences(self) -> Int[np.ndarray, " listed"]:
        return np.append(np.int32(0), self.order.head[self.order.head >= 0])

    @property
    def _head_size(self) -> int:
        return self.order.tail.place.start if self.order.tail else self.size


def _picked(source: Array, index: Int[np.ndarray, "..."]) -> Array:
    """``source[index]``, and zero for -1."""
    return take(prepend(0, source), index + 1)


def _inverse(index: Int[np.ndarray, " n"], size: int) -> Int[np.ndarray, " size"]:
    """Where each number stands in ``index``, or -1."""
    position = np.full(size, -1, np.int32)
    position[index[index >= 0]] = np.flatnonzero(index >= 0)
    return position


class RegularLayout(Conversions):
    """A ``Layout`` of streets."""

    def blank(self, root: Float[Array, "*L"]) -> Vector:
        """The vector with this entry for the empty sequence, and zeros."""
        return with_first(jnp.zeros_like(root, shape=(self.size, *root.shape)), root)

    def entering(self, reach: Float[Array, "*L"]) -> Float[Array, "1 1 H *L"]:
        """The reach of the empty sequence, as that of each hand at the root of the public tree."""
        return jnp.broadcast_to(reach, (1, 1, self.streets[0].hands, *reach.shape))

    def uniform(self, dtype: np.dtype) -> Vector:
        def shares(board: Board) -> tuple[Part, None]:
            rows = board.street.rows.uniform(dtype)
            return jnp.broadcast_to(rows[:, None], board.street.place.shape), None

        vector = self.blank(jnp.ones((), dtype))
        for street in self.streets:
            vector, _ = fill(vector, street, shares)
        return vector

    def per_infoset(self, function: Callable[..., Array], *vectors: Vector) -> Vector:
        def on_board(board: Board, *parts: Part) -> tuple[Part, None]:
            return board.street.rows.per_infoset(function, *parts), None

        roots = [vector[None, :1] for vector in vectors]
        result = self.blank(jnp.broadcast_to(function(_ONE_ACTION, *roots), roots[0].shape)[0, 0])
        for street in self.streets:
            result, _ = fill(result, street, on_board, *vectors)
        return result

    def down(self, policy: Vector) -> Vector:
        def on_board(before: Array, board: Board, policy: Part) -> tuple[Part, Array]:
            entered = board.entered(before)
            plan = board.down(policy, entered)
            return plan, board.reach_at(board.street.deals, plan, entered)

        plan, reach = self.blank(policy[0]), self.entering(policy[0])
        for street in self.streets:
            plan, reach = fill(plan, street, functools.partial(on_board, reach), policy)
        return plan

    def up(self, fold: Fold, report: Report, values: Vector, *others: Vector) -> Vector:
        def on_board(later: Any, board: Board, own: Part, *others: Part) -> tuple[Part, Array]:
            if later is None:
                return board.up(fold, report, own, *others)
            rows, entries = board.settle(board.street.deals, board.of(later))
            part, after = board.up(fold, report, own + rows, *others)
            return part, entries + after

        result = self.blank(values[0])
        later: Any = None
        for street in reversed(self.streets):
            result, later = fill(
                result, street, functools.partial(on_board, later), values, *others
            )
            later = summed_over_boards(street, later)
        q = values[None, :1] + jnp.sum(later, axis=2)
        root = report(q, fold(_ONE_ACTION, q, *(other[None, :1] for other in others)))
        return with_first(result, root[0, 0])


def fill(
    result: Vector, street: Street, function: Callable, *vectors: Vector
) -> tuple[Vector, Any]:
    """Writes one street of ``result``, from ``function(board, *parts) -> (part, more)``."""

    def on_board(index: Array, _: Part, *parts: Part) -> tuple[list[Part], Any]:
        part, more = function(board := Board(street, index), *parts)
        return [board.unpadded(part)], more

    written, more = over_boards(
        on_board, street.count, [(street.place, x) for x in (result, *vectors)]
    )
    return written[0], more
