"""How large a postflop game is and whether it fits, before it is built. Host side."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax

from jaxgames.errors import GameError
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.memory import available_memory
from jaxgames.poker.kernel import calls as kernel
from jaxgames.rules.public_tree import PublicTree
from jaxgames.tracing import default_device

# Positions in a player's vectors are numbered in 32 bits.
MAX_SLOTS = 2**31 - 1
# JAX and its compiler, as measured on the benchmark's spots: with the kernel, and without it.
_RUNTIME_BYTES, _XLA_RUNTIME_BYTES = 400_000_000, 950_000_000
_FEW_SLOTS = 4_000_000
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
        entered: The entries of a vector over hands at each start of the last street, on one board.
    """

    betting_nodes: int
    boards: list[int]
    hands: list[int]
    infosets: list[int]
    sequences: list[int]
    slots: list[int]
    policy_entries: int
    entered: int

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
            entered=max(own.order.streets[-1].entries * len(own.hands) for own in players),
        )

    def memory(self, bits: int, devices: int = 1) -> int:
        """An estimate of each device's peak bytes in a solve by ``CompactDCFR(bits=bits)``."""
        word, device = jax.dtypes.canonicalize_dtype(float).itemsize, default_device()
        if devices == 1 and kernel.is_available(device) and (bits, word) != (16, 8):
            groups = min(self.boards[-1], kernel.MACHINES[device.platform].CUTTING.groups)
            state = 2 * (2 if bits == 16 else word) * sum(self.slots)
            return _RUNTIME_BYTES + state + int(2.5 * word * groups * self.entered)
        # Fitted to the benchmark flop. XLA widens a state in 16 bits, so that saves nothing.
        policy = word * self.policy_entries if devices > 1 else 0
        return _XLA_RUNTIME_BYTES + int(3.5 * word * sum(self.slots)) // devices + policy

    def check(self, bits: int = 16) -> None:
        """Refuses a game that cannot be solved on one device, or on the mesh that is set."""
        _check_slots(self.slots)
        (room, owner), devices = available_memory(), max(jax.sharding.get_abstract_mesh().size, 1)
        least = min(self.memory(own, devices) for own in (16, 32))
        needed = least if bits == 16 else self.memory(bits, devices)
        # The runtime's share says nothing of whether a small game fits.
        if needed <= room or sum(self.slots) < _FEW_SLOTS:
            return
        advice = _WHAT_TO_CUT
        if least <= room:
            advice += f". With the solver compact_dcfr(bits=16) it needs {least / 1e9:.1f} GB"
        elif default_device().platform == "cpu" and (missing := kernel.cpu.missing()):
            advice += f". It needs half as much or less with a kernel, but {missing}"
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
