"""Weighted ranges of hands, in the notations that poker players type and their tools export."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxgames.errors import GameError
from jaxgames.forms.public.deals import Deck
from jaxgames.poker.cards import (
    CARD_NAMES,
    HANDS,
    RANKS,
    SUITS,
    blocked_by,
    parse_cards,
    with_suit_letters,
)

ANY_HAND = "any"
_DECK = Deck(CARD_NAMES, len(SUITS), hand_size=2)

_HIGH, _LOW = (HANDS // 4).T
_HIGH_SUIT, _LOW_SUIT = (HANDS % 4).T
_CLASS = re.compile(f"([{RANKS}])([{RANKS}])([so]?)", re.IGNORECASE | re.ASCII)
_HAND = re.compile(f"([{RANKS}][{SUITS}]){{2}}", re.IGNORECASE | re.ASCII)
_DASHES = str.maketrans("–−", "--")
_ENTRY = re.compile(r"\[[^\[\]]*\]|[^\s,;\[]+|\[")
# What may be a weight with a decimal comma. In "AA:0,75" the 75 may also be a hand.
_COMMA_WEIGHT = re.compile(r":(?:[0-9]+,[0-9]+%|1,0+|0,([0-9]+))(?![^\s,;\[])")
_BARE_BRACKET = re.compile(r"\[([0-9.,]+)\]")
_LEADING_WEIGHT = re.compile(f"([0-9.]+):(random|[{RANKS}]{{2}}[^.%]*|[{RANKS}][{SUITS}].*)", re.I)


class _HandClass(NamedTuple):
    """Two ranks, and "s" for suited, "o" for offsuit, "" for both, or the suit of each card."""

    high: int
    low: int
    suits: str

    def members(self) -> Bool[np.ndarray, " 1326"]:
        ranks = (self.high == _HIGH) & (self.low == _LOW)
        if len(self.suits) == 2:
            first, second = map(SUITS.index, self.suits)
            return ranks & (first == _HIGH_SUIT) & (second == _LOW_SUIT)
        suited = _HIGH_SUIT == _LOW_SUIT
        return ranks & {"s": suited, "o": ~suited, "": True}[self.suits]


def parse_range(text: str) -> Float[np.ndarray, " 1326"]:
    """The weight of every hand in a range such as ``"QQ+,AKs,A5s-A2s,KQo:0.5"``.

    Commas, semicolons or white space part the entries. An entry is a hand (``AhKh``), a class
    (``QQ``, ``AKs``, ``AKo``, ``AK``), one of those and the better ones (``QQ+``, ``ATs+``,
    ``98s+``), a span (``99-66``, ``A5s-A2s``, ``T9s-65s``) or ``any``. A weight is written
    ``AA:0.5``, ``AA:50%``, ``[50]AA,KK[/50]`` or ``50:AA,KK``. A later entry replaces the weight
    that an earlier one gave, but may not widen it: other tools read ``AA:0.5,QQ+`` otherwise.

    Raises:
        GameError: An entry is malformed or ambiguous; the message quotes it.
    """
    if not isinstance(text, str):
        raise GameError(f"a range is text such as 'QQ+,AKs', not {text!r}")
    weights, entries = np.zeros(len(HANDS)), _entries(text)
    # Once one weight clearly comes first, "75:22" is a pair of twos as well.
    leading = any(map(_has_leading_weight, entries))
    # A text whose weights in front are all at most 1 may mean them as fractions.
    percents = [_percent_in_front(entry, leading) for entry in entries]
    fractions = max(percents, default=0) <= 1
    usual, opened = 1.0, None
    earlier: dict[int, tuple[str, float]] = {}
    for entry, percent in zip(entries, percents, strict=True):
        try:
            if fractions and percent:
                raise GameError(
                    f"a weight in front is in percent; write AA:{percent:g}% for that, or "
                    f"AA:{percent:g} for {100 * percent:g}%"
                )
            if entry.startswith("["):
                opened = _next_block(opened, entry)
                usual = 1.0 if opened is None else opened
                continue
            hands, colon, weight = entry.partition(":")
            if leading and _LEADING_WEIGHT.fullmatch(entry):
                usual, hands, colon = _weight(hands + "%"), weight, ""
            elif colon and opened is not None:
                raise GameError("the brackets round it give it a weight already")
            members, given = _members(hands), _weight(weight) if colon else usual
            _check_narrows(earlier, members, given)
            weights[members] = given
            earlier[_as_bits(members)] = entry, given
        except GameError as error:
            raise GameError(f"malformed entry {entry!r} in {_called(text)}: {error}") from None
    if opened is not None:
        raise GameError(f"in {_called(text)}, [{100 * opened:g}] lacks its [/{100 * opened:g}]")
    return weights


def _called(text: str) -> str:
    return f"the range {text if len(text) <= 200 else text[:197] + '...'!r}"


def _entries(text: str) -> list[str]:
    """The entries and the brackets of weights, with a decimal point in each weight."""
    plain = " ".join(with_suit_letters(text).translate(_DASHES).split())
    if plain.startswith("{") and plain.endswith("}"):
        plain = plain[1:-1]
    plain = re.sub(r" ?([-:]) ?| ([+%])", lambda match: match[1] or match[2], plain)
    matches = list(_COMMA_WEIGHT.finditer(plain))
    doubtful = [match for match in matches if _CLASS.fullmatch(match[1] or "")]
    uses_points = re.search(r"\.[0-9]", plain) is not None
    uses_commas = len(doubtful) < len(matches) or ";" in plain
    if doubtful and uses_points == uses_commas:
        digits = doubtful[0][1]
        raise GameError(
            f"':0,{digits}' is ambiguous in {_called(text)}: write the weight as 0.{digits}, or "
            f"put a space after the comma if {digits} is a hand"
        )

    def with_point(match: re.Match[str]) -> str:
        is_hand = not uses_commas and _CLASS.fullmatch(match[1] or "")
        return match[0] if is_hand else match[0].replace(",", ".")

    return _ENTRY.findall(_COMMA_WEIGHT.sub(with_point, plain))


def _has_leading_weight(entry: str) -> bool:
    """Whether an entry such as ``50:AA`` cannot be hands and then a weight."""
    match = _LEADING_WEIGHT.fullmatch(entry)
    return match is not None and not (_CLASS.fullmatch(match[1]) and match[2].isdecimal())


def _percent_in_front(entry: str, leading: bool) -> float:
    """The number in ``50:AA`` or ``[50]``, where no sign shows that it is in percent; else 0."""
    match = _BARE_BRACKET.fullmatch(entry) or (leading and _LEADING_WEIGHT.fullmatch(entry))
    try:
        return float(match[1].replace(",", ".")) if match else 0
    except ValueError:  # ``_weight`` refuses it.
        return 0


def _as_bits(members: Bool[np.ndarray, " 1326"]) -> int:
    return int.from_bytes(np.packbits(members).tobytes())


def _check_narrows(
    earlier: Mapping[int, tuple[str, float]], members: Bool[np.ndarray, " 1326"], weight: float
) -> None:
    """Refuses to undo an exception, which makes sense only where the earlier entry wins."""
    hands = _as_bits(members)
    for theirs, (entry, before) in earlier.items() if hands.bit_count() > 1 else ():
        if before != weight and theirs != hands and theirs & hands == theirs:
            raise GameError(f"it would undo the earlier {entry!r}; put the wider entry first")


def _next_block(opened: float | None, bracket: str) -> float | None:
    """The weight that holds after ``[50]``, or None after ``[/50]``."""
    if not bracket.endswith("]"):
        raise GameError("the bracket is not closed")
    closes = bracket.startswith("[/")
    weight = _weight(bracket[1 + closes : -1].replace(",", ".").removesuffix("%") + "%")
    if opened != (weight if closes else None):
        raise GameError("brackets come in pairs, as in [50]AA,KK[/50]")
    return None if closes else weight


def _weight(text: str) -> float:
    try:
        weight = float(text[:-1] + "e-2" if text.endswith("%") else text)
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= 1:
        raise GameError(f"the weight {text!r} is neither from 0 to 1 nor from 0% to 100%")
    return weight


def _members(text: str) -> Bool[np.ndarray, " 1326"]:
    if text.lower() in (ANY_HAND, "random"):
        return np.ones(len(HANDS), bool)
    if text.endswith("+"):
        last = _hand_class(text[:-1])
        ace, gap = RANKS.index("A"), last.high - last.low
        # Pairs and connectors climb as a whole. Otherwise the kicker climbs.
        high = ace if gap <= 1 else last.high
        first = last._replace(high=high, low=high - min(gap, 1))
    else:
        start, dash, end = text.partition("-")
        first, last = _hand_class(start), _hand_class(end if dash else start)
    return np.any([hand_class.members() for hand_class in _span(first, last)], axis=0)


def _hand_class(text: str) -> _HandClass:
    if _HAND.fullmatch(text):
        low, high = sorted(parse_cards(text).tolist())
        return _HandClass(high // 4, low // 4, SUITS[high % 4] + SUITS[low % 4])
    match = _CLASS.fullmatch(text)
    if match is None:
        raise GameError(f"{text!r} is neither a hand such as AhKh nor a class such as QQ or AKs")
    low, high = sorted(RANKS.index(rank.upper()) for rank in match.group(1, 2))
    if high == low and match[3]:
        raise GameError("a pair is written without 's' or 'o'")
    return _HandClass(high, low, match[3].lower())


def _span(first: _HandClass, last: _HandClass) -> list[_HandClass]:
    """The classes between two that share their high card or the gap between their cards."""
    first, last = sorted([first, last])
    lows = range(first.low, last.low + 1)
    gap = first.high - first.low
    if first.suits == last.suits:
        if gap == last.high - last.low:
            return [first._replace(high=low + gap, low=low) for low in lows]
        if first.high == last.high != last.low:
            return [first._replace(low=low) for low in lows]
    raise GameError("the ends of a span must be alike, as in 99-66, A5s-A2s or T9s-65s")


def check_ranges_on_board(
    texts: Sequence[str], ranges: Float[np.ndarray, "2 1326"], board: str
) -> None:
    """Refuses two ranges, read from these texts, from which a board leaves nothing to deal."""
    live = (ranges > 0) & ~blocked_by(parse_cards(board))
    for player, text in enumerate(texts):
        if not live[player].any():
            cause = f"is emptied by the board {board!r}" if ranges[player].any() else "is empty"
            raise GameError(f"the range {text!r} of player {player} {cause}")
    if not _DECK.count_deals(live):
        raise GameError(
            f"on the board {board!r}, every hand of {texts[0]!r} shares a card with every hand "
            f"of {texts[1]!r}"
        )
