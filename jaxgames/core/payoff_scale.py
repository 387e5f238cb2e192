"""Where a player's payoffs lie, so that the sweeps spend their digits on the differences.

NumPy arrays stay in NumPy here, so that the host can ask about many games without compiling.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Array, Float

# Scalars or arrays, of JAX or NumPy.
Numbers = Any

# Two payoffs that differ by less than this share of their size have an offset worth taking out.
CLOSE = 1 / 16
# Payoffs are outliers if they are this many times further out than a good part of the others.
FAR, GOOD_PART = 1024, 1 / 128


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
        one, largest = payoffs.dtype.type(1), xp.abs(payoffs).max(-1, keepdims=True)
        unit = xp.where(largest > 2.0 ** (3 * bits // 4), one * 2.0 ** (bits // 4), one)
        unit = xp.where((largest > 0) & (largest < 2.0 ** (-bits // 4)), 2.0 ** (-bits // 2), unit)

        # On a CPU, XLA's argmin takes ten times as long as these two minima.
        further = xp.abs(payoffs) > xp.abs(payoffs).min(-1, keepdims=True)
        places = xp.where(further, payoffs.shape[-1], xp.arange(payoffs.shape[-1]))
        nearest = xp.take_along_axis(payoffs, places.min(-1, keepdims=True), axis=-1)
        distance = abs(payoffs * (one / unit) - nearest / unit)
        widest = distance.max(-1, keepdims=True)
        finest = xp.where(distance > 0, distance, widest).min(-1, keepdims=True)
        # A neighbour in the last bit may be a tie but for rounding, which must not be magnified.
        apart = distance > np.finfo(payoffs.dtype).eps * abs(nearest / unit)
        shared = xp.where(apart, distance, widest).min(-1, keepdims=True) <= CLOSE * abs(
            nearest / unit
        )

        close = ((distance > 0) & (distance < widest / FAR)).sum(-1, keepdims=True)
        outliers = close > max(1, int(GOOD_PART * payoffs.shape[-1]))
        size = xp.where(outliers, finest / CLOSE, xp.where(shared, widest, largest / unit))
        excess = xp.log2(xp.where(outliers, widest, 1)) - xp.log2(xp.where(outliers, finest, 1))
        return cls(xp.where(shared, nearest, 0), unit, size, excess)

    def relative(self, payoffs: Numbers) -> Numbers:
        """Payoffs without the offset, and in the unit."""
        return payoffs / self.unit - self.offset / self.unit

    def absolute(self, relative: Numbers) -> Numbers:
        """The inverse of ``relative``."""
        return (relative + self.offset / self.unit) * self.unit


def has_constant_sum(
    payoffs: Float[Array | np.ndarray, "*batch P Z"],
) -> Numbers:
    """Whether one sum lies within the rounding of every terminal."""
    xp, eps = payoffs.__array_namespace__(), np.finfo(payoffs.dtype).eps
    relative = payoffs - PayoffScale.of(payoffs).offset
    sums, sizes = relative.sum(-2), abs(relative).max(-2)
    # A small payoff may be a difference of larger ones, but is no excuse for an outlier's rounding.
    computed = xp.minimum(sizes.max(-1, keepdims=True) / FAR, sizes) * (FAR * eps)
    rounding = 2 * payoffs.shape[-2] * computed + (eps / 2 * abs(payoffs)).sum(-2)
    return (sums - rounding).max(-1) <= (sums + rounding).min(-1)
