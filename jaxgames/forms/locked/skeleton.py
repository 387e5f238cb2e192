"""The few decisions that frequency locks concern, as a small game of their own.

A quota is a frequency lock at one node on one board. Each hand counts in it as often as it comes
there, so a quota concerns that node and both players' decisions on the way. Axis letters: K a
player's quotas, S the slots of the skeleton.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.forms.locked.sites import position_in
from jaxgames.forms.public.infosets import Site
from jaxgames.layouts.blocks import BlockLayout, lay_out
from jaxgames.layouts.layout import Vector
from jaxgames.layouts.ragged import RaggedSum, ragged_sum


class Quotas(NamedTuple):
    """One player's frequency locks.

    Attributes:
        rows: The infosets that count in any of them, quota by quota.
        sizes: How many of those each has.
        groups: A number for each action. Those with the same number have one frequency together.
            It is -1 beyond the last action.
    """

    rows: Int[np.ndarray, " m"]
    sizes: Int[np.ndarray, " K"]
    groups: Int[np.ndarray, "K A"]

    @classmethod
    def of(cls, members: Sequence[np.ndarray], groups: Sequence[np.ndarray], width: int) -> Self:
        rows = np.concatenate([np.zeros(0, np.int32), *members], dtype=np.int32)
        sizes = np.array([*map(len, members)], np.int32)
        return cls(rows, sizes, np.array(groups, np.int32).reshape(-1, width))

    @property
    def members(self) -> list[Int[np.ndarray, " _"]]:
        return np.split(self.rows, np.cumsum(self.sizes))[:-1]


class Skeleton(NamedTuple):
    """One player's part.

    Attributes:
        rows: Its infosets in the game, in order.
        layout: The layout of its vectors.
        slots: Where each of their slots lies in a vector of the game; 0 for no action.
        sites: Where each of the player's quotas is.
        seen: For each quota and each of the other's hands, the other's latest slot there.
        cell: Per slot, its place in a blank and then a ``[K, A]`` table.
        hand: Per slot, its place in a blank and then a ``[K, H]`` table.
        copies: Per slot, how many hands of a quota it stands for.
        sums: The transpose of ``cell``.
        depth: The most quotas, of either player, on the way to one of these and at it.
        width: That of the game's rows.
    """

    rows: Int[np.ndarray, " n"]
    layout: BlockLayout
    slots: Int[np.ndarray, " S"]
    sites: Sequence[Site]
    seen: Int[np.ndarray, "K other"]
    cell: Int[np.ndarray, " S"]
    hand: Int[np.ndarray, " S"]
    copies: Int[np.ndarray, " S"]
    sums: RaggedSum
    depth: int
    width: int

    def from_rows(self, rows: Float[Array, "n A"], empty: float) -> Vector:
        return self.layout.from_dense(
            rows[:, : self.layout.tables.num_actions.max(initial=1)], empty
        )

    def to_rows(self, vector: Vector) -> Float[Array, "n A"]:
        rows = self.layout.to_dense(vector)
        return jnp.pad(rows, ((0, 0), (0, self.width - rows.shape[1])))


def site_of(treeplexes: Any, player: int, row: int) -> Site:
    order = treeplexes[player].order
    street, board, decision, _ = order.locate(row)
    return Site(treeplexes, int(order.streets[street].decisions[decision]), board)


class _Tree(NamedTuple):
    """Some infosets of a player with all above them, and their actions' slots in the game."""

    rows: Int[np.ndarray, " n"]
    first: Int[np.ndarray, " n"]
    layout: BlockLayout
    in_game: Int[np.ndarray, "n A"]

    @classmethod
    def of(cls, treeplex: Any, player: int, own: list, at_sites: list, others: list) -> Self:
        """From the paths to the player's quotas, the infosets at those, and the other's paths."""
        chains = [
            (np.vstack([rows, path.rows[player]]), path.actions[player])
            for path, rows in zip(own, at_sites, strict=True)
        ] + [(path.rows[player], path.actions[player][1:]) for path in others]
        rows = np.unique(np.concatenate([chain.ravel() for chain, _ in chains])).astype(np.int32)
        in_game = treeplex.order.slots_of(rows)
        counts = (in_game >= 0).sum(axis=1, dtype=np.int32)
        first, parent = 1 + np.cumsum(counts) - counts, np.zeros(len(rows), np.int32)
        for chain, actions in chains:
            places = position_in(rows, chain)
            parent[places[:-1]] = first[places[1:]] + actions[:, None]
        return cls(rows, first, BlockLayout(lay_out(parent, counts)), in_game)

    def slots_of(self, rows: Int[np.ndarray, " n"], action: Any) -> Int[np.ndarray, " n"]:
        return self.layout.slot[self.first[position_in(self.rows, rows)] + action]


