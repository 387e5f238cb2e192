"""The pieces of the down and up sweeps on one board of one street.

Axis letters are those of ``streets``, and T for any list of a street's nodes.
"""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.layouts.gathers import (
    prepend,
    stored,
    stored_on_cpu,
    sum_segments,
    take,
    total,
    with_lanes,
)
from jaxgames.layouts.layout import Fold, Layout, Report, join
from jaxgames.layouts.ragged import ragged_sum, rank_within
from jaxgames.layouts.streets import Street

Part = Float[Array, "R H *L"]
AtEntries = Float[Array, "E H *L"]
AtNodes = Float[Array, "T H *L"]
Nodes = Int[np.ndarray, " T"]


@dataclasses.dataclass(frozen=True, eq=False)
class Board:
    """Board number ``index`` of a street, for one player."""

    street: Street
    index: Int[Array, ""]

    @property
    def choices(self) -> Layout:
        """The layout of the actions among which a policy chooses."""
        return self.street.rows

    def chosen(self, part: Part) -> Part:
        """Zero but for those actions."""
        return self.unpadded(part)

    def of(self, table: np.ndarray | Array) -> Array:
        """This board's row of a table."""
        return jnp.take(jnp.asarray(table), self.index, axis=0, mode="clip")

    def entered(self, before: Float[Array, "boards_before E H *L"]) -> AtEntries:
        """What the board that this one follows has at its deals."""
        return jnp.take(before, self.of(self.street.boards.above), axis=0, mode="clip")

    def unpadded(self, part: Part, fill: float = 0) -> Part:
        kept = jnp.asarray(with_lanes(self.street.rows.sequence > 0, part.ndim))
        if self.street.boards.stand_in is not None:
            kept &= with_lanes(self.of(self.street.live), part.ndim - 1)
        return jnp.where(kept, part, fill)

    def down(self, policy: Part, entered: AtEntries) -> Part:
        """The plan, given the player's reach at each entry."""
        rows = self.street.rows
        is_root = with_lanes(np.arange(rows.size) == rows.root, policy.ndim)
        plan = rows.down(stored(jnp.where(is_root, 1, policy)))
        return plan * (take(entered, self.street.row_entry) if len(entered) > 1 else entered)

    def reach_at(self, nodes: Nodes, plan: Part, entered: AtEntries) -> AtNodes:
        """The player's reach at some nodes, for every hand, also one without rows of its own."""
        street, rows = self.street, self.street.row_at[nodes]
        reach = take(plan, rows)
        if (silent := rows == street.rows.root).any():
            inherited = take(entered, street.entry_at[nodes])
            reach = jnp.where(with_lanes(silent, reach.ndim), inherited, reach)
        if not street.shares_rows:
            return reach
        return jnp.take(reach, self.of(street.stand_in), axis=1, mode="clip")

    def settle(self, nodes: Nodes, *values: Float[Array, "_ H *L"]) -> tuple[Part, AtEntries]:
        """The transpose of ``reach_at``: values at nodes, as values of rows and of entries."""
        street, rows = self.street, self.street.row_at[nodes]
        listed, moved = prepend(0, *map(stored_on_cpu, values)), rows != street.rows.root
        if street.shares_rows:
            members = self.of(_members(street.stand_in))
            found = jnp.take(listed, members, axis=1, mode="clip")
            found = jnp.where(with_lanes(members >= 0, found.ndim - 1), found, 0)
            listed = total(found.swapaxes(0, 1))
        to_rows = ragged_sum(rows[moved], 1 + np.flatnonzero(moved), street.rows.size)
        silent = np.flatnonzero(~moved)
        to_entries = ragged_sum(street.entry_at[nodes[silent]], 1 + silent, street.entries)
        return stored_on_cpu(sum_segments(to_rows, listed)), self._held(
            sum_segments(to_entries, listed)
        )

    def up(self, fold: Fold, report: Report, values: Part, *others: Part) -> tuple[Part, AtEntries]:
        """The up sweep of the rows, and what the infosets add to the value of each entry."""
        blocks = self.street.rows.fold_up(fold, values, *others)
        after = sum_segments(self.street.openings, prepend(0, *(v for _, v in blocks)))
        return join(report(q, v) for q, v in blocks), self._held(after)

    def _held(self, values: AtEntries) -> AtEntries:
        if self.street.boards.stand_in is None:
            return values
        return jnp.where(with_lanes(self.of(self.street.live), values.ndim - 1), values, 0)


def summed_over_boards(
    street: Street, values: Float[Array, "B E H *L"]
) -> Float[Array, "_ E H *L"]:
    """For each board of the street before, the total over the boards that follow it."""
    above = street.boards.above
    members = _members(above[None])[0, :, : above.max() + 1]
    found = take(values, np.maximum(members, 0))
    return total(jnp.where(with_lanes(members >= 0, found.ndim), found, 0))


def _members(owner: Int[np.ndarray, "B H"]) -> Int[np.ndarray, "B members H"]:
    """For each row and owner, the columns that it owns, and then -1."""
    row, column = np.nonzero(owner >= 0)
    rank = rank_within(row * owner.shape[1] + owner[row, column])
    members = np.full((len(owner), rank.max() + 1, owner.shape[1]), -1, np.int32)
    members[row, rank, owner[row, column]] = column
    return members
