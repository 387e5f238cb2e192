"""Puts the stages together: from a jaxpr to the source of a kernel, and its tables."""

import dataclasses
import importlib.resources
import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.cuda.driver import REGISTERS, WARP, Card
from solvers.engine.resident.graph import HOT_DEPTH, node
from solvers.engine.resident.operands import Columns, Storage, Value, Writer, cell_bytes, route
from solvers.engine.resident.placement import MAX_ROWS, Team, place
from solvers.engine.resident.reading import read
from solvers.engine.resident.registers import Run, Slot, allocate, with_loads
from solvers.engine.resident.schedule import Mark, phases_in_cells, schedule

MARKS = {Mark.BARRIER: "BARRIER();", Mark.LOOP: "while (true) {", Mark.END: "}"}
# A slot holds bits, so that numbers of all types can share it.
TO_BITS = {"float32": "__float_as_uint", "float64": "__double_as_longlong"}
FROM_BITS = {"float32": "__uint_as_float", "float64": "__longlong_as_double"}
# The registers that are left to the compiler, for pointers and for what lives within one run.
WORKING_REGISTERS = 36
# The shared memory that CUDA takes for each block, beyond what the block may have.
RESERVED_BYTES = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel's source, and what its caller must know.

    Attributes:
        real: The type of NashConv in the trace.
        places: For each result its type, and where its entries lie among the outputs of that type.
        shared_bytes: The shared memory of a block: its cells if they fit, and ``parked_bytes``.
        scratch_bytes: The cells of a group, if they do not.
        cell_bytes: The cells of a game.
        parked_bytes: What a thread keeps in shared memory, for want of registers.
        barriers: How often the team meets in one iteration.
    """

    source: str
    card: Card
    team: Team
    real: np.dtype
    tables: list[Columns]
    inputs: list[Columns]
    outputs: list[Columns]
    places: list[tuple[np.dtype, Int[np.ndarray, "..."]]]
    shared_bytes: int
    scratch_bytes: int
    cell_bytes: int
    parked_bytes: int
    barriers: int


def generate(
    function: Any,
    real: np.dtype,
    card: Card,
    team: Team | None = None,
    zeros: Sequence[Bool[np.ndarray, "..."]] = (),
) -> Kernel:
    """The kernel that applies a closed jaxpr to each of many games. It may raise ``Declined``.

    ``zeros`` marks the entries of its first arguments that are zero in every game.
    """
    graph, results = read(function, zeros)
    placement = place(graph, card, team)
    team, rows, storage = placement.team, placement.rows, Storage(placement.team.size)
    routes = [route(graph, placement, row) for row in rows]
    order = list(schedule(routes, graph.depths))
    phases = phases_in_cells(routes, order)
    storage.share_cells({number: cell_bytes(rows[number]) for number in sorted(phases)}, phases)

    writer = Writer(graph, placement, storage)
    statements = [writer.statement(*numbered) for numbered in enumerate(routes)]
    program = with_loads(
        [
            run if isinstance(run, Mark) else (rows[run[0]].span, [statements[k] for k in run])
            for run in order
        ]
    )
    places = [
        (aval.dtype, np.asarray(writer.columns[placement.row[x]] * team.size + placement.thread[x]))
        for aval, x in zip(function.out_avals, map(node, results), strict=True)
    ]

    cells = team.games * storage.cell_bytes
    in_shared = team.blocks == 1 and cells <= card.shared_bytes
    slots = allocate(program, *_room(team, card, cells * in_shared))
    distinct = sorted(dict.fromkeys(slots.values()), key=lambda slot: -slot.size)
    parked = sum(slot.size for slot in distinct if slot.is_parked)

    sizes = {
        **{"TEAM": team.size, "BLOCKS": team.blocks, "THREADS": team.block, "GAMES": team.games},
        **{"CLUSTERED": int(team.clustered), "IN_SHARED": int(in_shared)},
        **{"CELL_BYTES": storage.cell_bytes, "REAL": real},
    }
    tables, inputs, outputs = map(storage.of_role, ("tables", "inputs", "outputs"))
    lines = [*_declarations(distinct, cells * in_shared, team.block), *_preamble(storage)]
    for run in program:
        lines += [MARKS[run]] if isinstance(run, Mark) else _lines(run, slots, team.size)
    frame = importlib.resources.files(__package__).joinpath("kernel.cu").read_text()
    source = string.Template(frame).substitute(
        sizes="\n".join(f"#define {name} {value}" for name, value in sizes.items()),
        parameters="\n".join(f"         {x.dtype} *{x.name}," for x in tables + inputs + outputs),
        body=_indented(lines),
    )
    memory = cells * in_shared + parked * team.block, cells * (not in_shared)
    barriers = source.count("\n" + "  " * (2 + HOT_DEPTH) + MARKS[Mark.BARRIER])
    counts = *memory, storage.cell_bytes, parked, barriers
    return Kernel(source, card, team, real, tables, inputs, outputs, places, *counts)


def _room(team: Team, card: Card, cells: int) -> tuple[int, int]:
    """A thread's registers and bytes of shared memory for slots, at no cost in occupancy."""
    if team.size <= WARP:
        # All its threads have the same values, and of those the compiler knows best what to spill.
        return MAX_ROWS, 0
    blocks = REGISTERS // (team.registers * team.block)
    shared_bytes = (card.shared_bytes + RESERVED_BYTES) // blocks - RESERVED_BYTES
    registers = min(team.registers, card.registers) - WORKING_REGISTERS
    return registers, max(shared_bytes - cells, 0) // team.block


