"""How large a postflop game is and whether it fits, before it is built. Host side."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax

from jaxgames.errors import GameError
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.memory import available_memory
from jaxgames.rules.public_tree import PublicTree

# Positions in a player's vectors are numbered in 32 bits.
MAX_SLOTS = 2**31 - 1
# JAX, the compiler and the working arrays, which took up to 0.92 GB on the benchmark's spots.
_RUNTIME_BYTES = 950_000_000
_WHAT_TO_CUT = (
    "Cut bet sizes, the river's first; limit the raises with max_raises or force_all_in; or narrow "
    "the ranges"
)


class Footprint(NamedTuple):
    """The size of a postflop game.

    Attributes:
        boards: Per street, after those that differ only by suit are merged.
        slots: Per player, the length of a vector: the sequences, and padding.
        policy_entries: The size of a dense policy of both players.
    """

    betting_nodes: int
    boards: list[int]
    hands: list[int]
    infosets: list[int]
    sequences: list[int]
    slots: list[int]
    policy_entries: int

    @classmethod
    def of(cls, structure: PublicStructure) -> Self:
        players = structure.treeplexes
        return cls(
            betting_nodes=len(structure.tree.parent),
            boards=[street.count for street in players[0].order.streets],
            hands=[len(own.hands) for own in players],
            infosets=[int(own.shape[0]) for own in players],
            sequences=[int(own.num_sequences) for own in players],
            slots=[int(own.layout.size) for own in players],
            policy_entries=sum(int(own.shape[0]) * int(own.shape[1]) for own in players),
        )

    def memory(self, bits: int, devices: int = 1) -> int:
        """An estimate of each device's peak bytes in a solve by ``CompactDCFR(bits=bits)``."""
        word = jax.dtypes.canonicalize_dtype(float).itemsize
        # Fitted to the benchmark flop, where halving the state lowers the peak only a little.
        state = (3 * word - (bits == 16)) * sum(self.slots)
        return _RUNTIME_BYTES + state // devices + word * self.policy_entries

    def check(self, bits: int = 16) -> None:
        """Refuses a game that cannot be solved on one device, or on the mesh that is set."""
        _check_slots(self.slots)
        (room, owner), devices = available_memory(), max(jax.sharding.get_abstract_mesh().size, 1)
        # The runtime's share says nothing of whether a small game fits.
        if (needed := self.memory(bits, devices)) <= max(room, 1.05 * _RUNTIME_BYTES):
            return
        advice = _WHAT_TO_CUT
        if (least := self.memory(16, devices)) <= room:
            advice += f". With the solver compact_dcfr(bits=16) it needs {least / 1e9:.1f} GB"
        raise GameError(
            f"this spot has {sum(self.infosets):,} infosets and needs about {needed / 1e9:.1f} GB "
            f"in {bits} bits, but {owner} has {room / 1e9:.1f} GB. {advice}"
        )


def check_rivers(betting: PublicTree, rivers: int, hands: Sequence[int]) -> None:
    """Refuses a game whose rivers alone have too many slots. Even its structure would be large."""
    parents = betting.parent[1:]
    movers = betting.player[parents[betting.street[parents] == betting.street.max()]]
    _check_slots([rivers * int((movers == p).sum()) * hands[p] for p in range(2)])


def _check_slots(slots: Sequence[int]) -> None:
    if max(slots) > MAX_SLOTS:
        raise GameError(
            f"a player of this spot has at least {max(slots):,} sequences, past the limit of "
            f"{MAX_SLOTS:,}. {_WHAT_TO_CUT}"
        )
