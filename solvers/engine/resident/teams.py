"""The threads that solve one game together: one alone, a warp, a block, or several blocks."""

import math
from typing import NamedTuple

WARP = 32
MAX_BLOCK = 1024
# Those of a processor, and the most for one thread.
REGISTERS, MAX_REGISTERS = 2**16, 255
# Teams smaller than this share a block.
SMALL_BLOCK = 128
# No block has more threads than this, which leaves each 128 registers.
FULL_BLOCK = 512
# A game's numbers are its state and its payoffs. One thread has only 255 registers, but to spill
# some numbers costs it less than to leave most of a warp idle.
MAX_NUMBERS_ALONE = 640
NUMBERS_PER_THREAD = 96
# A game stays in one block, where barriers are cheap, until it wants this many threads.
MAX_WANTED_IN_A_BLOCK = 2048


class Card(NamedTuple):
    """What matters of a GPU.

    Attributes:
        capability: 90 for compute capability 9.0.
        processors: How many multiprocessors it has.
        shared_bytes: The most shared memory that a block may have.
        cluster: The most blocks in a cluster, a power of two; 0 if it has no clusters.
        watchdog: Whether it drives a display, and so kills a kernel after a few seconds.
        registers: The most for one thread. With fewer, a small game is laid out like a large one.
    """

    capability: int
    processors: int
    shared_bytes: int
    cluster: int = 0
    watchdog: bool = False
    registers: int = MAX_REGISTERS


class Team(NamedTuple):
    """``size`` threads in ``blocks`` blocks, which are a cluster or else meet through memory."""

    size: int
    blocks: int = 1
    clustered: bool = False

    @property
    def block(self) -> int:
        """The threads of a block."""
        return SMALL_BLOCK if self.size <= WARP else self.size // self.blocks

    @property
    def games(self) -> int:
        """The games of a block."""
        return max(1, self.block // self.size)

    @property
    def registers(self) -> int:
        """Those that a thread may have. Each quarter of a processor holds whole warps."""
        warps = math.ceil(self.block / (4 * WARP))
        return min(REGISTERS // (4 * WARP * warps) // 8 * 8, MAX_REGISTERS)

    @property
    def cooperative(self) -> bool:
        """Whether its blocks wait for each other, so that all must be on the card at once."""
        return self.blocks > 1 and not self.clustered

    def __str__(self) -> str:
        if self.size <= WARP:
            return "a thread" if self.size == 1 else "a warp"
        if self.blocks == 1:
            return f"a block of {self.size} threads"
        whole = "cluster" if self.clustered else "grid"
        return f"a {whole} of {self.blocks} blocks of {self.block} threads"


def team_for(numbers: int, infosets: int, card: Card) -> Team:
    """A thread for each infoset of one player, and more if the payoffs need their registers."""
    if numbers <= MAX_NUMBERS_ALONE:
        return Team(1)
    wanted = max(infosets, math.ceil(numbers / NUMBERS_PER_THREAD))
    blocks, clustered = 1, False
    if wanted > MAX_WANTED_IN_A_BLOCK:
        blocks = math.ceil(wanted / FULL_BLOCK)
        clustered = wanted <= 2 * card.cluster * FULL_BLOCK
        blocks = min(2 ** math.ceil(math.log2(blocks)), card.cluster) if clustered else blocks
        blocks = min(blocks, card.processors)
    return Team(
        blocks * min(whole_warps(math.ceil(wanted / blocks)), FULL_BLOCK), blocks, clustered
    )


def whole_warps(threads: int) -> int:
    return WARP * math.ceil(threads / WARP)
