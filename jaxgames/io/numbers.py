"""Numbers as text: decimals and fractions in, the shortest exact form out."""

import math
import re
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgames.errors import GameError
from jaxgames.rules.builder import MAX_PAYOFFS

MAX_PLAYERS = 32
MAX_DIGITS = 1000
# OpenSpiel reads the two parts of a fraction as 32-bit integers.
MAX_DENOMINATOR = 2**31 - 1

NUMBER = r"[-+]?(?:[0-9]++/[0-9]++|(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)"
is_number = re.compile(NUMBER).fullmatch

Number = float | Fraction


def quoted(text: str) -> str:
    """The start of ``text``, for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def parse_number(text: str) -> float:
    """The float nearest to a decimal such as ``1e+2`` or a fraction such as ``99/100``."""
    if not is_number(text):
        raise GameError(f"expected a number, but found {quoted(text)}")
    if len(text) > MAX_DIGITS:
        raise GameError(f"{quoted(text)} is past the limit of {MAX_DIGITS:,} digits")
    top, _, bottom = text.partition("/")
    try:
        value = int(top) / int(bottom) if bottom else float(text)
    except ZeroDivisionError:
        raise GameError(f"{quoted(text)} divides by zero") from None
    except OverflowError:
        value = math.inf
    if math.isinf(value):
        raise GameError(f"{quoted(text)} is past the limit of 1.8e308 for a number")
    return value


def check_table_size(shape: Sequence[int]) -> None:
    """Refuses a table of payoffs, ``[players, a1, ..., an]``, before it is allocated."""
    if len(shape) - 1 > MAX_PLAYERS:
        raise GameError(f"{len(shape) - 1:,} players are past the limit of {MAX_PLAYERS}")
    if (size := math.prod(shape)) > MAX_PAYOFFS:
        raise GameError(f"{size:,} payoffs are past the limit of {MAX_PAYOFFS:,}")


def format_numbers(values: Float[np.ndarray, "*shape"]) -> np.ndarray:
    """For each value, the shortest decimal that reads back as it in its own precision."""
    return _format_each(values, lambda x: str(x).removesuffix(".0"))


def format_decimals(values: Float[np.ndarray, "*shape"]) -> np.ndarray:
    """The same digits without an exponent: Gambit 16 refuses 1e+06."""
    return _format_each(values, lambda x: np.format_float_positional(x, trim="-"))


def _format_each(values: Float[np.ndarray, "*shape"], spell: Callable[[Any], str]) -> np.ndarray:
    distinct, where = np.unique(values + 0, return_inverse=True)  # Adding 0 turns -0 into 0.
    return np.array(list(map(spell, distinct)), object)[where]


def format_distribution(probabilities: Float[np.ndarray, " O"]) -> list[str]:
    """Probabilities as text that sums to exactly 1, which Gambit demands."""
    rounded = probabilities.dtype.type
    for denominator in (10**3, 10**6, MAX_DENOMINATOR):
        fractions = [Fraction(float(p)).limit_denominator(denominator) for p in probabilities]
        faithful = all(rounded(f) == p for f, p in zip(fractions, probabilities, strict=True))
        if faithful and sum(fractions) == 1:
            return [str(fraction) for fraction in fractions]
    with localcontext(prec=MAX_DIGITS):
        decimals = [Decimal(str(p)) for p in probabilities]
        decimals[int(probabilities.argmax())] += 1 - sum(decimals)
    return [f"{decimal:f}" for decimal in decimals]


def exact_number(text: str) -> Number:
    """A float if that prints as the same number, and otherwise a fraction."""
    value = parse_number(text)
    if not value or (
        "/" not in text
        and abs(value) < 2**53
        and (len(text) <= sys.float_info.dig or Decimal(text) == Decimal(repr(value)))
    ):
        return value
    return Fraction(text)
