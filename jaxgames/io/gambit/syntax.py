"""What Gambit's .efg and .nfg formats share: tokens, labels and the prologue."""

import re
import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import Shaped

from jaxgames.errors import GameError
from jaxgames.io.numbers import Number, exact_number, format_numbers, quoted
from jaxgames.rules.tree import Heading, Labels

T = TypeVar("T")

STRING_PATTERN = r'"(?:[^"\\]++|\\.)*+"'
# A list without inner lists is one token, so that one that recurs is parsed only once.
LIST_PATTERN = rf'\{{(?:[^{{}}"]++|{STRING_PATTERN})*+\}}'
_TOKEN = re.compile(
    rf'[\s,]*+(?:([^\s,{{}}"]++)|({STRING_PATTERN})|({LIST_PATTERN})|(.)|(\Z))', re.DOTALL
)
WORD, STRING, LIST, SIGN, END = range(1, 6)
_REMEMBERED_LISTS = 4096

# Gambit 16 refuses a label with stray white space or beyond ASCII, and OpenSpiel one with an
# escaped quote. So we write those characters as %XX, and end the title with a mark that says so.
_UNSAFE = re.compile(r'[%"\\|]|[^ -~]|^ | \Z|(?<= ) ')
_MARK = re.compile(r"\[jaxgames 1(?:: ([^\n]*))?\]\Z")
_EMPTY = "%"


class Scanner:
    """A cursor over the tokens of a text. Its errors give the line and the column."""

    def __init__(self, text: str, start: int = 0, end: int | None = None) -> None:
        self.text = text
        self.percent_encoded = False
        self._end = len(text) if end is None else end
        self._lists: dict[tuple[object, str], object] = {}
        self.seek(start)

    def seek(self, position: int) -> None:
        self._matches = _TOKEN.finditer(self.text, position, self._end)
        self.advance()

    def advance(self) -> None:
        self._match = match = next(self._matches)
        self.kind = kind = match.lastindex or END
        self.token = match[kind]

    @property
    def position(self) -> int:
        return self._match.start(self.kind)

    def error(self, cause: object, position: int | None = None) -> GameError:
        """An error at ``position``, or else at the current token."""
        position = self.position if position is None else position
        line = self.text.count("\n", 0, position) + 1
        column = position - self.text.rfind("\n", 0, position)
        return GameError(f"line {line}, column {column}: {cause}")

    def expected(self, what: str) -> GameError:
        """The error for a token that does not fit, traced back to an unclosed quote if any."""
        if (quote := self._unclosed_quote()) is not None:
            return self.error("this quote is not closed", quote)
        if self.kind != END:
            return self.error(f"expected {what}, but found {quoted(self.token)}")
        if self.position < len(self.text):
            return self.error(f"expected {what}, but the list ends")
        return self.error(f"expected {what}, but the file ends", len(self.text.rstrip()))

    def expected_list(self, what: str) -> GameError:
        if self.token == "{" and self._unclosed_quote() is None:
            return self.error("this brace is not closed")
        return self.expected(f"{what} in braces")

    def sign(self, sign: str) -> None:
        if self.token != sign:
            raise self.expected(repr(sign))
        self.advance()

    def integer(self, what: str) -> int:
        token = self.token
        if not (token.isdecimal() and len(token) < 19):
            raise self.expected(what)
        self.advance()
        return int(token)

    def number(self, what: str) -> Number:
        if self.kind != WORD:
            raise self.expected(what)
        try:
            value = exact_number(self.token)
        except GameError as error:
            raise self.error(error) from None
        self.advance()
        return value

    def skip_string(self) -> None:
        if self.kind == STRING:
            self.advance()

    def comment(self) -> str:
        """The text in quotes, if there is any."""
        return (self.label("a comment") if self.kind == STRING else None) or ""

    def label(self, what: str) -> str | None:
        """The text in quotes, or None if it is blank."""
        if self.kind != STRING:
            raise self.expected(f"{what} in quotes")
        token = self.token
        self.advance()
        return self.unquote(token)

    def unquote(self, token: str) -> str | None:
        label = token[1:-1]
        if "\\" in label:
            label = re.sub(r'\\(["\\])', r"\1", label)
        if not label.strip():
            return None
        return decode_label(label) if self.percent_encoded else label

    def labels(self) -> Labels:
        """All the remaining tokens, as unique names."""
        return unique_labels(self.rest(self.label, "a label"))

    def numbers(self) -> tuple[Number, ...]:
        return self.rest(self.number, "a number")

    def rest(self, read: Callable[[str], T], what: str) -> tuple[T, ...]:
        """What ``read`` makes of each remaining token."""
        found = []
        while self.kind != END:
            found.append(read(what))
        return tuple(found)

    def braced(self, what: str, parse: Callable[["Scanner"], T]) -> T:
        """What ``parse`` makes of the tokens between a pair of braces."""
        if self.kind != LIST:
            raise self.expected_list(what)
        parsed = self.list_at(self.position, self.token, parse)
        self.advance()
        return parsed

    def list_at(self, position: int, token: str, parse: Callable[["Scanner"], T]) -> T:
        """The same for the list ``token`` at ``position``. The cursor stays where it is."""
        key = parse, token
        if key not in self._lists:
            if len(self._lists) >= _REMEMBERED_LISTS:
                self._lists.clear()
            inner = Scanner(self.text, position + 1, position + len(token) - 1)
            inner.percent_encoded = self.percent_encoded
            self._lists[key] = parse(inner)
        return self._lists[key]  # type: ignore[return-value]

    def _unclosed_quote(self) -> int | None:
        """Labels may span lines, so an open one runs on, and the error shows a line later."""
        here, text = self.position, self.text
        if (text.count('"') - text.count('\\"')) % 2 == 0:
            return here if self.token == '"' else None
        line_start, line_end = text.rfind("\n", 0, here) + 1, text.find("\n", here)
        for match in re.finditer(rf'{STRING_PATTERN}|"', text, re.DOTALL):
            if match.start() > line_end >= 0:
                break
            if match.end() > line_start and (match[0] == '"' or "\n" in match[0]):
                return match.start()
        return None


