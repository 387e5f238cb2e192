"""How the numbers of a game follow from its parameters, as arrays. Host side, NumPy.

Every parameter, constant and result of a step has a numbered slot, in that order.
Axis letters: K parameters, S steps, R rounds, W steps in a round.
"""

import dataclasses
import functools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxgames.rules.digests import HashedByContent
from jaxgames.rules.expressions import OPERATIONS, Expression, Number, ParameterError

# Stands for a slot in a cell that depends on no parameter.
FIXED = -1
_CODES = {operation: code for code, operation in enumerate(OPERATIONS)}


class Schedule(NamedTuple):
    """The steps in rounds of one size. A round does one operation, on results of earlier rounds.

    Attributes:
        operation: That of each round.
        operands: The places of each round's left and right operands.
        place: Where each slot lies: after the parameters and constants come whole rounds.
    """

    operation: Int[np.ndarray, " R"]
    operands: Int[np.ndarray, "R 2 W"]
    place: Int[np.ndarray, " slots"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Formulas(HashedByContent):
    """A program without branches, and the cells of the game's tables that hold its results.

    Attributes:
        names: The parameters, sorted.
        constants: The other numbers that enter.
        steps: An operation and two earlier slots, which are the same if it takes one.
        cells: By the name of a table in ``Game.numbers``, each entry's slot or ``FIXED``.
    """

    names: tuple[str, ...]
    constants: Float[np.ndarray, " constants"]
    steps: Int[np.ndarray, "S 3"]
    cells: Mapping[str, Int[np.ndarray, "..."]]

    def content(self) -> tuple[Any, ...]:
        tables, bits = sorted(self.cells), self.constants.astype("<f8").view("<i4")
        return self.names, bits, self.steps, tables, *(self.cells[name] for name in tables)

    @property
    def num_inputs(self) -> int:
        return len(self.names) + len(self.constants)

    @functools.cached_property
    def schedule(self) -> Schedule:
        levels = [0] * (inputs := self.num_inputs)
        for _, left, right in self.steps.tolist():
            levels.append(1 + max(levels[left], levels[right]))
        kind = np.array(levels[inputs:], int) * len(OPERATIONS) + self.steps[:, 0]
        order, sizes = np.argsort(kind), np.unique(kind, return_counts=True)[1]
        # With rounds of the mean size, padding at most doubles the work.
        width = max(len(order) // max(len(sizes), 1), 1)
        padded = sizes + -sizes % width
        position = np.arange(len(order)) + np.repeat(
            np.cumsum(padded - sizes) - (padded - sizes), sizes
        )
        place = np.arange(len(levels), dtype=np.int32)
        place[inputs + order] = inputs + position
        # Padding repeats the step before it, so it meets no number that the game does not.
        repeated = np.searchsorted(position, np.arange(padded.sum()), side="right") - 1
        rounds = self.steps[order[repeated]].reshape(-1, width, 3)
        return Schedule(rounds[:, 0, 0], place[rounds[..., 1:]].swapaxes(1, 2), place)

    @functools.cached_property
    def sources(self) -> dict[str, frozenset[str]]:
        """The parameters that enter each table."""
        found, last_first = {}, list(enumerate(self.steps.tolist(), self.num_inputs))[::-1]
        for table, cells in self.cells.items():
            needed = set(np.flatnonzero(np.bincount(cells[cells != FIXED])).tolist())
            for slot, (_, *operands) in last_first:
                if slot in needed:
                    needed.update(operands)
            found[table] = frozenset(name for k, name in enumerate(self.names) if k in needed)
        return found

    def evaluate(self, values: Float[np.ndarray, "*batch K"]) -> Float[np.ndarray, "*batch slots"]:
        """The number in every slot, in float64."""
        operations, operands, place = self.schedule
        start, width = self.num_inputs, operands.shape[-1]
        found = np.empty((*values.shape[:-1], start + len(operations) * width))
        found[..., : len(self.names)], found[..., len(self.names) : start] = values, self.constants
        for operation, (left, right) in zip(operations, operands, strict=True):
            found[..., start : start + width] = _apply(
                operation, found[..., left], found[..., right]
            )
            start += width
        return found[..., place]

    def filled(self, name: str, table: Any, slots: Any) -> Any:
        """A table whose formulas' cells are read from ``slots``, in NumPy or in JAX."""
        cells = self.cells[name]
        return slots.__array_namespace__().where(cells == FIXED, table, slots[..., cells])


class Parameters(NamedTuple):
    """The formulas of a described game, and the values for which its tables hold."""

    formulas: Formulas
    values: Float[np.ndarray, " K"]


class Recorder:
    """Numbers the slots as they come. ``values`` has what each is worth at the start."""

    def __init__(self) -> None:
        self.values: list[float] = []
        # A parameter is known by its name, a constant by its value, and a step by its three codes.
        self._slots: dict[Hashable, int] = {}
        # Expressions outlive the recorder, so they hold only this.
        self._token = object()

    def record(self, number: Number) -> tuple[float, int]:
        """The value of a number, and its slot or ``FIXED``."""
        if isinstance(number, np.ndarray) and number.dtype == object:
            number = number.item()
        if not isinstance(number, Expression):
            return float(number), FIXED
        # A sum over a long game is too deep for recursion.
        pending, token, slot = [number], self._token, FIXED
        while pending:
            owner, slot = (last := pending[-1]).recorded
            if owner is not token:
                if (slot := self._try(last, pending)) == FIXED:
                    continue
                last.recorded = token, slot
            pending.pop()
        return self.values[slot], slot

    def finish(self, cells: Mapping[str, Int[np.ndarray, "..."]]) -> Parameters | None:
        """The parameters behind tables of recorded slots, or None if there are none."""
        if not self._slots:
            return None
        names = sorted(key for key in self._slots if isinstance(key, str))
        constants = [key for key in self._slots if isinstance(key, float)]
        steps = [key for key in self._slots if isinstance(key, tuple)]
        order = [self._slots[key] for key in (*names, *constants, *steps)]
        renumbered = np.hstack([np.argsort(order), FIXED]).astype(np.int32)
        program = np.array(steps, np.int32).reshape(-1, 3)
        program[:, 1:] = renumbered[program[:, 1:]]
        tables = {name: renumbered[own] for name, own in cells.items() if (own != FIXED).any()}
        formulas = Formulas(tuple(names), np.array(constants, float), program, tables)
        return Parameters(formulas, np.array([self.values[slot] for slot in order[: len(names)]]))

    def _try(self, expression: Expression, pending: list[Expression]) -> int:
        """The slot of an expression, or ``FIXED`` after putting an operand in ``pending``."""
        if not expression.operation:
            slot = self._slot(expression.name, value := expression.operands[0])
            if self.values[slot] != value:
                raise ParameterError(
                    f"the parameter {expression.name!r} is {self.values[slot]} in one place and "
                    f"{value} in another"
                )
            return slot
        slots = []
        for operand in expression.operands:
            if type(operand) is float:
                slots.append(self._slot(operand, operand))
            elif (recorded := operand.recorded)[0] is self._token:
                slots.append(recorded[1])
            else:
                pending.append(operand)
                return FIXED
        code, left, right = step = _CODES[expression.operation], slots[0], slots[-1]
        if (known := self._slots.get(step)) is not None:
            return known
        return self._slot(step, float(_apply(code, self.values[left], self.values[right])))

    def _slot(self, key: Hashable, value: float) -> int:
        if (slot := self._slots.setdefault(key, len(self.values))) == len(self.values):
            self.values.append(value)
        return slot


def _apply(operation: int, left: Any, right: Any) -> Any:
    """One of ``OPERATIONS``. What is not finite is reported once it reaches a table."""
    function = getattr(np, OPERATIONS[operation])
    with np.errstate(all="ignore"):
        return function(*(left, right)[: function.nin])
