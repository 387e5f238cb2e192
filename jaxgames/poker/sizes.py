"""Sizes as poker players write them, and the betting that they unfold into. Host side."""

import decimal
import functools
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from jaxgames.errors import GameError, unknown_name
from jaxgames.games.betting import Sizing, Spot, betting_tree
from jaxgames.rules.public_tree import PublicTree

ALL_IN = "all-in"
STREETS = ("flop", "turn", "river")
# Unless a chip is given, rounding moves an amount by at most this share of the pot.
MOST_ROUNDING = 0.02
MAX_BETTING_NODES = 100_000

_NUMBER = r"([0-9]+\.?[0-9]*|\.[0-9]+)"
_SIZE = re.compile(rf"{_NUMBER}?(?:([%x])|(c)(?:([0-9]+)r)?|([eg])(?:{_NUMBER}%)?)|a|all[-_]?in")
_EXAMPLES = "70% of the pot, 2.5x the bet faced, 100c in chips, e or 2e for geometric, a for all-in"
# Other solvers take these in percent, so a larger number without a unit may well be one.
_MOST_POTS = {"add_all_in": 10, "force_all_in": 2, "rake": 0.99}

# A text by player, and then by flop, turn and river.
Table = tuple[tuple[str | None, ...], ...]
_BLANK: Table = ((None,) * len(STREETS),) * 2


class Size(NamedTuple):
    """One size of a text.

    Attributes:
        number: What stands before the unit; in a geometric size, 0 for every street left.
        unit: One of ``%xcega``.
        cap: The most raises, as in ``20c3r``, or the largest percentage, as in ``3e200%``.
    """

    number: float
    unit: str
    cap: float

    @property
    def fraction(self) -> float:
        """A percentage as the fraction that is written with the same digits."""
        return float(decimal.Decimal(repr(self.number)).scaleb(-2))


def words_of(text: str) -> list[str]:
    """The sizes in a text such as ``"33%, 75 %; A"``, each without spaces and in lower case."""
    return re.findall(r"[^\s,;]+", re.sub(r"(?<=[0-9])\s+(?=[%xc])", "", text.lower()))


def parse_size(word: str) -> Size | None:
    """One of those words; None if it is no size."""
    if not (match := _SIZE.fullmatch(word)):
        return None
    unit, cap = match[2] or match[3] or match[5] or "a", match[4] or match[6] or math.inf
    return Size(float(match[1] or 0), unit, float(cap))


