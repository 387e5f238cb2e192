"""Puts the stages together: from a jaxpr to the source of a kernel, and its tables."""

import dataclasses
import importlib.resources
import string
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from solvers.engine.resident.graph import UNIFORM, Role, node
from solvers.engine.resident.operands import HOT_DEPTH, Statement, cell_of, statement
from solvers.engine.resident.placement import place
from solvers.engine.resident.reading import read
from solvers.engine.resident.schedule import Mark, schedule
from solvers.engine.resident.storage import Columns, Storage
from solvers.engine.resident.teams import WARP, Card, Team

MARKS = {Mark.BARRIER: "BARRIER();", Mark.LOOP: "while (true) {", Mark.END: "}"}


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel's source, and what its caller must know.

    Attributes:
        real: The type of NashConv in the trace.
        places: For each result its type, and where its entries lie among the outputs of that type.
        shared_bytes: The cells of a block, if they fit in its shared memory.
        scratch_bytes: The cells of a group, if they do not.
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
    barriers: int


def generate(function: Any, real: np.dtype, card: Card, team: Team | None = None) -> Kernel:
    """The kernel that applies a closed jaxpr to each of many games. It may raise ``Declined``."""
    graph, results = read(function)
    placement = place(graph, card, team)
    team, storage = placement.team, Storage(placement.team.size)
    statements = [statement(graph, placement, storage, row) for row in placement.rows]

    column = np.zeros(len(statements), int)
    for number, own in enumerate(statements):
        if own.row.operation.role == Role.OUTPUT:
            buffer = storage.buffer("outputs", own.row.operation.dtype)
            column[number] = claimed = buffer.claim(own.row.span, bool)
            statements[number] = own._replace(text=f"{buffer.in_memory(claimed)} = {own.text}")
    places = [
        (aval.dtype, np.asarray(column[placement.row[nodes]] * team.size + placement.thread[nodes]))
        for aval, nodes in zip(function.out_avals, map(node, results), strict=True)
    ]

    cell_bytes = team.games * storage.cell_bytes
    in_shared = team.blocks == 1 and cell_bytes <= card.shared_bytes
    sizes = {
        **{"TEAM": team.size, "BLOCKS": team.blocks, "THREADS": team.block, "GAMES": team.games},
        **{"CLUSTERED": int(team.clustered), "IN_SHARED": int(in_shared)},
        **{"CELL_BYTES": storage.cell_bytes, "REAL": real},
    }
    tables, inputs, outputs = map(storage.of_role, ("tables", "inputs", "outputs"))
    frame = importlib.resources.files(__package__).joinpath("kernel.cu").read_text()
    source = string.Template(frame).substitute(
        sizes="\n".join(f"#define {name} {value}" for name, value in sizes.items()),
        parameters="\n".join(f"         {x.dtype} *{x.name}," for x in tables + inputs + outputs),
        body=_indented([*_preamble(storage), *_body(statements, graph.depths, storage)]),
    )
    barriers = source.count("\n" + "  " * (2 + HOT_DEPTH) + MARKS[Mark.BARRIER])
    memory = (cell_bytes, 0) if in_shared else (0, cell_bytes)
    return Kernel(source, card, team, real, tables, inputs, outputs, places, *memory, barriers)


def _preamble(storage: Storage) -> Iterator[str]:
    for buffer in storage.buffers.values():
        start = "t" if buffer.role == "tables" else f"group * {len(buffer.columns)} * WIDTH + lane"
        yield f"{buffer.dtype} *my_{buffer.name} = {buffer.name} + {start};"
        for number, column in enumerate(buffer.columns):
            if column.resident:
                yield f"const {buffer.dtype} {buffer.text(number)} = {buffer.in_memory(number)};"
    # The barriers keep these writes apart from the reads of the game before and of this one.
    yield MARKS[Mark.BARRIER]
    for owner, byte in storage.cells.items():
        if isinstance(owner, str):
            yield f"if (t == 0) CELL({owner.partition('(')[0]}, 0, {byte}) = {owner};"
    yield MARKS[Mark.BARRIER]


def _body(
    statements: Sequence[Statement], depths: Sequence[int], storage: Storage
) -> Iterator[str]:
    for run in schedule(statements, depths):
        if isinstance(run, Mark):
            yield MARKS[run]
            continue
        span = statements[run[0]].row.span
        tests = [f"warp >= {span.start // WARP}"] * (span.start > 0)
        tests += [f"warp < {span.stop // WARP}"] * (span.stop < storage.threads)
        # Left undefined on the other warps, a variable would hold its register all round the loop.
        for number in run:
            if (operation := statements[number].row.operation).role == Role.VALUE:
                yield f"{operation.dtype} v{number} = 0;"
        yield f"if ({' && '.join(tests)}) {{" if tests else "{"
        for number in run:
            yield from _lines(number, statements[number], storage)
        yield "}"


def _lines(number: int, own: Statement, storage: Storage) -> Iterator[str]:
    operation = own.row.operation
    yield f"v{number} = {own.text};" if operation.role == Role.VALUE else f"{own.text};"
    if number in storage.cells:
        start, stride = cell_of(storage, number, own.row)
        once = "if (t == 0) " if operation.kind == UNIFORM else ""
        yield f"{once}CELL({operation.dtype}, t * {stride}, {start}) = v{number};"


def _indented(lines: Sequence[str]) -> str:
    depth, indented = 2, []
    for line in lines:
        depth -= line == "}"
        indented.append("  " * depth + line)
        depth += line.endswith("{")
    return "\n".join(indented)
