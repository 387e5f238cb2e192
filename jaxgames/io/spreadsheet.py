"""Delimited text as spreadsheets save it, and labels that a spreadsheet leaves as text."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import IO, Any, NamedTuple

from jaxgames.errors import GameError
from jaxgames.io.disk import PathLike, atomic_write

# A spreadsheet runs the first kind of label as a formula, and takes the second for a number or
# a date. A leading apostrophe prevents both. Plain integers come back as they were.
_FORMULA = re.compile(r"\s|[-=+@'＝＋－＠]|\Z")
_NUMERIC = re.compile(r"(?!(?:0|[1-9]\d{0,10})\Z)[\d.(][-+\d\s.,/:%eE()]*\Z")
_BRACKETED_PAIR = r"[(\[][-+−.\d\seE/]++[,;][-+−.\d\seE/]++[)\]]"
_BARE_PAIR = re.compile(rf'"[^"]*+"|({_BRACKETED_PAIR})')
_PAIR = r"[-+−.\d][-+.\deE/]*+ *+, *+[-+−.\d][-+.\deE/]*+"
# A row as textbooks print it: perhaps a label, then pairs of payoffs with only spaces between.
_is_textbook_row = re.compile(rf"(?:[^\s,]++ ++)?{_PAIR}(?: ++{_PAIR})++").fullmatch


class Row(NamedTuple):
    """The cells of a row that is not empty, and its line in the file."""

    line: int
    cells: list[str]

    def error(self, column: int, cause: object) -> GameError:
        return GameError(f"line {self.line}, column {column + 1}: {cause}")


def read_rows(text: str) -> tuple[list[Row], str]:
    """The rows that hold anything, with stripped cells, and the delimiter between them."""
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's way to name the delimiter.
        text = text[declared.end() :]
    delimiter = declared[1] if declared and declared[1] not in '"\r' else _find_delimiter(text)
    if delimiter == " ":
        text = "\n".join(map(_for_spaces, with_plain_line_ends(text).split("\n")))
    text = _BARE_PAIR.sub(lambda match: f'"{match[1]}"' if match[1] else match[0], text)
    text = re.sub(r'"[^"]*+"|(?<=") +(?=[,;\t|\r\n])', lambda match: match[0].strip(" "), text)
    lines = io.StringIO(text, newline="")  # A line end inside quotes is part of a label.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(Row(line, stripped))
            line = reader.line_num + 1
    except csv.Error as error:
        raise GameError(f"line {line}: a quote is unclosed or misplaced ({error})") from None
    if not rows:
        raise GameError("the file is empty")
    return rows, delimiter


def _find_delimiter(text: str) -> str:
    """The first candidate that most of the last lines have. Titles come first, and have any."""
    lines = with_plain_line_ends(_BARE_PAIR.sub("x", text)).split("\n")
    lines = [line.strip(" ") for line in lines if line.strip(" \t,;") and line[0] != "#"][-20:]
    lines = ["x x" if _is_textbook_row(line) else line for line in lines]
    for delimiter in "\t;|, ":
        if 2 * sum(delimiter in line for line in lines) > len(lines) or (
            lines and all(delimiter in line for line in lines[len(lines) // 2 :])
        ):
            return delimiter
    return ","


def _for_spaces(line: str) -> str:
    """Drops a comment, and keeps ``3, -3`` in one cell. A bare ``3,5`` may be a number."""
    if (line := line.strip()).startswith("# "):
        return ""
    if not _is_textbook_row(line):
        return line
    return re.sub(rf"(?<!\S){_PAIR}", lambda m: f"({m[0]})" if " " in m[0] else m[0], line)


def write_rows(file: IO[bytes], rows: Iterable[Collection[str]], *, marked: bool = False) -> None:
    """Comma-separated text. Excel sees that it is UTF-8 only if it is ``marked`` as such."""
    text = codecs.getwriter("utf-8-sig" if marked else "utf-8")(file)
    plain, quoting = csv.writer(text), csv.writer(text, quoting=csv.QUOTE_ALL)
    for cells in rows:
        # A reader that splits at other signs too must not find a formula inside a label.
        (quoting if re.search(r"[\t;|]", "".join(cells)) else plain).writerow(cells)


def write_columns(columns: Mapping[str, Iterable[Any]], path: PathLike) -> None:
    """Saves named columns of labels or numbers as CSV, atomically."""
    rows = (
        [protect(cell) if isinstance(cell, str) else f"{cell:.9g}" for cell in row]
        for row in (columns, *zip(*columns.values(), strict=True))
    )
    with atomic_write(path) as file:
        write_rows(file, rows)


def protect(label: str) -> str:
    """The cell in which a spreadsheet keeps ``label`` as text."""
    if label != label.rstrip() or label.endswith("'"):
        return f"'{label}'"  # The closing apostrophe holds on to trailing white space.
    return f"'{label}" if _FORMULA.match(label) or _NUMERIC.match(label) else label


def unprotect(cell: str) -> str:
    return cell[1:].removesuffix("'") if cell.startswith("'") else cell


def is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith("# ") or (cells[0] == "#" and not any(cells[1:]))


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
