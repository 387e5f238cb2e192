"""Turns the expressions that rules return into formulas, in which equal ones share a slot."""

from collections.abc import Hashable, Mapping

import numpy as np
from jaxtyping import Int

from jaxgames.describing.expressions import OPERATIONS, Expression, Number, ParameterError
from jaxgames.describing.formulas import FIXED, Formulas, Parameters, apply

_CODES = {operation: code for code, operation in enumerate(OPERATIONS)}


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
        return self._slot(step, float(apply(code, self.values[left], self.values[right])))

    def _slot(self, key: Hashable, value: float) -> int:
        if (slot := self._slots.setdefault(key, len(self.values))) == len(self.values):
            self.values.append(value)
        return slot
