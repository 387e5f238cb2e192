"""What a kernel needs of a card, as NVIDIA's assembler reports it. It takes no GPU."""

import re
from typing import NamedTuple

from solvers.engine.resident import driver
from solvers.engine.resident.source import Kernel
from solvers.engine.resident.teams import Team


class Counts(NamedTuple):
    """The counts of one kernel.

    Attributes:
        team: The threads that solve one game.
        registers: Those of one thread.
        spilled_bytes: A thread's local memory, for the whole kernel and not only for its steps.
        barriers: How often the team meets in one iteration.
        cell_bytes: The memory through which one game's threads pass numbers.
        parked_bytes: What a thread keeps in shared memory, for want of registers.
    """

    team: Team
    registers: int
    spilled_bytes: int
    barriers: int
    cell_bytes: int
    parked_bytes: int


def counts(kernel: Kernel) -> Counts:
    """Compiles the kernel for its card."""
    report = driver.compiled(kernel.source, kernel.card.capability).report
    registers, spilled = (
        max(map(int, re.findall(rf"(\d+) {what}", report)))
        for what in ("registers", "bytes stack frame")
    )
    memory = kernel.cell_bytes, kernel.parked_bytes
    return Counts(kernel.team, registers, spilled, kernel.barriers, *memory)
