"""The bets and raises on offer on a river."""

import dataclasses
import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxgames.cards.betting import Spot
from jaxgames.errors import GameError
from jaxgames.forms.public.postflop.sizing import ALL_IN
from jaxgames.games.arguments import whole_number

# Amounts are rounded to this many digits, so that equal labels are equal bets.
_DIGITS = 6
# A plain number above this is more likely meant as chips or as a percentage than as pots. So is
# an overbet that leaves only all-in.
_MOST_POTS = 10
_is_percentage = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?%").fullmatch


@dataclasses.dataclass(frozen=True)
class RiverSizing:
    """Fixed-limit betting if there is a ``limit``, and otherwise by ``fractions`` of the pot."""

    stack: float
    raises: int
    limit: float | None = None
    fractions: tuple[float, ...] = ()

    def __call__(self, spot: Spot) -> dict[str, float]:
        if spot.bets > self.raises or spot.bet >= self.stack:
            return {}
        pot_after_call = 2 * (spot.stake + spot.bet)
        steps = [self.limit] if self.limit else [f * pot_after_call for f in self.fractions]
        # A raise is at least as large as the bet or raise before it.
        amounts = sorted(spot.bet + max(step, spot.bet - spot.called) for step in steps)
        verb, offers = "raise" if spot.bets else "bet", {}
        for amount in amounts:
            written = np.format_float_positional(amount, _DIGITS, fractional=False, trim="-")
            if float(written) >= self.stack:
                offers[ALL_IN] = self.stack
            elif self.limit:
                offers[verb] = amount
            else:
                offers[verb + written] = float(written)
        return offers


def river_sizing(pot: float, stack: Any, bets: Any, limit: Any, raises: Any) -> RiverSizing:
    """Checks the arguments of ``river_poker`` that shape its betting."""
    raises = whole_number("river_poker", "raises", raises, 0)
    stack = math.inf if stack is None or stack == math.inf else chips("stack", stack)
    if bets is None:
        return RiverSizing(stack, raises, pot / 3 if limit is None else chips("limit", limit))
    if limit is not None:
        raise GameError("river_poker: give bets for no-limit or limit for fixed-limit, not both")
    if isinstance(bets, str):
        bets = re.findall(r"[^\s,;]+(?: %)?", bets)
    sizes = list(bets) if isinstance(bets, Sequence | np.ndarray) else [bets]
    if not sizes:
        raise GameError("river_poker: bets needs at least one size")
    fractions = tuple(_fraction(size, stack) for size in sizes)
    for size, fraction in zip(sizes, fractions, strict=True):
        is_cut = 1 < fraction == min(fractions) and fraction * pot > stack
        if not isinstance(size, str) and (fraction > _MOST_POTS or is_cut):
            raise GameError(
                f"river_poker: the bet {size} would be {fraction:g} pots, or {fraction * pot:g} "
                f"chips; write '{fraction:g}%' for a percentage of the pot, or "
                f"'{100 * fraction:.15g}%' for that many pots"
            )
    return RiverSizing(stack, raises, fractions=fractions)


def chips(name: str, value: Any) -> float:
    if not _is_positive(value):
        raise GameError(f"river_poker: {name} must be a positive number of chips, not {value!r}")
    return float(value)


def _fraction(size: Any, stack: float) -> float:
    text = size.strip().lower() if isinstance(size, str) else ""
    if text in (ALL_IN, "all_in", "allin", "a"):
        if stack == math.inf:
            raise GameError(f"river_poker: the bet {size!r} needs a stack")
        return math.inf
    fraction = float(match[1] + "e-2") if (match := _is_percentage(text)) else size
    if not _is_positive(fraction):
        raise GameError(
            "river_poker: a bet is a positive fraction of the pot, such as 0.35 or '35%', "
            f"or {ALL_IN!r}, not {size!r}"
        )
    return float(fraction)


def _is_positive(value: Any) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and 0 < value < math.inf
