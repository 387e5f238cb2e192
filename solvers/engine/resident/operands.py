"""Where numbers lie in memory, and the shortest way by which each row of C takes its operands."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from solvers.engine.resident.graph import (
    CODE,
    CONSTANT,
    FETCHED,
    INPUT,
    UNIFORM,
    Entries,
    Graph,
    Role,
    kind,
    literal,
    node,
    type_name,
)
from solvers.engine.resident.placement import Placement, Row

# Beyond this many registers to choose from, it is cheaper to go through the cells.
MAX_CHOICES = 4
# The sources of an operand, other than the register of a row.
CONSTANTS, INPUTS, CELLS = -1, -2, -3

# For each source of an operand, which of the row's threads take it from there.
Sources = dict[int, Bool[np.ndarray, " threads"] | slice]


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """One number on each thread of ``span``, by its name in C: that of a row, or of a column.

    Attributes:
        memory: Where a column can be read at any time.
    """

    name: str
    dtype: str
    span: range
    memory: str | None = None


class Columns:
    """A buffer of the kernel, with a number for each thread in each column.

    Rows on different warps share a column. ``taken`` has a bit for each thread that uses one.
    """

    def __init__(self, role: str, dtype: np.dtype, threads: int) -> None:
        self.role, self.dtype, self.threads, self.name = role, dtype, threads, f"{role}_{dtype}"
        self.columns: list[Shaped[np.ndarray, " threads"]] = []
        self._taken: list[int] = []
        self._known: dict[tuple[int, bytes], Value] = {}

    def table(self) -> Shaped[np.ndarray, "columns threads"]:
        return np.stack(self.columns)

    def add(self, span: range, values: Shaped[np.ndarray, " span"]) -> Value:
        """A column with these values, which for inputs are the places of its numbers."""
        key = span.start, values.tobytes()
        if key not in self._known:
            number = self.claim(span, values.dtype)
            self.columns[number][span.start : span.stop] = values
            name = f"{self.name}_{len(self._known)}"
            self._known[key] = Value(name, type_name(self.dtype), span, self.in_memory(number))
        return self._known[key]

    def claim(self, span: range, dtype: np.dtype) -> int:
        """The number of a column in which ``span`` was free."""
        bits = (1 << span.stop) - (1 << span.start)
        free = (k for k, taken in enumerate(self._taken) if not taken & bits)
        number = next(free, len(self.columns))
        if number == len(self.columns):
            self.columns.append(np.zeros(self.threads, dtype))
            self._taken.append(0)
        self._taken[number] |= bits
        return number

    def in_memory(self, number: int) -> str:
        stride = "TEAM" if self.role == "tables" else "WIDTH"
        return f"my_{self.name}[{number} * {stride}]"


class Storage:
    """The buffers of ``tables``, ``inputs`` and ``outputs``, and the cells.

    Tables are constants, the same for every game. Cells are the memory through which threads pass
    numbers. ``cells`` has the first byte for each row, and for the literal of each constant there.
    """

    def __init__(self, threads: int) -> None:
        self.threads, self.cell_bytes = threads, 0
        self.buffers: dict[tuple[str, np.dtype], Columns] = {}
        self.cells: dict[int | str, int] = {}

    def buffer(self, role: str, dtype: np.dtype) -> Columns:
        if (role, dtype) not in self.buffers:
            self.buffers[role, dtype] = Columns(role, dtype, self.threads)
        return self.buffers[role, dtype]

    def of_role(self, role: str) -> list[Columns]:
        return [own for own in self.buffers.values() if own.role == role]

    def share_cells(self, sizes: Mapping[int, int], phases: Mapping[int, int]) -> None:
        """Rows have the same cells only if ``phases``, a bit for each, has none in common."""
        taken: list[tuple[int, int, int]] = []
        for row, size in sizes.items():
            start, size = 0, size + -size % 8
            for first, end, _ in sorted(own for own in taken if own[2] & phases[row]):
                start = max(start, end) if first < start + size else start
            taken.append((start, start + size, phases[row]))
            self.cells[row], self.cell_bytes = start, max(self.cell_bytes, start + size)

    def constant_cell(self, literal: str) -> int:
        if literal not in self.cells:
            self.cells[literal] = self.cell_bytes
            self.cell_bytes += 8
        return self.cells[literal]


class Route(NamedTuple):
    """The sources of a row's operands, and the rows that it reads in registers and in cells."""

    row: Row
    sources: list[Sources]
    near: set[int]
    far: set[int]


