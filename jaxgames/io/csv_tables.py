"""A two-player table in delimited text: its titles, its labels, and what its cells mean."""

import collections
import math
import re
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import IO, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxgames.errors import GameError
from jaxgames.io.numbers import (
    NUMBER,
    Number,
    exact_number,
    format_numbers,
    parse_number,
    quoted,
)
from jaxgames.io.spreadsheet import Row, is_comment, protect, read_rows, unprotect, write_rows
from jaxgames.io.tables import PayoffTable, check_table_size, even_score
from jaxgames.rules.tree import Labels

Cells = Shaped[np.ndarray, "_ _"]

# How many rows, and how many columns, hold labels.
LABELS = {"none": (0, 0), "top": (1, 0), "left": (0, 1), "both": (1, 1)}

# A malformed number counts too: it must be refused, and not taken for a label.
_is_numeric = re.compile(
    r"(?=.*\d)[-+−\d\s.,;/()\[\]eE%$€£'’]*|[-+]?(?:nan|inf|infinity)|#[a-z/0]+[!?]?", re.I
).fullmatch
_is_total = re.compile(r"(grand )?totals?:?|sum", re.I).fullmatch
_is_margin = re.compile(
    r"((grand|sub|row|col|column)[ _-]?)?((total|sum|mean|average|margin)s?|all|overall|avg|median"
    r"|summe|gesamt|gesamtergebnis|mittelwert|moyenne)([ _](score|payoff|win[ _]?rate))?\W*",
    re.I,
).fullmatch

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


def parse_csv(
    text: str, labels: str | None = None, cells: str | None = None, diagonal: float | None = None
) -> PayoffTable:
    """The table in the text of a .csv file. The other arguments are those of ``read_game``."""
    for name, value, known in ("labels", labels, LABELS), ("cells", cells, CONVENTIONS):
        if value not in (None, *known):
            raise GameError(f"{name} must be one of {', '.join(map(repr, known))}, not {value!r}")
    if not (diagonal is None or (isinstance(diagonal, Real) and math.isfinite(diagonal))):
        raise GameError(f"diagonal must be a finite number, not {diagonal!r}")
    rows, delimiter = read_rows(text)
    grid = _as_grid(_without_titles([row for row in rows if not is_comment(row.cells)]), labels)
    possible = [labels] if labels else _possible_labels(grid.cells, _quotes_only_some(text))
    if len(possible) > 1:
        ways = " or ".join(_option("labels", name) for name in possible)
        raise grid.error((0, 0), f"it is ambiguous where the labels are: say {ways}")
    top, left = LABELS[possible[0]]
    if not (body := grid.starting_at(top, left)).cells.size:
        raise GameError("there are no payoffs beside the labels")
    payoffs = _parse_cells(body, delimiter, cells)
    actions = (
        _read_labels(grid, 0, top, payoffs[0].astype(float)) if left else None,
        _read_labels(grid, 1, left, payoffs[0].astype(float).T) if top else None,
    )
    return _with_diagonal(PayoffTable(payoffs, actions), body, diagonal)


def _is_payoff(cell: str) -> bool:
    return not cell.startswith("'") and len(cell) < 3000 and bool(_is_numeric(cell))


def _is_word(cell: str) -> bool:
    return not _is_payoff(cell) and (cell not in GAPS or cell in ("x", "X"))


def _extent(row: Row) -> int:
    return next(k for k in range(len(row.cells), 0, -1) if row.cells[k - 1])


def _without_titles(rows: list[Row]) -> list[Row]:
    """A title has no number, and is narrower than the table or set off from its labels."""
    start = next((k for k, row in enumerate(rows) if any(map(_is_payoff, row.cells))), None)
    if start is None:
        raise GameError("there are no payoffs: expected numbers between commas, semicolons or tabs")
    width = max(map(_extent, rows[start:]))
    for k, row in enumerate(rows[:start]):
        stands_alone = row.line + 1 < rows[k + 1].line or sum(map(bool, row.cells)) == 1
        if k + 1 < start:
            is_title = stands_alone or _extent(row) < _extent(rows[k + 1])
        else:
            is_title = stands_alone and _extent(row) < width
        if not is_title:
            return rows[k:]
    return rows[start:]


