"""The decisions that are left once some infosets are locked. Host side, NumPy.

A locked infoset is in effect a chance node: what followed it now follows the last free action
before it. Its row stays, so that policies keep their shape, but it hangs from the empty sequence
and nothing depends on it.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.core.structure import Structure, Treeplex
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.layouts.locked import LockedLayout
from jaxgames.layouts.ragged import RaggedSum, ragged_sum
from jaxgames.layouts.regular import RegularLayout
from jaxgames.rules.tree import chain_ends

# A smaller game is laid out again, which saves sweeps but takes several tables for each slot.
MIN_INFOSETS_IN_PLACE = 500_000


class SlotMap(NamedTuple):
    """Carries one player's vectors between the locked game and its base.

    Attributes:
        source: For each slot of the base, the locked game's slot of its last free action.
        gather: The transpose: adds up the base's slots, after a zero, for each locked slot.
    """

    source: Int[np.ndarray, " S"]
    gather: RaggedSum


class LockedTreeplex(Treeplex):
    """``base`` with the ``locked`` infosets taken out of its paths. Tables wait until asked for."""

    base: Treeplex
    locked: Bool[np.ndarray, " I"]

    def __init__(self, base: Treeplex, locked: Bool[np.ndarray, " I"], in_place: bool) -> None:
        vars(self).update(base=base, locked=locked, naming=base.naming)
        if in_place and isinstance(base.layout, RegularLayout):
            vars(self).update(layout=LockedLayout(base.layout, locked))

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
        return np.where(self.locked, 0, self.last_free[self.base.parent])

    @functools.cached_property
    def last_free(self) -> Int[np.ndarray, " sequences"]:
        """The last free action on the path to each sequence of the base."""
        owner = np.repeat(np.arange(len(self.locked)), self.num_actions)
        link = np.arange(self.num_sequences, dtype=np.int32)
        link[1:] = np.where(self.locked[owner], self.base.parent[owner], link[1:])
        return chain_ends(link)

    @functools.cached_property
    def slot_map(self) -> SlotMap:
        slots, base = self.layout.slot[self.last_free], self.base.layout
        source = slots[np.maximum(base.sequence, 0)]
        return SlotMap(source, ragged_sum(slots, 1 + base.slot, self.layout.size))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LockedStructure(Structure):
    """The free decisions of ``base``. A player without locks keeps the treeplex of the base.

    Attributes:
        base: The structure without locks.
        locked: Per player, whether each infoset is locked.
        in_place: Whether vectors lie as those of the base do.
    """

    base: Structure
    locked: tuple[Bool[np.ndarray, " I"], ...]
    in_place: bool

    def shape(self) -> tuple[Any, ...]:
        return self.base.fingerprint, *self.locked


def keeps_layout(base: Structure) -> bool:
    """Whether locks leave the slots as they are. The kernel of a postflop spot needs that."""
    if not isinstance(base, PublicStructure):
        return False
    size = sum(own.shape[0] for own in base.treeplexes)
    return base.deal.kind == "postflop" or size >= MIN_INFOSETS_IN_PLACE


def locked_structure(base: Structure, locked: Sequence[Bool[np.ndarray, " I"]]) -> LockedStructure:
    """Takes the ``locked`` infosets out of each player's paths."""
    in_place = keeps_layout(base)
    treeplexes = tuple(
        LockedTreeplex(own, rows, in_place) if rows.any() else own
        for own, rows in zip(base.treeplexes, locked, strict=True)
    )
    return LockedStructure(treeplexes, base.name, base, tuple(locked), in_place)
