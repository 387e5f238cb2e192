"""The kernel on an NVIDIA card: its programs, and their launches from a traced function.

``rank.cu`` puts the hands in order of strength, once for a solve. In ``sweep.cu`` a block of
threads follows the ``steps`` of one piece of a street on one board, with two hands in each thread.
The programs depend only on the types, and on whether the slots fit in shared memory.
"""

import base64
import ctypes
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array

from jaxgames.cuda import driver, trials
from jaxgames.cuda.driver import MAX_BLOCK, WARP, Card, Compiled, Function, Stream
from jaxgames.poker.kernel.gpu.steps import BlockWriter
from jaxgames.poker.kernel.plan import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    PROBABILITIES,
    WEIGHTS,
    Cutting,
    Extent,
    Launch,
)
from jaxgames.tracing import target_device

# As in the headers: a thread's hands, its entries of the lists, and the integers of its marks.
HANDS, ENTRIES, MARKS = 2, 6, 12
FACT_BYTES = 272
# Where the buffers of ``plan.h`` that come in pairs begin, from the end: SITES to AT_SITES.
PAIRS = -12, -10, -8, -6, -2
# Each board is a group. An H100 holds some 500 blocks, so a street goes through it many times over.
CUTTING = Cutting(4, np.inf, nodes=128, align=HANDS * WARP, tasks=8192, writer=BlockWriter)
# The names in C of the type of the sums, of the regrets and of the averages.
TYPES = {
    FLOAT32: ("float", "float", "float"),
    FLOAT16: ("float", "BFloat16", "Float16"),
    FLOAT64: ("double", "double", "double"),
}
TITLES = {FLOAT32: "float32", FLOAT16: "16 bits", FLOAT64: "float64"}
# The driver sets local memory aside for every thread that a card can hold.
LOCAL_ROWS = 64, 256


class Program(NamedTuple):
    """One form of ``sweep.cu``.

    Attributes:
        local_rows: Room for the slots in each thread's local memory; 0 if they are in shared.
    """

    types: int
    learns: bool
    local_rows: int = 0

    @classmethod
    def of(cls, launch: Launch, card: Card) -> Self:
        shared, slots = cls(launch.types, launch.learns), max(launch.extent.slots)
        if shared.shared_bytes(launch.extent, slots) <= card.shared_bytes:
            return shared
        rows = shared.rows(slots)
        return shared._replace(local_rows=next((own for own in LOCAL_ROWS if own >= rows), rows))

    def rows(self, slots: int) -> int:
        return slots * (1 if self.learns else 2)

    def shared_bytes(self, extent: Extent, slots: int) -> int:
        """For a block's facts and some of its marks, the running sums, and the slots."""
        entries = ENTRIES * threads(extent)
        sums = CUTTING.lanes * (WARP + entries + ENTRIES)
        rows = 0 if self.local_rows else self.rows(slots) * extent.width
        return FACT_BYTES + 4 * entries + (sums + rows) * (8 if self.types == FLOAT64 else 4)

    def compiled(self, capability: int) -> Compiled:
        real, regret, mean = TYPES[self.types]
        defined = {"REAL": real, "WEIGHT": regret if self.learns else mean, "MEAN": mean}
        # A bound of 1,024 keeps a thread to 64 registers, so that several blocks share a processor.
        most = 672 if self.types == FLOAT64 else MAX_BLOCK
        numbers = {"LEARNS": int(self.learns), "LOCAL_ROWS": self.local_rows, "MOST_THREADS": most}
        return _compiled("sweep.cu", capability, **defined, **numbers)


def lacks(device: Any) -> str | None:
    return driver.lacks(device)


def declines(launch: Launch, device: Any) -> str | None:
    try:
        card = driver.card_of(device)
        # Measuring needs more room than learning.
        program = Program.of(launch._replace(mode=WEIGHTS), card)
        if (needed := program.shared_bytes(launch.extent, 0)) > card.shared_bytes:
            return f"the ranges need {needed:,} bytes of shared memory, of {card.shared_bytes:,}"
        if program.local_rows > LOCAL_ROWS[-1]:
            return f"the betting needs over {LOCAL_ROWS[-1]} rows of work for each board"
        fault = trials.objection(trial_of(launch.types, bool(program.local_rows)), device)
    except driver.KernelError as error:
        fault = str(error)
    return fault and trials.warned_once("the kernel for poker", fault)


def trial_of(types: int, is_local: bool) -> trials.Trial:
    title = f"a {'deep ' * is_local}spot in {TITLES[types]}"
    packages = __package__, __package__.rpartition(".")[0]
    return trials.Trial(title, "jaxgames.poker.gpu_trial:fault_of", (types, is_local), packages)