def _as_grid(rows: list[Row], labels: str | None) -> Grid:
    """Without its empty columns, and with the corner that R leaves out."""
    extents = list(map(_extent, rows))
    width = max(extents)
    for row, extent in zip(rows, extents, strict=True):
        if extent == 1 < width and _is_word(row.cells[0]):
            raise row.error(0, f"{quoted(row.cells[0])} has no payoffs; begin a note with '# '")
        if extent < width - 1:  # The last cell may be on a blank diagonal.
            longest = rows[extents.index(width)].line
            raise row.error(extent, f"a cell is missing: line {longest} has {width} cells")
    check_table_size((2, len(rows) - 1, width - 1))
    cells = np.array([[*row.cells, ""][:width] for row in rows], object)
    columns = np.flatnonzero((cells != "").any(0))
    cells = cells[:, columns]
    top, side = cells[0, :-1], cells[1:, 0]
    if all(top) and not cells[0, -1] and labels in (None, "both"):
        are_labels = (all(map(_is_word, edge)) or _counts_up(edge) for edge in (top, side))
        if labels or all(are_labels) or list(top) == list(side):
            cells[0] = np.roll(cells[0], 1)
    return Grid(cells, np.array([row.line for row in rows]), columns)


def _possible_labels(cells: Cells, quotes_only_some: bool) -> list[str]:
    """The keys of ``LABELS`` that fit the first row and column."""
    corner, top, side = cells[0, 0], cells[0, 1:], cells[1:, 0]
    top_words, side_words = (sum(map(_is_word, edge)) for edge in (top, side))
    if not top_words and not side_words and _is_payoff(corner):
        row, column = (quotes_only_some or _is_numbering(cells, axis) for axis in (1, 0))
        return ["none", *["top"] * row, *["left"] * column]
    if not top.size or not side.size:
        return ["top" if side.size else "left"]
    if not top_words and not side_words:
        if list(top) == list(side) or (_counts_up(top) and _counts_up(side)):
            return ["both"]
        is_cross_table = len(top) == len(side) and set(cells.diagonal()) <= GAPS
        return ["none"] if is_cross_table else ["none", "both"]
    if not corner or (top_words, side_words) == (len(top), len(side)):
        return ["both"]
    if _is_payoff(corner):
        return ["none"]  # Reading the cells then finds the word among the numbers.
    # Words run along one edge. The other holds payoffs, or labels that are numbers.
    one, other = ("top", side) if top_words * len(side) > side_words * len(top) else ("left", top)
    is_clean = (top_words, side_words) in ((len(top), 0), (0, len(side)))
    are_distinct_counts = all(map(str.isdecimal, other)) and len(set(other)) == len(other)
    return [one] if is_clean and not (are_distinct_counts or _rises(other)) else [one, "both"]


def _counts_up(cells: Iterable[str], starts: Sequence[int] = (0, 1)) -> bool:
    return any(all(cell == str(k) for k, cell in enumerate(cells, start)) for start in starts)


def _is_numbering(cells: Cells, axis: int) -> bool:
    """Whether the first column (axis 0) or row stands out as the numbers that pandas or R add.

    That it counts up is not enough: 0,1 above 1,0 is a game, and has been saved so.
    """
    edge, *others = cells if axis else cells.T
    if not others or not all(cell.removeprefix("-").isdecimal() for cell in edge):
        return False
    rest = np.ravel(others)
    counts = len(edge) > 1 and _counts_up(edge, (0,) if axis or len(edge) < 3 else (0, 1))
    all_decimals = all(re.search("[.,eE]", cell) for cell in rest)
    if any(re.search(r"[.,]0+\Z", cell) for cell in rest):  # So the edge is of another type.
        return counts or all_decimals
    return counts and (len(others) == len(edge) > 2 or (all_decimals and len(others) > 1))


def _quotes_only_some(text: str) -> bool:
    """R quotes labels, also those that are numbers, and does not quote payoffs."""
    return bool(re.search(r'(?:\A|[\r\n])"[0-9]+"', text)) and not text.rstrip().endswith('"')