class Statement(NamedTuple):
    """A row as C.

    Attributes:
        text: An expression for ``value``, or the whole statement if there is none.
        reads: The values that it names.
        variable: What keeps the value for later: itself, or the variable of a loop.
        cell: Where other threads find it.
    """

    text: str
    reads: list[Value]
    value: Value | None = None
    variable: Value | None = None
    cell: str | None = None


def route(graph: Graph, placement: Placement, row: Row) -> Route:
    found = Route(row, [], set(), set())
    for entries in row.operation.operands.take(row.members, 1):
        rows = placement.row.take(node(entries))
        sources = _sources(graph, placement, row, entries, rows)
        found.sources.append(_grouped(sources))
        found.near.update(source for source in found.sources[-1] if source >= 0)
        if CELLS in found.sources[-1]:
            found.far.update(set(_grouped(rows[sources == CELLS])) - {CONSTANTS})
    return found


def _sources(
    graph: Graph, placement: Placement, row: Row, entries: Entries, rows: Int[np.ndarray, " n"]
) -> Int[np.ndarray, " n"]:
    kinds, uniform = kind(entries), row.operation.kind == UNIFORM
    sources = np.where(kinds == INPUT, INPUTS, rows)
    far = kinds > UNIFORM if uniform else kinds == FETCHED
    if placement.team.size == 1 or not far.any():
        return sources
    moved = uniform or (placement.thread[node(entries[far])] != row.threads[far]).any()
    if moved or len(np.unique(sources)) > MAX_CHOICES:
        sources[far] = CELLS
        # Index tables point their padding at a constant. In a cell it needs no selection.
        if len(np.unique(graph.given(entries[kinds == CONSTANT]))) == 1:
            sources[kinds == CONSTANT] = CELLS
    return sources


def _grouped(sources: Int[np.ndarray, " n"]) -> Sources:
    """In the order of the threads."""
    changes = (sources[1:] != sources[:-1]).nonzero()[0]
    if not len(changes):
        return {int(sources[0]): slice(None)}
    return {
        own: sources == own for own in dict.fromkeys(sources[np.hstack([changes, -1])].tolist())
    }


def cell_bytes(row: Row) -> int:
    return row.operation.dtype.itemsize * (1 if row.operation.kind == UNIFORM else len(row.span))


