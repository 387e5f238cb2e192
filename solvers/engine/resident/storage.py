"""Where numbers lie in memory: in the columns of the kernel's buffers, or in the team's cells."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from jaxtyping import Shaped

from solvers.engine.resident.arithmetic import type_name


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
