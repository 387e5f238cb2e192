"""Sets of boards: all flops, a sample of them, a user's list, and how likely each is. Host side."""

import collections
import itertools
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from jaxgames.errors import GameError
from jaxgames.games.arguments import whole_number
from jaxgames.io.spreadsheet import read_rows
from jaxgames.poker.cards import (
    CARD_NAMES,
    HANDS,
    RANKS,
    SUITS,
    compatible_hands,
    format_cards,
    parse_board,
    parse_cards,
    with_suit_letters,
)

# A line of a file, and the texts of a board and of its weight.
Entry = tuple[int, str, str | None]

_GOLDEN = (math.sqrt(5) - 1) / 2
_BOARDS_AT_ONCE = 512

_CARD = f"(?:10|[{RANKS}])[{SUITS}]"
_NEXT_BOARD = re.compile(rf"(?<![\s,;])[\s,;]++(?=(?:{_CARD}){{3}})", re.I)
_WEIGHT = re.compile(r"(?<![\s:,;=])[\s:,;=]++([-+]?[.\d][-+.,\de]*+)\Z", re.I)
_HEADER = re.compile(r"(?:board|flop)s?(?:\W+weights?)?", re.I)
_HEADER_OF_TABLE = re.compile(
    r'^(?!#)(?:.*[,;\t])?[" ]*+(?:board|flop)s?[" ]*+(?:[,;\t]|$)', re.I | re.M
)
_COLUMNS = re.compile("(?:board|flop)s?", re.I), re.compile("weights?", re.I)
# In the place of a board, it marks a table's row of totals.
ALL = "all"


