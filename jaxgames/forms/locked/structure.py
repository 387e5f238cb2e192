"""The decisions that are left once some infosets are locked. Host side, NumPy.

A fixed action is in effect a move of chance: what followed it now follows the last free action
before it. An infoset with no free action keeps its row, so that policies keep their shape, but it
hangs from the empty sequence and nothing depends on it.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.core.structure import Structure, Treeplex
from jaxgames.forms.locked.sites import Sites
from jaxgames.forms.locked.skeleton import Quotas, Skeleton, skeletons
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.layouts.blocks import BlockLayout, lay_out
from jaxgames.layouts.locked import LockedLayout
from jaxgames.layouts.overruled import FreeLayout
from jaxgames.layouts.ragged import RaggedSum, ragged_sum
from jaxgames.layouts.regular import RegularLayout
from jaxgames.rules.tree import chain_ends

# A smaller game is laid out again, which saves sweeps but takes several tables for each slot.
MIN_INFOSETS_IN_PLACE = 500_000


class Locks(NamedTuple):
    """One player's locked infosets.

    Attributes:
        rows: Which they are, in order.
        free: The actions that each leaves to the solver: none, or at least two.
    """

    rows: Int[np.ndarray, " n"]
    free: Bool[np.ndarray, "n A"]

    @classmethod
    def whole(cls, own: Treeplex, rows: Any = ()) -> Self:
        return cls(np.asarray(rows, np.int32), np.zeros((len(rows), own.shape[1]), bool))


class SlotMap(NamedTuple):
    """Carries one player's vectors between the locked game and its base.

    Attributes:
        source: For each slot of the base, the locked game's slot of its last free action.
        gather: The transpose: adds up the base's slots, after a zero, for each locked slot.
    """

    source: Int[np.ndarray, " S"]
    gather: RaggedSum


class LockedTreeplex(Treeplex):
    """``base`` with the fixed actions taken out of its paths. Tables wait until asked for."""

    base: Treeplex
    locks: Locks
    in_place: bool

    def __init__(self, base: Treeplex, locks: Locks, in_place: bool) -> None:
        vars(self).update(base=base, locks=locks, naming=base.naming, in_place=in_place)

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def num_sequences(self) -> int:
        return self.base.num_sequences

    @property
    def num_actions(self) -> Int[np.ndarray, " I"]:  # type: ignore[override]
        return self.base.num_actions

    @functools.cached_property
    def parent(self) -> Int[np.ndarray, " I"]:  # type: ignore[override]
        parent = self.last_free[self.base.parent]
        parent[self.locks.rows[~self.locks.free.any(axis=1)]] = 0
        return parent

    @functools.cached_property
    def layout(self) -> Any:
        laid: Any = self.base.layout
        if self.in_place:
            laid = LockedLayout(laid, self._is_fixed)
        else:
            laid = BlockLayout(lay_out(self.parent, self.num_actions))
        return FreeLayout(laid, self._is_fixed) if self.locks.free.any() else laid

    @functools.cached_property
    def last_free(self) -> Int[np.ndarray, " sequences"]:
        """The last free action on the path to each sequence of the base."""
        rows, sequences = self._fixed_sequences()
        link = np.arange(self.num_sequences, dtype=np.int32)
        link[sequences] = self.base.parent[rows]
        return chain_ends(link)

    @functools.cached_property
    def slot_map(self) -> SlotMap:
        slots, base = self.layout.slot[self.last_free], self.base.layout
        source = slots[np.maximum(base.sequence, 0)]
        return SlotMap(source, ragged_sum(slots, 1 + base.slot, self.layout.size))

    def _is_fixed(self) -> Bool[np.ndarray, " S"]:
        return self._flags

    @functools.cached_property
    def _flags(self) -> Bool[np.ndarray, " S"]:
        flags = np.zeros(self.layout.size, bool)
        if self.in_place:
            slots = self.layout.order.slots_of(self.locks.rows)
            flags[slots[(slots >= 0) & ~self.locks.free]] = True
        else:
            flags[self.layout.slot[self._fixed_sequences()[1]]] = True
        return flags

    def _fixed_sequences(self) -> tuple[Int[np.ndarray, " fixed"], Int[np.ndarray, " fixed"]]:
        """The infoset and the sequence of each fixed action."""
        rows, free = self.locks
        lock, action = np.nonzero(legal_at(self.base, rows) & ~free)
        return rows[lock], self.base.first[rows[lock]] + action


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LockedStructure(Structure):
    """The free decisions of ``base``. A player without locks keeps the treeplex of the base.

    Attributes:
        base: The structure without locks.
        locks: Per player, the locked infosets.
        quotas: Per player, the frequency locks; empty if nobody has any.
        in_place: Whether vectors lie as those of the base do.
    """

    base: Structure
    locks: tuple[Locks, ...]
    quotas: tuple[Quotas, ...]
    in_place: bool

    @functools.cached_property
    def locked(self) -> tuple[Bool[np.ndarray, " I"], ...]:
        masks = tuple(np.zeros(own.shape[0], bool) for own in self.treeplexes)
        for mask, own in zip(masks, self.locks, strict=True):
            mask[own.rows] = True
        return masks

    @property
    def locks_anything(self) -> bool:
        return bool(self.quotas) or any(len(own.rows) for own in self.locks)

    @functools.cached_property
    def is_partial(self) -> bool:
        """Whether some lock leaves a part of its decision to the solver."""
        return bool(self.quotas) or any(own.free.any() for own in self.locks)

    @functools.cached_property
    def skeletons(self) -> tuple[Skeleton, ...]:
        return skeletons(self.base, self.quotas) if self.quotas else ()

    @functools.cached_property
    def sites(self) -> tuple[Sites, ...]:
        """In a public game, per player, the nodes with locks or on the way to a frequency lock."""
        rows = [own.rows for own in self.locks]
        if self.quotas:
            rows = [np.union1d(x, own.rows) for x, own in zip(rows, self.skeletons, strict=True)]
        return tuple(map(Sites.of, self.base.treeplexes, rows))

    def shape(self) -> tuple[Any, ...]:
        return self.base.fingerprint, *self.locked, *self._partial()

    def content(self) -> tuple[Any, ...]:
        rows = (own.rows for own in self.locks)
        return type(self).__name__, self.base.digest, self.in_place, *rows, *self._partial()

    def _partial(self) -> list[np.ndarray]:
        if not self.is_partial:
            return []
        return [*(own.free for own in self.locks), *(x for own in self.quotas for x in own)]


def legal_at(own: Treeplex, rows: Int[np.ndarray, " n"]) -> Bool[np.ndarray, "n A"]:
    """Some rows of ``own.legal``, without listing the others in a public game."""
    if isinstance(own.layout, RegularLayout):
        return own.layout.order.slots_of(rows) >= 0
    return np.arange(own.shape[1]) < own.num_actions[rows, None]


def keeps_layout(base: Structure) -> bool:
    """Whether locks leave the slots as they are. The kernel of a postflop spot needs that."""
    if not isinstance(base, PublicStructure):
        return False
    size = sum(own.shape[0] for own in base.treeplexes)
    return base.deal.kind == "postflop" or size >= MIN_INFOSETS_IN_PLACE


def locked_structure(
    base: Structure, locks: Sequence[Locks], quotas: Sequence[Quotas] = ()
) -> LockedStructure:
    """Takes the fixed actions out of each player's paths."""
    in_place = bool(quotas) or keeps_layout(base)
    treeplexes = tuple(
        LockedTreeplex(treeplex, own, in_place) if len(own.rows) else treeplex
        for treeplex, own in zip(base.treeplexes, locks, strict=True)
    )
    return LockedStructure(treeplexes, base.name, base, tuple(locks), tuple(quotas), in_place)
