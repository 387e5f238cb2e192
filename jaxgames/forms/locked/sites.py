"""Some infosets of a public game, by the node and the board where they lie. Host side, NumPy."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int


class Sites(NamedTuple):
    """The decisions of one player, each on one board, that hold any of some infosets.

    Attributes:
        rows: Those infosets, in order.
        numbers: Per street, the number of the site at each board and decision, or -1.
        members: For each site and hand, where its infoset stands in ``rows``, or -1.
    """

    rows: Int[np.ndarray, " n"]
    numbers: tuple[Int[np.ndarray, "_ _"], ...]
    members: Int[np.ndarray, "sites H"]

    @classmethod
    def of(cls, treeplex: Any, rows: Int[np.ndarray, " n"]) -> Self:
        order, numbers = treeplex.order, []
        members: list[np.ndarray] = []
        for number, street in enumerate(order.streets):
            used = np.zeros((street.count, len(street.decisions)), bool)
            if street is order.tail:
                head, hands = len(order.head), np.arange(street.hands, dtype=np.int32)
                used.flat[(rows[rows >= head] - head) // street.hands] = True
                infosets = (
                    head + np.flatnonzero(used).astype(np.int32)[:, None] * street.hands + hands
                )
            else:
                used = np.isin(order.listed[number], rows).any(axis=2)
                board, decision = np.nonzero(used)
                stand_in = street.stand_in[board]
                infosets = order.listed[number][board[:, None], decision[:, None], stand_in]
                infosets[stand_in < 0] = -1
            first = sum(map(len, members))
            numbers.append(np.where(used, first - 1 + used.cumsum().reshape(used.shape), -1))
            members.append(position_in(rows, infosets))
        return cls(rows, tuple(numbers), np.concatenate(members))

    def slots(self, treeplex: Any) -> Int[np.ndarray, "sites A H"]:
        """Where the actions of those infosets lie in a vector; 0 where there is none."""
        slots = np.pad(treeplex.order.slots_of(self.rows), ((0, 1), (0, 0)))
        return np.maximum(slots[self.members], 0).swapaxes(1, 2)

    def table_rows(self, number: int, street: Any) -> Int[np.ndarray, "B R"]:
        """For each row of a street, its place in a blank and then a ``[sites * A, H]`` table."""
        found = np.zeros((street.count, street.rows.size), np.int32)
        decision, action = np.nonzero(street.action_rows >= 0)
        site, width = self.numbers[number][:, decision], street.action_rows.shape[1]
        found[:, street.action_rows[decision, action]] = (site >= 0) * (1 + site * width + action)
        return found


def position_in(
    rows: Int[np.ndarray, " n"], wanted: Int[np.ndarray, "..."]
) -> Int[np.ndarray, "..."]:
    """Where each wanted number stands in the sorted ``rows``, or -1."""
    if not len(rows):
        return np.full(np.shape(wanted), -1, np.int32)
    wanted = np.asarray(wanted, rows.dtype)
    has_gaps = rows[-1] - rows[0] >= len(rows)
    place = np.clip(
        np.searchsorted(rows, wanted) if has_gaps else wanted - rows[0], 0, len(rows) - 1
    )
    return np.where(rows[place] == wanted, place, -1).astype(np.int32, copy=False)