def skeletons(base: Any, quotas: Sequence[Quotas]) -> tuple[Skeleton, ...]:
    players = base.treeplexes
    sites = [[site_of(players, p, rows[0]) for rows in own.members] for p, own in enumerate(quotas)]
    paths = [[site.path() for site in own] for own in sites]
    at_sites = [[players[p].rows_at(*site[1:]) for site in own] for p, own in enumerate(sites)]
    trees = [_Tree.of(players[p], p, paths[p], at_sites[p], paths[1 - p]) for p in range(2)]
    found = []
    for player, (own, tree) in enumerate(zip(quotas, trees, strict=True)):
        cell, hand, copies = _counted(own, tree, at_sites[player])
        slots, (used,) = np.zeros(tree.layout.size, np.int32), np.nonzero(cell)
        slots[tree.layout.slot[1:]] = tree.in_game[tree.in_game >= 0]
        found.append(
            Skeleton(
                rows=tree.rows,
                layout=tree.layout,
                slots=slots,
                sites=sites[player],
                seen=_latest(trees[1 - player], players[1 - player], 1 - player, paths[player]),
                cell=cell,
                hand=hand,
                copies=copies,
                sums=ragged_sum(cell[used] - 1, 1 + used, own.groups.size),
                depth=_depth(base.tree, sites[player], {x.node for own in sites for x in own}),
                width=own.groups.shape[1],
            )
        )
    return tuple(found)


def _counted(quotas: Quotas, tree: _Tree, at_sites: Sequence[np.ndarray]) -> Int[np.ndarray, "3 S"]:
    """``cell``, ``hand`` and ``copies``, given each hand's infoset at each quota."""
    cell, hand, copies = tables = np.zeros((3, tree.layout.size), np.int32)
    for k, (members, rows) in enumerate(zip(quotas.members, at_sites, strict=True)):
        distinct, columns, repeats = np.unique(rows, return_index=True, return_counts=True)
        counted = position_in(distinct, members)
        for action in np.flatnonzero(quotas.groups[k] >= 0):
            slots = tree.slots_of(members, action)
            cell[slots] = 1 + k * quotas.groups.shape[1] + action
            hand[slots], copies[slots] = 1 + k * len(rows) + columns[counted], repeats[counted]
    return tables


def _latest(
    tree: _Tree, treeplex: Any, player: int, paths: Sequence[Any]
) -> Int[np.ndarray, "K H"]:
    """The slot of each hand's last move on each path."""
    slots = np.full((len(paths), len(treeplex.hands)), tree.layout.root, np.int32)
    for own, path in zip(slots, paths, strict=True):
        if len(moves := path.rows[player]):
            own[:] = tree.slots_of(moves[0], path.actions[player][0])
    return slots


def _depth(betting: Any, sites: Sequence[Site], marked: set[int]) -> int:
    """The most marked nodes on the way to one of the sites, and at it."""

    def count(node: int) -> int:
        return (node in marked) + (count(int(betting.parent[node])) if node else 0)

    return max(map(count, {site.node for site in sites}), default=0)