class PostflopSizing(NamedTuple):
    """The arguments of ``postflop`` that shape its betting, as data that JSON can hold."""

    bets: Table = _BLANK
    raises: Table = _BLANK
    donks: Table = _BLANK
    max_raises: int | None = None
    add_all_in: float = 0.0
    force_all_in: float = 0.0
    chip: float | None = None

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> Self:
        tables = {name: tuple(map(tuple, data[name])) for name in ("bets", "raises", "donks")}
        return cls(**{**data, **tables})

    def changed(self, given: Mapping[str, Any], street: int, first_donk: int) -> Self:
        """With some arguments checked and put in place, for betting that starts on ``street``.

        What they leave out stays, down to one player's sizes on one street.
        """
        changes: dict[str, Any] = {}
        for name, value in given.items():
            if name not in self._fields:
                raise unknown_name("argument for the sizes of a subgame:", name, self._fields)
            if name.endswith("all_in"):
                changes[name] = checked_share(name, value)
            elif value is None:
                changes[name] = self._field_defaults[name]
            elif name == "max_raises":
                changes[name] = _checked_count(value)
            elif name == "chip":
                changes[name] = checked_number(name, value)
            else:
                first = first_donk if name == "donks" else street
                changes[name] = _table(name, value, getattr(self, name), first)
        new = self._replace(**changes)
        # One raise may also come from ``add_all_in``.
        if (changes.get("max_raises") or 0) > bool(new.add_all_in) and not any(
            _sizes("raises", text) for own in new.raises for text in own[street:]
        ):
            raise GameError(
                f"postflop: max_raises={new.max_raises} does nothing without sizes to raise by; "
                'add some, such as raises="3x"'
            )
        return new

    def offers(self, spot: Spot) -> dict[str, float]:
        """The ``Sizing`` for ``betting_tree``. A spot's street is 0 on the flop."""
        if spot.bet >= spot.stack or (self.max_raises is not None and spot.bets > self.max_raises):
            return {}
        name = "raises" if spot.bets else "bets"
        if name == "bets" and spot.player == spot.caller == 0:
            name = "bets" if self.donks[0][spot.street] is None else "donks"
        sizes = _sizes(name, getattr(self, name)[spot.player][spot.street])
        amounts = [self._amount(s, spot) for s in sizes if s.unit != "c" or spot.bets <= s.cap]

        def leaves_at_most(pots: float, amount: float) -> bool:
            most = self._rounded(pots * 2 * (spot.stake + amount), spot)
            return spot.stack - amount <= most + 1e-9 * self._unit

        if leaves_at_most(self.add_all_in, spot.bet):
            amounts.append(spot.stack)
        # A raise is at least as large as the bet or raise before it.
        least = self._written(2 * spot.bet - spot.called)
        offers = {}
        for amount in sorted(max(amount, least) for amount in amounts):
            if leaves_at_most(self.force_all_in, amount):
                offers[ALL_IN] = spot.stack
            else:
                written = np.format_float_positional(float(amount), trim="-")
                offers[("raise" if spot.bets else "bet") + written] = amount
        return offers

    def _amount(self, size: Size, spot: Spot) -> float:
        """What a size brings the bet to."""
        pot = 2 * (spot.stake + spot.bet)
        if size.unit == "a":
            return spot.stack
        if size.unit == "c" and self.chip is None:
            return self._written(spot.bet + size.number)
        if size.unit in "eg":
            raised = max(spot.bets - 1, 0) if size.unit == "e" else 0
            streets = max((size.number or len(STREETS) - spot.street) - raised, 1)
            growth = (1 + 2 * (spot.stack - spot.bet) / pot) ** (1 / streets)
            if streets == 1 and 100 * (spot.stack - spot.bet) <= size.cap * pot:
                return spot.stack
            more = min(pot * (growth - 1) / 2, size.cap * pot / 100)
        elif size.unit == "x":
            more = (size.number - 1) * spot.bet
        else:
            more = size.number * pot / 100 if size.unit == "%" else size.number
        return self._rounded(spot.bet + more, spot, fewest=1)

    @property
    def _unit(self) -> float:
        return 1.0 if self.chip is None else self.chip

    def _rounded(self, chips: float, spot: Spot, fewest: int = 0) -> float:
        """To the chip; by default to whole ones, or to as few decimals as keep it near."""
        if not (unit := self._unit) or chips / unit > 1e16:
            return self._written(chips)
        while True:
            near = self._written(max(math.floor(chips / unit + 0.5 + 1e-9), fewest) * unit)
            is_near = abs(near - self._written(chips)) <= MOST_ROUNDING * sum(spot.totals)
            if is_near or self.chip is not None:
                return near
            unit /= 10

    def _written(self, chips: float) -> float:
        """Without the noise of arithmetic, so that equal labels are equal bets."""
        if not self._unit:
            return float(f"{chips:.6g}")
        return chips if float(chips).is_integer() else float(f"{chips:.12g}")


def checked_number(name: str, value: Any, *, positive: bool = False) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value < 1e15 and (value > 0 or not positive)):
        kind = "a positive number" if positive else "a number of at least 0"
        raise GameError(f"postflop: {name} must be {kind}, not {value!r}")
    return float(value)


def checked_share(name: str, value: Any) -> float:
    """A share of the pot, from a percentage or from a number that cannot be mistaken for one."""
    if isinstance(value, str):
        if not (match := re.fullmatch(rf"\s*{_NUMBER}\s*%\s*", value)):
            raise GameError(f'postflop: {name} is a percentage such as "15%", not {value!r}')
        return checked_number(name, float(match[1] + "e-2"))
    if (share := checked_number(name, value)) > _MOST_POTS[name]:
        other = "" if name == "rake" else f', or "{100 * share:.15g}%" for {share:.15g} pots'
        raise GameError(
            f'postflop: {name}={value} would count in pots; write "{share:.15g}%" for a '
            f"percentage of the pot{other}"
        )
    return share


def _checked_count(value: Any) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < 0:
        raise GameError(f"postflop: max_raises must be an integer of at least 0, not {value!r}")
    return int(value)


def _table(name: str, given: Any, before: Table, first: int) -> Table:
    """``before`` with the given texts in place. Those for streets before ``first`` go unused."""
    table, used = [], []
    for player, own in enumerate(_by_player(name, given)):
        by_street = own if isinstance(own, Mapping) else dict.fromkeys(STREETS, own)
        for street in by_street.keys() - set(STREETS):
            raise unknown_name(f"street in {name}:", street, STREETS)
        texts = {k: by_street[s] for k, s in enumerate(STREETS) if by_street.get(s) is not None}
        for text in texts.values():
            _sizes(name, _checked_text(name, text))
        if texts and (name != "donks" or player == 0):
            used.append(max(texts) >= first)
        elif texts and not used:
            used.append(False)
        table.append(tuple(texts.get(k, kept) for k, kept in enumerate(before[player])))
    if not all(used):
        cause = f"the betting starts on the {STREETS[min(first, 2)]}"
        if name == "donks":
            cause = "only player 0 donks, after a call on an earlier street of this game"
        raise GameError(f"postflop: {name}={given!r} has sizes that are never offered: {cause}")
    return tuple(table)