def format_outcomes(payoffs: Shaped[np.ndarray, "Z P"]) -> tuple[list[str], list[int]]:
    """The distinct rows as text, and the number of each row among them, counted from 1."""
    distinct, codes = np.unique(payoffs, return_inverse=True)
    outcomes, numbers = np.unique(codes.reshape(payoffs.shape), axis=0, return_inverse=True)
    texts = format_numbers(distinct, exponents=False)  # Gambit 16 refuses 1e+06.
    return [*map(", ".join, texts[outcomes])], (numbers.ravel() + 1).tolist()


def read_prologue(
    scanner: Scanner, kind: str, version: int
) -> tuple[Heading, tuple[Labels, ...] | None]:
    """Reads ``EFG 2 R "title" { "player" ... }``, or its counterpart for a table.

    Returns:
        The title and the players, and the labels that we noted in the title, if any.
    """
    if scanner.token.upper() != kind:
        raise scanner.expected(f"{kind!r}, with which such a file begins")
    scanner.advance()
    if scanner.token != str(version):
        raise scanner.expected(f"version {version}")
    scanner.advance()
    if scanner.token.upper() not in ("R", "D"):
        raise scanner.expected("'R' or 'D'")
    scanner.advance()
    title, noted = scanner.label("the title") or "", None
    if mark := _MARK.match(title, max(title.find("[jaxgames 1"), 0)):
        scanner.percent_encoded = True
        title = decode_label(title[: mark.start()].removesuffix(" "))
        if mark[1] is not None:
            parts = (part.split("|") for part in mark[1].split(" || "))
            noted = tuple(unique_labels(map(decode_label, part)) for part in parts)
    position = scanner.position
    players = scanner.braced("the names of the players", Scanner.labels)
    if not players:
        raise scanner.error("a game needs at least one player", position)
    return Heading(title, players), noted


def format_prologue(
    start: str, heading: Heading, labels: Iterable[str], noted: Sequence[Labels] = ()
) -> tuple[str, str]:
    """The first line of a file, and its comment in quotes.

    Args:
        start: The kind of file and its version, as ``EFG 2``.
        heading: The title, the players and the comment.
        labels: All the labels that the file will hold. If none needs it, it gets no mark.
        noted: The labels of actions to put into the mark.
    """
    title, players, comment = heading
    names = format_labels(players).replace('"Chance"', '"%43hance"')  # Gambit reserves this one.
    is_plain = "%" not in names and all(encode_label(label) == label for label in labels)
    if noted or not is_plain or re.search(r'["\\]|[^ -~\n]|\[jaxgames', title + comment):
        note = " || ".join("|".join(map(encode_label, own)) for own in noted)
        title = title and encode_label(title).replace("[", "%5B") + " "
        title, comment = (
            f"{title}[jaxgames 1{note and ': '}{note}]",
            comment and encode_label(comment),
        )
    return f'{start} R "{title}" {names}', f'"{comment}"'


def format_labels(labels: Labels) -> str:
    return "{ " + " ".join(f'"{encode_label(label)}"' for label in labels) + " }"


def encode_label(label: str) -> str:
    encoded = _UNSAFE.sub(lambda match: urllib.parse.quote(match[0], errors="surrogatepass"), label)
    return encoded or _EMPTY


def decode_label(label: str) -> str:
    try:
        return "" if label == _EMPTY else urllib.parse.unquote(label, errors="surrogatepass")
    except UnicodeDecodeError:
        raise GameError(f"the %XX in the label {quoted(label)} are not UTF-8") from None


class UniqueNames:
    """Hands out each label as it is the first time, and then with " #2", " #3" and so on."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def take(self, label: str) -> str:
        name = label
        while name in self._uses:
            self._uses[label] += 1
            name = f"{label} #{self._uses[label]}"
        self._uses[name] = 1
        return name


def unique_labels(labels: Iterable[str | None]) -> Labels:
    """Unique names. A missing label becomes its position, counted from 1."""
    given = [str(position) if label is None else label for position, label in enumerate(labels, 1)]
    return tuple(given if len(set(given)) == len(given) else map(UniqueNames().take, given))