def flops(sample: int | None = None, *, seed: int = 0) -> dict[str, float]:
    """The 1,755 flops that differ by more than suits, each with the number that it stands for.

    Args:
        sample: Draw only this many, by weight, and spread over ranks and suits. Their weights then
            also stand for the flops that are left out. A larger sample holds every smaller one.
        seed: Which sample.

    Returns:
        Weights by name, from high cards to low. They sum to 22,100.
    """
    counts = collections.Counter(map(_standard, itertools.combinations(range(len(CARD_NAMES)), 3)))
    order = sorted(counts, key=lambda flop: ([card // 4 for card in flop], flop), reverse=True)
    weights: dict[str, float] = {format_cards(flop): counts[flop] for flop in order}
    seed = whole_number("flops", "seed", seed, 0)
    if sample is None or whole_number("flops", "sample", sample, 1, len(order)) == len(order):
        return weights
    return _sampled(weights, sample, seed)


def _standard(flop: Sequence[int]) -> tuple[int, ...]:
    """The one that stands for all flops that differ from this only by suit."""
    suits: list[list[int]] = [[] for _ in SUITS]
    for card in sorted(flop, reverse=True):
        suits[card % 4].append(card // 4)
    cards = (4 * rank + suit for suit, ranks in enumerate(sorted(suits)) for rank in ranks)
    return tuple(sorted(cards, reverse=True))


def _sampled(weights: Mapping[str, float], size: int, seed: int) -> dict[str, float]:
    """Priority sampling (Duffield, Lund and Thorup 2007), with draws that are evenly spaced."""
    names, own = list(weights), np.array([*weights.values()], float)
    # Flops that are alike are neighbours, and so get draws that lie far apart.
    place = np.argsort(np.argsort(own, stable=True))
    priority = own / (1 - (np.random.default_rng(seed).random() + _GOLDEN * place) % 1)
    *taken, first_left = np.argsort(-priority)[: size + 1]
    kept = np.maximum(own, priority[first_left])
    return {names[k]: float(kept[k] * own.sum() / kept[taken].sum()) for k in sorted(taken)}


def parse_boards(text: str) -> list[str] | dict[str, float]:
    """Reads boards as people list them: ``QsJh2h`` or ``QsJh2h:1.5``, on one line or on many.

    A table may have other columns too, if its header names ``board`` and any ``weight``.
    """
    entries = _in_table(text) or _in_list(with_suit_letters(text))
    found: dict[str, float] = {}
    for number, board, written in entries:
        try:
            if (name := format_cards(parse_board(board))) in found:
                raise GameError(f"the board {name} is listed twice")
            if (written is None) != (entries[0][2] is None):
                raise GameError("give every board a weight, or none")
            found[name] = 1.0 if written is None else _checked_weight(name, _number(written))
        except GameError as error:
            place = f"line {number}: " if entries[-1][0] > 1 else ""
            raise GameError(f"{place}{error}") from None
    return found if entries and entries[0][2] is not None else list(found)


def _in_list(text: str) -> list[Entry]:
    entries: list[Entry] = []
    for number, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].replace('"', "").strip().strip(",;").strip()
        if not line or _HEADER.fullmatch(line):
            continue
        for entry in _NEXT_BOARD.split(line):
            weight = _WEIGHT.search(entry)
            entries.append((number, entry[: weight and weight.start()], weight and weight[1]))
    return entries


def _in_table(text: str) -> list[Entry]:
    """Nothing without a header of several columns. What stands above that is a title."""
    rows = iter(read_rows(text)[0] if _HEADER_OF_TABLE.search(text) else ())
    for header in rows:
        cells = [*filter(None, header.cells)]
        if len(cells) > 1 and any(map(_COLUMNS[0].fullmatch, cells)) and cells[0][0] != "#":
            break
    else:
        return []
    places = [[k for k, cell in enumerate(header.cells) if own.fullmatch(cell)] for own in _COLUMNS]
    entries = []
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise row.error(len(header.cells), "the header has no name for this column")
        board, weight = ("".join(row.cells[own[0] : own[0] + 1] if own else ()) for own in places)
        if board.lower() not in (ALL, "total") and not row.cells[0].startswith("#"):
            entries.append((row.line, board, weight or None))
    return entries


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise GameError(f"write one weight after a board, as in QsJh2h:1.5, not {text!r}") from None


def standard_name(board: str) -> str:
    """The same for each order of the flop's cards."""
    cards = parse_cards(board).tolist()
    return format_cards([*sorted(cards[:3], reverse=True), *cards[3:]])


class BoardList(NamedTuple):
    """Distinct boards of one street.

    Attributes:
        is_weighted: Whether they came with weights. If not, each has a weight of 1.
    """

    names: list[str]
    cards: Int[np.ndarray, "boards cards"]
    weights: Float[np.ndarray, " boards"]
    is_weighted: bool

    @classmethod
    def of(cls, boards: Any) -> Self:
        """Checks a list of names, or a dict of weights by name."""
        if isinstance(boards, str | bytes) or not isinstance(boards, Iterable):
            raise GameError(
                "boards is a list such as ['QsJh2h', 'As7d2c'], or a dict of weights such as "
                f"poker.flops(100), not {boards!r}"
            )
        given = boards.items() if isinstance(boards, Mapping) else ((own, 1) for own in boards)
        names: dict[str, str] = {}
        cards, weights = [], []
        for text, weight in given:
            cards.append(parse_board(text))
            if (key := standard_name(name := format_cards(cards[-1]))) in names:
                raise GameError(f"the board {names[key]} is listed twice")
            names[key] = name
            weights.append(_checked_weight(name, weight))
            if len(cards[-1]) != len(cards[0]):
                raise GameError(
                    f"a report's boards are all flops, all turns or all rivers, but "
                    f"{format_cards(cards[0])} has {len(cards[0])} cards and {name} has "
                    f"{len(cards[-1])}"
                )
        if not names:
            raise GameError("there are no boards; list some, such as QsJh2h")
        is_weighted = isinstance(boards, Mapping)
        return cls([*names.values()], np.array(cards), np.array(weights), is_weighted)

    def deals(self, ranges: Float[np.ndarray, "2 1326"]) -> Float[np.ndarray, " boards"]:
        """For each board, the weight of the pairs of hands that can be dealt with it."""
        pairs, found = np.outer(*ranges) * compatible_hands(), []
        for start in range(0, len(self.names), _BOARDS_AT_ONCE):
            cards = self.cards[start : start + _BOARDS_AT_ONCE]
            is_free = (cards[..., None] != np.arange(len(CARD_NAMES))).all(axis=1)
            hands = is_free[:, HANDS].all(axis=-1)
            found.append((hands @ pairs * hands).sum(axis=1))
        return np.concatenate(found)


def _checked_weight(board: str, weight: Any) -> float:
    is_number = isinstance(weight, numbers.Real) and not isinstance(weight, bool)
    if not (is_number and 0 < weight < 1e15):
        raise GameError(f"the weight of {board} must be a positive number, not {weight!r}")
    return float(weight)