def _read_labels(grid: Grid, player: int, start: int, lines: Float[np.ndarray, "N M"]) -> Labels:
    """The labels of a player's rows or columns, whose payoffs are the ``lines``."""
    cells = list(grid.cells[0, start:] if player else grid.cells[start:, 0])
    uses = collections.Counter(map(unprotect, cells))
    # Saved games have a blank corner, and may have an action "mean" with no apostrophe.
    may_be_saved = not grid.cells[0, 0] and not np.isnan(lines).any()
    for k, cell in enumerate(cells):
        place = (0, start + k) if player else (start + k, 0)
        if not cell:
            raise grid.error(place, "a label is missing")
        if uses[unprotect(cell)] > 1:
            raise grid.error(place, f"the label {quoted(cell)} occurs more than once")
        if _is_margin(cell) and (_is_total(cell) or not may_be_saved or _sums_up(lines, k)):
            raise grid.error(
                place,
                f"{quoted(cell)} looks like a margin: delete that {'column' if player else 'row'}, "
                "or if it is an action, begin its label with an apostrophe",
            )
    return tuple(map(unprotect, cells))


def _sums_up(lines: Float[np.ndarray, "N M"], k: int) -> bool:
    """Whether line ``k`` is, as rounded, the sum, mean or median of those before it."""
    if len(others := lines[:k] if k else lines[1:]) < 2:
        return False
    own, total = lines[k], others.sum(0)
    off_diagonal = total - (others * np.eye(*others.shape)).sum(0)
    margins = total, others.mean(0), np.median(others, 0), off_diagonal / (len(others) - 1)
    unit = next((10.0**-n for n in range(3) if np.array_equal(own, own.round(n))), 0)
    slack = unit / 2 + (abs(others).max() + abs(own)) / 100
    return any((abs(own - margin) <= slack).all() for margin in margins)


def _with_diagonal(table: PayoffTable, body: Grid, score: float | None) -> PayoffTable:
    """Fills in what a cross-table's agents score against themselves. No other gap is allowed."""
    (matrix, other), order = table.payoffs.astype(float), table.own_columns() or []
    gaps, diagonal = np.isnan(matrix), (range(len(order)), order)
    # It takes three agents for the scores to show a cross-table; with two, the names must.
    is_evident = len(order) > 2 or (len(order) == 2 and len({*map(frozenset, table.labels)}) == 1)
    if fills := score is not None or (is_evident and gaps[diagonal].all()):
        if not (order and np.array_equal(matrix, -other, equal_nan=True)):
            raise GameError("only a square table of single numbers has a diagonal to fill in")
        gaps[diagonal] = False
    if gaps.any():
        cell = body.cells[*(place := np.argwhere(gaps)[0])]
        cause = f"expected a number, but found {quoted(cell)}" if cell else "a payoff is missing"
        raise body.error(place, cause)
    if fills:
        if score is None and (score := even_score(matrix[:, order])) is None:
            raise GameError(
                "the diagonal is blank, and the scores of a pair do not always have the same sum: "
                f"say what an agent scores against itself, as in {_option('diagonal', 0.5)}"
            )
        table.payoffs[:, *diagonal] = [[score], [-score]]
    return table


def _option(name: str, value: object) -> str:
    """An argument of ``load``, as it is given in Python and on the command line."""
    return f"{name}={value!r} (--{name} {value})"


def _parse_cells(grid: Grid, delimiter: str, convention: str | None) -> Shaped[np.ndarray, "2 R C"]:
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
            ways = " or ".join(_option("cells", name) for name in fitting)
            raise error_at(index, f"{quoted(distinct[index])} is ambiguous: say {ways}")
    known = dict(zip(distinct, readings[best], strict=True))
    payoffs = np.array([known.get(cell, (math.nan, math.nan)) for cell in grid.cells.flat])
    return payoffs.T.reshape(2, *grid.cells.shape)


def _rises(cells: Iterable[str]) -> bool:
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


def write_csv(file: IO[bytes], table: PayoffTable) -> None:
    """The row player's payoffs if the game is zero-sum, and otherwise pairs."""
    cells, other = format_numbers(table.payoffs)
    if not table.is_zero_sum_matrix:
        cells = "(" + cells + ", " + other + ")"
    if table.is_labelled:
        rows, columns = ([_label_cell(label) for label in labels] for labels in table.labels)
        lines = [["", *columns], *([label, *row] for label, row in zip(rows, cells, strict=True))]
        write_rows(file, lines, marked=not all(map(str.isascii, rows + columns)))
        return
    if _is_numbering(cells, 0) or _is_numbering(cells, 1):
        cells[0, 0] += ".0"  # No program numbers its rows or columns so.
    write_rows(file, cells)


def _label_cell(label: str) -> str:
    cell = protect(label)
    return cell if _is_word(cell) and not _is_margin(cell) and cell[0] != "#" else f"'{cell}"