def _by_player(name: str, given: Any) -> list[Any]:
    if isinstance(given, Mapping) and given and {*map(str, given)} <= {"0", "1"}:
        return [given.get(player, given.get(str(player))) for player in range(2)]
    if isinstance(given, str) or not isinstance(given, Sequence):
        return [given] * 2
    sizes = [_sizes(name, own) if isinstance(own, str) else () for own in given]
    if len(given) != 2 or (len(sizes[0]) == len(sizes[1]) == 1 and sizes[0] != sizes[1]):
        raise GameError(
            f"postflop: {name}={given!r} could be several sizes or one entry per player; write "
            'sizes as one text, "33%, 75%", and players as {"0": "33%", "1": "75%"}'
        )
    return list(given)


def _checked_text(name: str, text: Any) -> str:
    if not isinstance(text, str):
        raise GameError(f"postflop: {name} takes sizes as text, not {text!r}; write {_EXAMPLES}")
    return text


@functools.lru_cache(maxsize=64)
def _sizes(name: str, text: str | None) -> tuple[Size, ...]:
    sizes = []
    for word in words_of(text or ""):
        if (size := parse_size(word)) is None:
            raise GameError(
                f"postflop: {word!r} in {name}={text!r} is not a size; write {_EXAMPLES}"
            )
        if fault := _fault(size, name, counted=not word[0].isalpha()):
            raise GameError(f"postflop: {word!r} in {name} {fault}")
        sizes.append(size)
    return tuple(sizes)


def _fault(size: Size, name: str, counted: bool) -> str:
    if size.unit == "x" and (name != "raises" or size.number <= 1):
        return "must be a raise to more than the bet faced"
    if size.unit == "c" and size.cap < math.inf and name != "raises":
        return "limits the number of raises, so it belongs in raises"
    if size.unit in "eg" and counted and size.number not in range(1, 101):
        return "needs a whole number of streets, as in 2e"
    if size.unit in "%xc" and not 0 < size.number < 1e15:
        return "needs a positive number before its unit"
    return "" if size.cap else "needs a positive cap, as in 20c3r or 3e200%"


class Terms(NamedTuple):
    """The terms of a spot, and the state of the street at its first node.

    Attributes:
        most: The most that a player can have in the pot; 0 if a stored game does not say.
        rake: The share of the matched pot that the house takes.
        rake_cap: The most chips that it takes.
        stake: What each player put in before this street.
        bets: How many bets and raises this street has seen.
        donk: 1 if player 0 ended the street before with a call, and else 0.
    """

    most: Any
    rake: Any
    rake_cap: Any
    stake: Any
    bets: Any = 0
    donk: Any = 0

    @classmethod
    def opening(cls, pot: float, stack: float, rake: float, rake_cap: float) -> Self:
        # A game's numbers are finite, so the cap is at most all the chips.
        return cls(pot / 2 + stack, rake, min(rake_cap, pot + 2 * stack), pot / 2)

    def at(self, betting: PublicTree, stakes: Any, node: int) -> Self:
        """The terms of the subgame at a decision. The numbers may be traced."""
        line, entry = betting.line(node), node
        while betting.labels[entry]:
            entry = betting.parent[entry]
        moves = line[len(betting.line(entry)) :]
        bets = len(moves) - moves.count("check")
        if not entry:
            return self._replace(bets=self.bets + bets)
        deal = betting.parent[entry]
        donk = betting.labels[deal] == "call" and betting.player[betting.parent[deal]] == 0
        return self._replace(stake=stakes[entry], bets=bets, donk=int(donk))

    def spot(self, street: int, player: int = 0, totals: tuple[float, ...] | None = None) -> Spot:
        """The first node, where each player has ``totals`` in the pot. The flop is street 0."""
        return Spot(
            player=player,
            waiting=(1,) if player == self.bets == 0 else (),
            street=street,
            stake=self.stake,
            paid=tuple(own - self.stake for own in totals) if totals else (0.0, 0.0),
            lost=(None, None),
            bets=int(self.bets),
            stack=self.most - self.stake,
            caller=0 if self.donk else None,
        )

    def unfold(
        self, sizing: Sizing, first: Spot
    ) -> tuple[PublicTree, Float[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        """The betting from a spot on, with the stakes and the rakes at its nodes."""
        betting, stakes = betting_tree(
            self.stake, sizing, streets=len(STREETS), max_nodes=MAX_BETTING_NODES, first=first
        )
        return betting, stakes, np.minimum(self.rake * 2 * stakes, self.rake_cap)


UNKNOWN = Terms(0, 0, 0, 0)
