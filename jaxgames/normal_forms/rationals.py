"""Reads floats as the fractions that their author meant. Host side, NumPy.

In binary, 0.1 + 0.2 is not 0.3 and three thirds are not 1. Exact arithmetic on the bits would
faithfully solve a game that has lost its ties.
"""

import math
from decimal import Decimal
from fractions import Fraction
from numbers import Rational

import numpy as np
from jaxtyping import Float, Int, Shaped

# Arrays of objects: Python's own integers, and its fractions.
Integers = Shaped[np.ndarray, "..."]
Fractions = Shaped[np.ndarray, "..."]

# A float64 may have been computed, so it can be this many last places off its fraction. A float32
# has no digits to spare, and has usually been rounded from a float64.
SLACK = 4
# A random float64 is seldom that near to a decimal with this many digits.
SHORT_DECIMAL = 10
# Every decimal with this many digits has a float32 of its own.
FLOAT32_DIGITS = 6


def as_fractions(numbers: Shaped[np.ndarray, "*shape"]) -> Shaped[np.ndarray, "*shape"]:
    """The shortest decimal that prints each number, unless a simple fraction explains it better.

    Fractions count as simple while they lie so far apart that a random float is seldom near one.
    A float32 whose decimal needs all of its digits stands for itself, as does any exact object.
    """
    if numbers.dtype == object:
        exact = np.vectorize(isinstance, [bool], excluded={1})(numbers, (Rational, Decimal))
        fractions = numbers.copy()
        fractions[~exact] = as_fractions(numbers[~exact].astype(float))
        fractions[exact] = [Fraction(x) for x in numbers[exact]]
        return fractions
    distinct, where = np.unique(numbers, return_inverse=True)
    finfo, wide = np.finfo(numbers.dtype), distinct.astype(float)
    last_place = np.maximum(np.ldexp(float(finfo.eps), np.frexp(wide)[1] - 1), 5e-324)
    least_gap = last_place * float(finfo.eps) ** (-1 / 3)
    error = last_place * (SLACK if numbers.dtype == np.float64 else 0.5)
    denominators = _small_denominators(wide, error, least_gap**-0.5)
    found = map(_fraction, distinct, denominators.tolist(), least_gap.tolist(), error.tolist())
    return np.fromiter(found, object, len(distinct))[where].reshape(numbers.shape)


def as_floats(numbers: Shaped[np.ndarray, "*shape"]) -> Shaped[np.ndarray, "*shape"]:
    """In float64 if ``as_fractions`` then reads the same numbers, and otherwise as fractions."""
    if numbers.dtype == np.float64:
        return numbers
    fractions = as_fractions(numbers)
    floats = fractions.astype(float)
    is_kept = numbers.dtype != object or (as_fractions(floats) == fractions).all()
    return floats if is_kept else fractions


def as_distributions(rows: Float[np.ndarray, "N A"]) -> Shaped[np.ndarray, "N A"]:
    """Fractions that sum to exactly 1 in each row. The largest takes up the rounding."""
    distinct, where = np.unique(rows, axis=0, return_inverse=True)
    fractions = as_fractions(distinct)
    fractions[np.arange(len(distinct)), distinct.argmax(1)] += 1 - fractions.sum(1)
    return fractions[where.ravel()]


def over_one_denominator(fractions: Fractions) -> tuple[Integers, int]:
    """The numerators, and the denominator that they share."""
    common = math.lcm(*{x.denominator for x in fractions.flat})
    numerators = (x.numerator * (common // x.denominator) for x in fractions.flat)
    return np.fromiter(numerators, object, fractions.size).reshape(fractions.shape), common


def _fraction(number: np.floating, denominator: int, least_gap: float, error: float) -> Fraction:
    """Of the readings of a number, the one that is furthest from the next of its kind."""
    short = f"{number:.{SHORT_DECIMAL}g}"
    is_short = number.dtype == np.float64 and abs(float(short) - number) <= error < 1
    decimal = Decimal(short if is_short else str(number)).normalize()
    gap = 10.0 ** int(decimal.as_tuple().exponent)
    binary = Fraction(float(number))
    if (binary.numerator & -binary.numerator) / binary.denominator > max(gap, least_gap):
        return binary
    if denominator and denominator**-2 > gap:
        return Fraction(round(binary * denominator), denominator)
    is_long = number.dtype == np.float32 and len(decimal.as_tuple().digits) > FLOAT32_DIGITS
    return binary if is_long else Fraction(decimal)


def _small_denominators(
    numbers: Float[np.ndarray, " N"], error: Float[np.ndarray, " N"], most: Float[np.ndarray, " N"]
) -> Int[np.ndarray, " N"]:
    """That of the first convergent within ``error`` of each number; 0 if it is over ``most``."""
    found, most = np.zeros(len(numbers), np.int64), np.minimum(most, 2.0**53)
    before, current, rest = np.zeros(len(numbers)), np.ones(len(numbers)), abs(numbers) % 1
    with np.errstate(all="ignore"):  # A finished expansion goes on dividing by zero.
        while (open_ := (found == 0) & (current <= most)).any():
            near = open_ & (abs(np.rint(numbers * current) / current - numbers) <= error)
            found[near] = current[near]
            quotient, rest = np.divmod(1 / rest, 1)
            before, current = current, quotient * current + before
    return found