class Writer:
    """Writes the statements, and enters in ``storage`` the columns that they need."""

    def __init__(self, graph: Graph, placement: Placement, storage: Storage) -> None:
        self.graph, self.placement, self.storage = graph, placement, storage
        self.values = [
            Value(f"v{number}", type_name(row.operation.dtype), row.span)
            for number, row in enumerate(placement.rows)
        ]
        # For each row of outputs, its column.
        self.columns = np.zeros(len(placement.rows), int)
        # The row that is being written, and the values that it has named.
        self._row: Row
        self._reads: dict[str, Value]

    def statement(self, number: int, route: Route) -> Statement:
        self._row, self._reads = route.row, {}
        operation, value = route.row.operation, self.values[number]
        pairs = zip(operation.operands.take(route.row.members, 1), route.sources, strict=True)
        operands = [
            self._operand(*pair) if f"{{{k}}}" in operation.code else ""
            for k, pair in enumerate(pairs)
        ]
        if operation.code == CODE["add"]:
            # Padding adds zeros, and a compiler may drop only the negative one.
            operands = [text.replace("(0.0)", "(-0.0)") for text in operands]
        text, reads = operation.code.format(*operands), list(self._reads.values())
        if operation.role == Role.EFFECT:
            return Statement(text, reads)
        if operation.role == Role.OUTPUT:
            buffer = self.storage.buffer("outputs", operation.dtype)
            self.columns[number] = column = buffer.claim(value.span, np.dtype(bool))
            return Statement(f"{buffer.in_memory(column)} = {text}", reads)
        if operation.role == Role.ASSIGNMENT:
            (variable,) = route.sources[0]
            return Statement(text, reads, value, self.values[variable])
        cell = None
        if number in self.storage.cells:
            start, stride = self._cells_of(number)
            once = "" if stride else "if (t == 0) "
            cell = f"{once}CELL({value.dtype}, t, {stride}, {start})"
        return Statement(text, reads, value, value, cell)

    def _cells_of(self, number: int) -> tuple[int, int]:
        """Thread t of a row writes to byte ``start + t * stride`` of the cells."""
        row = self.placement.rows[number]
        stride = 0 if row.operation.kind == UNIFORM else row.operation.dtype.itemsize
        return self.storage.cells[number] - stride * row.span.start, stride

    def _operand(self, entries: Entries, sources: Sources) -> str:
        """After a concatenation threads have different sources, and each selects its own."""
        threads = self._row.threads
        if len(sources) == 1:
            return self._part(next(iter(sources)), entries, threads)
        text, later = "", np.zeros(len(threads), bool)
        for source, own in reversed(sources.items()):
            part, chosen = self._part(source, entries[own], threads[own]), np.zeros_like(later)
            chosen[own] = later[own] = True
            if text:
                part = f"({self._test(threads[later], chosen[later])} ? {part} : {text})"
            text = part
        return text

    def _part(self, source: int, entries: Entries, threads: Int[np.ndarray, " n"]) -> str:
        if source >= 0:
            return self._read(self.values[source])
        dtype = self.graph.operation_of(entries[0]).dtype
        if source == CELLS:
            addresses = self._addresses(entries)
            # Rows whose addresses differ by a constant, such as two actions, then share a column.
            # A load from shared memory adds bytes for free, and any other is best at a product.
            lowest, unit = addresses.min(), dtype.itemsize if self.placement.team.blocks > 1 else 1
            offsets = (addresses - lowest) // unit
            offsets = offsets.astype(np.uint16 if offsets.max() < 2**16 else np.uint32)
            return (
                f"CELL({type_name(dtype)}, {self._constants(threads, offsets)}, {unit}, {lowest})"
            )
        given = self.graph.given(entries)
        if source == CONSTANTS:
            return self._constants(threads, given)
        if (given < 0).all():
            return literal(dtype.type(0))
        return self._column("inputs", dtype, threads, np.where(given < 0, ~given, given))

    def _addresses(self, entries: Entries) -> Int[np.ndarray, " n"]:
        rows, threads = self.placement.row[node(entries)], self.placement.thread[node(entries)]
        addresses = np.zeros(len(entries), int)
        for number, own in _grouped(rows).items():
            if number == CONSTANTS:
                value = self.graph.given(entries[own][:1])[0]
                addresses[own] = self.storage.constant_cell(literal(value))
            else:
                start, stride = self._cells_of(number)
                addresses[own] = start + stride * threads[own]
        return addresses

    def _constants(self, threads: Int[np.ndarray, " n"], values: Shaped[np.ndarray, " n"]) -> str:
        if values.tobytes() == values[:1].tobytes() * len(values):
            return literal(values[0])
        if values.dtype == bool:
            return self._test(threads, values)
        return self._column("tables", values.dtype, threads, values)

    def _test(self, threads: Int[np.ndarray, " n"], passes: Bool[np.ndarray, " n"]) -> str:
        changes = 1 + np.flatnonzero(np.diff(passes))
        if len(changes) == 1:
            return f"(t {'<' if passes[0] else '>='} {threads[changes[0]]})"
        return self._column("tables", passes.dtype, threads, passes)

    def _column(
        self, role: str, dtype: np.dtype, threads: Int[np.ndarray, " n"], values: np.ndarray
    ) -> str:
        """Idle threads copy a neighbour, so that they too read only what is safe to read."""
        span = self._row.span
        if len(threads) < len(span):
            values = values.take(
                threads.searchsorted(np.arange(span.start, span.stop)), mode="clip"
            )
        return self._read(self.storage.buffer(role, dtype).add(span, values))

    def _read(self, value: Value) -> str:
        self._reads[value.name] = value
        return value.name
