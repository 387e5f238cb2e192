"""Reads the cells of a table as numbers or pairs, all by one convention."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int, Shaped

from jaxgames.errors import GameError
from jaxgames.io.gambit_syntax import Number, exact_number
from jaxgames.io.numbers import NUMBER, parse_number, quoted

Pair = tuple[Number, Number]

# What people and programs write where there is no number.
GAPS = frozenset(("", "-", "--", "–", "—", "x", "X", "NA", "N/A", "n/a", "nan", "NaN"))

_WITH_COMMA = r"[-+]?[0-9]*+,[0-9]++(?:[eE][-+]?[0-9]++)?"
# Nobody writes a pair as 1,05 or -0,5.
_is_pair = re.compile(
    rf"(?!-0,[0-9]|[-+]?[0-9]++,0[0-9])[(\[]?\s*+({NUMBER})\s*+,\s*+({NUMBER})\s*+[)\]]?"
).fullmatch
_is_semicolon_pair = re.compile(
    rf"[(\[]?\s*+({_WITH_COMMA}|{NUMBER})\s*+;\s*+({_WITH_COMMA}|{NUMBER})\s*+[)\]]?"
).fullmatch
_is_grouped = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})++(?:\.[0-9]*+)?").fullmatch
_GROUPING_SIGN = re.compile(r"(?<=[0-9])['’\u00a0\u202f](?=[0-9]{3}(?![0-9]))")
_SWAPPED_MARKS = str.maketrans(",.", ".,")


class Grid(NamedTuple):
    """A rectangle of cells, with the line of each row and the position of each column."""

    cells: Shaped[np.ndarray, "R C"]
    lines: Int[np.ndarray, " R"]
    columns: Int[np.ndarray, " C"]

    def starting_at(self, row: int, column: int) -> Self:
        return type(self)(self.cells[row:, column:], self.lines[row:], self.columns[column:])

    def error(self, place: Sequence[int], cause: object) -> GameError:
        return GameError(
            f"line {self.lines[place[0]]}, column {self.columns[place[1]] + 1}: {cause}"
        )


def option(name: str, value: object) -> str:
    """An argument of ``load``, as it is given in Python and on the command line."""
    return f"{name}={value!r} (--{name} {value})"


def parse_cells(grid: Grid, delimiter: str, convention: str | None) -> Shaped[np.ndarray, "2 R C"]:
    """Both players' payoffs, with NaN at each gap. Single numbers make a zero-sum game."""
    distinct = [cell for cell in dict.fromkeys(grid.cells.flat) if cell not in GAPS]
    if convention is None and delimiter != ";" and not re.search("[,;]", "".join(distinct)):
        convention = "point"
    readings: dict[str, list[Pair]] = {}
    faults = {}
    for name in [convention] if convention else CONVENTIONS:
        try:  # After an error, the list shows how far this convention fits.
            readings.setdefault(name, []).extend(map(CONVENTIONS[name], map(_plain, distinct)))
        except GameError as error:
            faults[name] = error

    def error_at(index: int, cause: object) -> GameError:
        return grid.error(np.argwhere(grid.cells == np.array(distinct[index], object))[0], cause)

    best = max(readings, key=lambda name: len(readings[name]))
    if best in faults:
        raise error_at(len(readings[best]), faults[best])
    fitting = [name for name in readings if name not in faults]
    if len(fitting) > 1 and "pairs" in fitting and not GAPS.isdisjoint(grid.cells.flat):
        fitting.remove("pairs")  # Only a table of single numbers may have a blank diagonal.
    for index, values in enumerate(zip(*(readings[name] for name in fitting), strict=True)):
        if len(set(values)) > 1:
            ways = " or ".join(option("cells", name) for name in fitting)
            raise error_at(index, f"{quoted(distinct[index])} is ambiguous: say {ways}")
    known = dict(zip(distinct, readings[best], strict=True))
    payoffs = np.array([known.get(cell, (math.nan, math.nan)) for cell in grid.cells.flat])
    return payoffs.T.reshape(2, *grid.cells.shape)


def rises(cells: Iterable[str]) -> bool:
    """Whether these are numbers in rising order, with either decimal mark."""
    try:
        numbers = [parse_number(_plain(cell).replace(",", ".")) for cell in cells]
    except GameError:
        return False
    return len(numbers) > 1 and bool((np.diff(numbers) > 0).all())


def _plain(cell: str) -> str:
    """Spells a percentage, a typographic minus and spaced thousands the plain way."""
    if cell.endswith("%"):
        cell = cell[:-1].rstrip() + "e-2"
    if cell.isascii() and "'" not in cell:
        return cell
    return _GROUPING_SIGN.sub("", cell).replace("−", "-")


def _number(text: str) -> Number:
    """Integers and fractions are exact. A long decimal is only how a program printed a float."""
    return parse_number(text) if "." in text else exact_number(text)


def _read_with_point(cell: str) -> Pair:
    value = _number(cell.replace(",", "") if "," in cell and _is_grouped(cell) else cell)
    return value, -value


def _read_with_comma(cell: str) -> Pair:
    try:
        return _read_with_point(cell.translate(_SWAPPED_MARKS))
    except GameError:
        raise GameError(f"expected a number with a decimal comma, not {quoted(cell)}") from None


def _read_pair(cell: str) -> Pair:
    if not (pair := _is_pair(cell) or _is_semicolon_pair(cell)):
        raise GameError(f"expected a pair of payoffs such as (3, -3), not {quoted(cell)}")
    return _number(pair[1].replace(",", ".")), _number(pair[2].replace(",", "."))


CONVENTIONS: dict[str, Callable[[str], Pair]] = {
    "point": _read_with_point,
    "comma": _read_with_comma,
    "pairs": _read_pair,
}