def _declarations(slots: Sequence[Slot], start: int, threads: int) -> Iterator[str]:
    for slot in slots:
        bits = f"uint{8 * slot.size}"
        if slot.is_parked:
            yield f"{bits} &{slot.name} = PARKED({bits}, {start});"
            start += slot.size * threads
        else:
            yield f"{bits} {slot.name};"


def _preamble(storage: Storage) -> Iterator[str]:
    for buffer in storage.buffers.values():
        start = "t" if buffer.role == "tables" else f"group * {len(buffer.columns)} * WIDTH + lane"
        yield f"{buffer.dtype} *my_{buffer.name} = {buffer.name} + {start};"
    # The barriers keep these writes apart from the reads of the game before and of this one.
    yield MARKS[Mark.BARRIER]
    for owner, byte in storage.cells.items():
        if isinstance(owner, str):
            yield f"if (t == 0) CELL({owner.partition('(')[0]}, 0, 0, {byte}) = {owner};"
    yield MARKS[Mark.BARRIER]


def _lines(run: Run, slots: Mapping[Value, Slot], threads: int) -> Iterator[str]:
    held = {value: slots[value] for value in run.reads if value in slots}
    kept = {
        slots[variable]: value
        for variable, value in run.writes.items()
        if variable in run.after and slots.get(variable) is not held.get(value)
        if variable in slots
    }
    needed, statements = set(kept.values()), []
    for own in reversed(run.statements):
        if own.value in needed or own.cell or not own.value:
            needed.update(own.reads)
            statements.append(own)
    if not (statements or kept):
        return

    tests = [f"warp >= {run.span.start // WARP}"] * (run.span.start > 0)
    tests += [f"warp < {run.span.stop // WARP}"] * (run.span.stop < threads)
    if tests:
        # Left as it was on the other warps, a slot would hold its register all round the loop.
        busy = {slots.get(value) for value in run.before}
        yield from (f"{x.name} = 0;" for x in kept if not (x.is_parked or x in busy))
    yield f"if ({' && '.join(tests)}) {{" if tests else "{"
    known = {own.value for own in statements}

    def declared(values: Iterable[Value]) -> Iterator[str]:
        for x in values:
            if x not in known:
                text = f"{FROM_BITS.get(x.dtype, '')}({held[x].name})" if x in held else x.memory
                yield f"const {x.dtype} {x.name} = {text};"
                known.add(x)

    for own in reversed(statements):
        yield from declared(own.reads)
        yield (
            f"const {own.value.dtype} {own.value.name} = {own.text};"
            if own.value
            else f"{own.text};"
        )
        if own.value and own.cell:
            yield f"{own.cell} = {own.value.name};"
    yield from declared(kept.values())
    yield from (f"{slot.name} = {TO_BITS.get(x.dtype, '')}({x.name});" for slot, x in kept.items())
    yield "}"


def _indented(lines: Sequence[str]) -> str:
    depth, indented = 2, []
    for line in lines:
        depth -= line == "}"
        indented.append("  " * depth + line)
        depth += line.endswith("{")
    return "\n".join(indented)
