"""Showdowns: as a product with a matrix of all pairs of hands, or in linear time.

A sum over compatible hands is the sum over all hands, less the sum over the holders of each own
card. At a showdown each of these groups is a running sum in order of strength (Johanson et al.
2011, "Accelerating best response calculation in large extensive games"). Here all the groups lie
end to end in one list, so one running sum serves them all.

Axis letters: H own hands, O the other's hands, T terminals, K the groups that a hand belongs to.
The list is cut into runs of equal length, which are summed side by side.
"""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxgames.layouts.gathers import platform, stored, take

Hands = Int[np.ndarray, "_ cards"]

# Up to this many hands, the matrix of all pairs is the cheaper way.
MAX_HANDS_FOR_PAIRS = 160

# Accelerators multiply matrices with fewer bits than float32 unless told otherwise.
times = functools.partial(jnp.matmul, precision="highest")


class Ranking(NamedTuple):
    """One board's list, as row numbers for ``take``.

    Attributes:
        order: ``[length, runs]``, the other's hands: group by group, and weakest first.
        marks: ``[2, K, H]``, where the weaker hands of each group end, and the stronger begin.
    """

    order: Int[Array, "..."]
    marks: Int[Array, "..."]


def margin_by_pairs(
    compatible: Float[np.ndarray, "#O #H"],
    mine: Float[Array, " H"],
    theirs: Float[Array, " O"],
    reach: Float[Array, "T O"],
) -> Float[Array, "T H"]:
    """What ``margin`` gives, for strengths that are whole numbers."""
    return times(reach, stored(jnp.clip(mine - theirs[:, None], -1, 1) * compatible))


def rank_hands(
    own: Hands, other: Hands, mine: Float[Array, " H"], theirs: Float[Array, " O"]
) -> Ranking:
    """The ranking for strengths that are small whole numbers, none negative."""
    span, (length, runs) = 1 + jnp.maximum(mine.max(), theirs.max()), _runs(other)
    keys = (_groups(other) * span + theirs).ravel()
    keys, order = lax.sort_key_val(keys, jnp.arange(len(keys), dtype=jnp.int32) % len(other))
    wanted = _groups(own) * span + mine
    marks = jnp.searchsorted(keys, jnp.stack([wanted, wanted + 1]))
    order = jnp.pad(order, (0, length * runs - len(order))).reshape(runs, length).T
    return Ranking(order, marks % length * runs + marks // length)


def margin(
    own: Hands, other: Hands, ranking: Ranking, reach: Float[Array, "T O"]
) -> Float[Array, "T H"]:
    """For each hand, the reach of the hands that it beats less that of those that beat it."""
    (length, runs), groups = _runs(other), _groups(own)
    totals, within = _sums_before(stored(take(transposed(reach), ranking.order)))
    below = stored(within + _sums_before(totals)[1]).reshape(length * runs, -1)

    edges = np.searchsorted(np.sort(_groups(other), axis=None), np.arange(groups.max() + 2))
    at_edges = take(below, edges % length * runs + edges // length)
    both_ends = at_edges[:-1] + at_edges[1:]
    everyone, *holders = (
        take(below, weaker) + take(below, stronger) - take(both_ends, group)
        for weaker, stronger, group in zip(*ranking.marks, groups, strict=True)
    )
    return transposed(everyone - sum(holders))


def transposed(table: Float[Array, "m n"]) -> Float[Array, "n m"]:
    """Written out flat, since XLA would otherwise keep the old order and read it with a stride."""
    return stored(stored(stored(table).T).ravel()).reshape(table.shape[::-1])


def _sums_before(
    rows: Float[Array, "n *rest"],
) -> tuple[Float[Array, "*rest"], Float[Array, "n *rest"]]:
    """The sum of all rows, and for each row the sum of the earlier ones."""

    def in_turn(rows: Array) -> tuple[Array, Array]:
        return lax.scan(lambda total, row: (total + row, total), jnp.zeros_like(rows[0]), rows)

    def in_parallel(rows: Array) -> tuple[Array, Array]:
        sums = jnp.cumulative_sum(rows, axis=0, include_initial=True)
        return sums[-1], sums[:-1]

    # On a CPU the plain loop is several times faster.
    return (in_turn if platform() == "cpu" else in_parallel)(rows)


def _groups(hands: Hands) -> Int[np.ndarray, "K _"]:
    """Group 0 is every hand, and 1 + c the holders of card c. One card blocks only a tie."""
    everyone = np.zeros((1, len(hands)), np.int32)
    return everyone if hands.shape[1] == 1 else np.vstack([everyone, 1 + hands.T])


def _runs(other: Hands) -> tuple[int, int]:
    """The length and number of runs that hold the list, and a place for its end."""
    size = _groups(other).size + 1
    length = math.isqrt(size // 4) + 1
    return length, math.ceil(size / length)