def derive(extent: Extent, tables: Sequence[Any]) -> tuple[Array, ...]:
    """The marks of ``lists.h``, from a ``Spot``'s tables."""
    plan, cards, _, _, strength, *_ = tables
    code = ranking(strength.dtype, driver.card_of(target_device()).capability).code
    function = Function(code, "rank", threads(extent), 4 * ENTRIES * threads(extent))
    blocks = 2 * extent.groups[-1]

    def enqueue(stream: Stream, addresses: list[int]) -> None:
        stream.launch(function, blocks, *map(ctypes.c_void_p, addresses))

    marks = jax.ShapeDtypeStruct((blocks * function.threads * MARKS,), np.uint32)
    return tuple(driver.call(enqueue, [plan, cards, strength], [marks]))


def ranking(dtype: np.dtype, capability: int) -> Compiled:
    return _compiled("rank.cu", capability, REAL="double" if dtype.itemsize == 8 else "float")


def sweep(launch: Launch, inputs: Sequence[Any], state: Sequence[Any], shapes: Sequence) -> list:
    """The state, which learning updates in place, and then new arrays of those shapes.

    The last input is the marks.
    """
    card, extent = driver.card_of(target_device()), launch.extent
    program = Program.of(launch, card)
    code = program.compiled(card.capability).code
    functions = [
        Function(code, "sweep", threads(extent), program.shared_bytes(extent, slots))
        for slots in extent.slots
    ]
    operands, updated = [*inputs, *state], state if launch.learns else ()
    results = [*(jax.ShapeDtypeStruct(own.shape, own.dtype) for own in updated), *shapes]
    sizes, given = [own.size * own.dtype.itemsize for own in operands + results], len(operands)
    marks, work, kept = len(inputs) - 1, len(sizes) - len(shapes), len(state) - len(updated)

    def enqueue(stream: Stream, addresses: list[int]) -> None:
        places = [address if size else None for address, size in zip(addresses, sizes, strict=True)]
        for found in range(work + 1, len(sizes)):
            if sizes[found]:
                stream.clear(addresses[found], sizes[found])
        # A result that is updated lies where its operand does.
        buffers = [*places[:marks], *places[marks + 1 : given], *places[work:]]
        calls = [_call_for(player, buffers) for player in range(2)]
        for player, street, only_down in stages(launch):
            stage = (ctypes.c_int * 4)(player, street, only_down, launch.mode == PROBABILITIES)
            arguments = calls[player], stage, ctypes.c_void_p(addresses[marks])
            blocks = extent.groups[street] * extent.pieces[street]
            stream.launch(functions[street], blocks, *arguments)

    aliases = {len(inputs) + k: k for k in range(len(updated))}
    return [*state[:kept], *driver.call(enqueue, operands, results, aliases)]


def stages(launch: Launch) -> Iterator[tuple[int, int, bool]]:
    """The player and street of each launch, and whether it goes only down."""
    streets = range(len(launch.extent.groups))
    for player in range(2):
        if launch.players >> player & 1:
            yield from ((player, street, True) for street in streets[:-1])
            yield from ((player, street, False) for street in reversed(streets))


def threads(extent: Extent) -> int:
    return extent.width // HANDS


def _call_for(player: int, buffers: list[int | None]) -> ctypes.Array:
    """The ``Call`` of ``plan.h``, without options, and with the other player first in each pair."""
    ordered = [None, *buffers]
    for first in () if player else PAIRS:
        ordered[first], ordered[first + 1] = ordered[first + 1], ordered[first]
    return (ctypes.c_void_p * len(ordered))(*ordered)


@functools.cache
def _compiled(name: str, capability: int, **defined: Any) -> Compiled:
    source = "".join(f"#define {key} {value}\n" for key, value in defined.items()) + _text(name)

    def as_text() -> list[str]:
        code, report = driver.compiled(source, capability)
        return [base64.b64encode(code).decode(), report]

    # It takes a second, and the few programs serve every spot.
    facts = source, capability, driver.OPTIONS, driver.compiler_version()
    (code, report), _ = trials.kept(facts, as_text)
    return Compiled(base64.b64decode(code), report)


def _text(name: str) -> str:
    """A file, with the headers that it includes."""
    text = (Path(__file__).parent / name).read_text("utf-8")
    text = text.replace("#pragma once", "")
    return re.sub(r'#include "(.+)"', lambda found: _text(found[1]), text)
