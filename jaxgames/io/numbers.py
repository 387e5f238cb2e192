"""Numbers as text: decimals and fractions in, the shortest exact form out."""

import math
import re
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
from jaxtyping import Shaped

from jaxgames.errors import GameError

MAX_DIGITS = 1000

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


def format_numbers(values: Shaped[np.ndarray, "*shape"], *, exponents: bool = True) -> np.ndarray:
    """Each fraction as it is, and each float as the shortest decimal that reads back as it."""
    if values.dtype == object:
        return values.astype(str).astype(object)
    distinct, where = np.unique(values + 0, return_inverse=True)  # Adding 0 turns -0 into 0.
    texts = [
        str(x).removesuffix(".0") if exponents else np.format_float_positional(x, trim="-")
        for x in distinct
    ]
    return np.array(texts, object)[where]
