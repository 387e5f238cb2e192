"""Where a player's payoffs lie, so that the sweeps spend their digits on the differences.

NumPy arrays stay in NumPy here, so that the host can ask about many games without compiling.
"""

import functools
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Array, Float

from jaxgames.layouts.gathers import platform

# Scalars or arrays, of JAX or NumPy.
Numbers = Any

# Two payoffs that differ by less than this share of their size have an offset worth taking out.
CLOSE = 1 / 16
# Payoffs are outliers if they are this many times further out than a good part of the others.
FAR, GOOD_PART = 1024, 1 / 128
# A row of at least this length is first folded into this many parts.
LONG_ROW, PARTS = 1024, 8


class PayoffScale(NamedTuple):
    """One player's payoffs are ``offset + unit * relative``. Most games have the defaults.

    Attributes:
        offset: The payoff nearest to zero, if others lie close to it. No outlier can drag that
            choice, and it never makes a payoff more than twice as large.
        unit: A power of two: 1, unless the payoffs come near the ends of the float type's range.
        size: How large the relative payoffs are, outliers apart.
        excess: How many doublings lie between the finest payoffs and the outliers, if any.
    """

    offset: Numbers = 0.0
    unit: Numbers = 1.0
    size: Numbers = 1.0
    excess: Numbers = 0.0

    @classmethod
    def of(cls, payoffs: Float[Array | np.ndarray, "*rows Z"]) -> Self:
        """The scale of each row, with a last axis of length one."""
        xp, bits = payoffs.__array_namespace__(), np.finfo(payoffs.dtype).maxexp
        count = payoffs.shape[-1]
        one, largest = payoffs.dtype.type(1), _along_rows("max", abs(payoffs))
        unit = xp.where(largest > 2.0 ** (3 * bits // 4), one * 2.0 ** (bits // 4), one)
        unit = xp.where((largest > 0) & (largest < 2.0 ** (-bits // 4)), 2.0 ** (-bits // 2), unit)

        # On a CPU, XLA's argmin takes ten times as long as these two minima.
        further = abs(payoffs) > _along_rows("min", abs(payoffs))
        first = _along_rows("min", xp.where(further, count, xp.arange(count)))
        nearest = xp.take_along_axis(payoffs, first, axis=-1)
        distance = abs(payoffs * (one / unit) - nearest / unit)
        widest = _along_rows("max", distance)
        finest = _along_rows("min", xp.where(distance > 0, distance, widest))
        # A neighbour in the last bit may be a tie but for rounding, which must not be magnified.
        apart = distance > np.finfo(payoffs.dtype).eps * abs(nearest / unit)
        closest = _along_rows("min", xp.where(apart, distance, widest))
        shared = closest <= CLOSE * abs(nearest / unit)

        close = _along_rows("sum", ((distance > 0) & (distance < widest / FAR)).astype(np.int32))
        outliers = close > max(1, int(GOOD_PART * count))
        size = xp.where(outliers, finest / CLOSE, xp.where(shared, widest, largest / unit))
        excess = xp.log2(xp.where(outliers, widest, 1)) - xp.log2(xp.where(outliers, finest, 1))
        return cls(xp.where(shared, nearest, 0), unit, size, excess)

    def relative(self, payoffs: Numbers) -> Numbers:
        """Payoffs without the offset, and in the unit."""
        return payoffs * (1 / self.unit) - self.offset / self.unit

    def absolute(self, relative: Numbers) -> Numbers:
        """The inverse of ``relative``."""
        return (relative + self.offset / self.unit) * self.unit


def has_constant_sum(
    payoffs: Float[Array | np.ndarray, "*batch P Z"],
) -> Numbers:
    """Whether one sum lies within the rounding of every terminal."""
    xp, eps = payoffs.__array_namespace__(), np.finfo(payoffs.dtype).eps
    # XLA is slow at a reduction over the short axis of the players.
    relative = payoffs - PayoffScale.of(payoffs).offset
    players = range(payoffs.shape[-2])
    sums = sum(relative[..., player, :] for player in players)
    sizes = functools.reduce(xp.maximum, (abs(relative[..., player, :]) for player in players))
    given = sum(eps / 2 * abs(payoffs[..., player, :]) for player in players)
    # A small payoff may be a difference of larger ones, but is no excuse for an outlier's rounding.
    computed = xp.minimum(_along_rows("max", sizes) / FAR, sizes) * (FAR * eps)
    rounding = 2 * len(players) * computed + given
    return (_along_rows("max", sums - rounding) <= _along_rows("min", sums + rounding))[..., 0]


def _along_rows(reduction: str, rows: Numbers) -> Numbers:
    """Reduces the last axis to length one. XLA would write a long row to memory first."""
    xp, width = rows.__array_namespace__(), rows.shape[-1] // PARTS
    if xp is not np and rows.shape[-1] >= LONG_ROW and platform() == "cpu":
        combine = {"max": xp.maximum, "min": xp.minimum, "sum": xp.add}[reduction]
        *parts, rest = xp.split(rows, width * np.arange(1, PARTS + 1), axis=-1)
        rows = xp.concatenate([functools.reduce(combine, parts), rest], axis=-1)
    return getattr(rows, reduction)(-1, keepdims=True)
