"""Elimination on Python integers within a budget, and with it the extreme rays of a cone.

The exact libraries for this (cddlib, lrslib, QSopt_ex) are under the GPL, and Qhull rounds.

Axis letters: D coordinates, C constraints, V rays, W words of bits.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped, UInt64

# An array of objects, each an integer of any size.
Integers = Shaped[np.ndarray, "..."]
Sets = UInt64[np.ndarray, "_ W"]

# How many pairs of sets are compared at once, and in the time of one step of the budget.
PAIRS_AT_ONCE, PAIRS_PER_STEP = 2**17, 100
# The steps that it takes to turn to one constraint, and to one degenerate ray.
STEPS_PER_CUT, STEPS_PER_VISIT = 1000, 150


class OverBudget(Exception):
    """The work would be more than was allowed."""


class Budget:
    """Counts work in steps, so that every machine refuses the same input.

    A step is about the cost of eliminating one small integer.
    """

    def __init__(self, steps: float) -> None:
        self.left = steps

    def spend(self, steps: float, rounds: int = 1) -> None:
        """Pays for work before it is done. It fails early if ``rounds`` like it would not fit."""
        if steps * max(rounds, 1) > self.left:
            raise OverBudget
        self.left -= steps


def cost_per_entry(sample: Integers) -> float:
    """The steps to eliminate an entry as long as those of ``sample``."""
    bits = max((x.bit_length() for x in sample.flat), default=0)
    return (1 + bits / 100) ** 1.5


def combine(
    a: Integers, rows: Shaped[np.ndarray, "N C"], b: Integers, others: Shaped[np.ndarray, "#N C"]
) -> Shaped[np.ndarray, "N C"]:
    """``a * rows - b * others`` with each row in lowest terms. No row may come out as zero."""
    combined = a * rows - b * others
    divisors = np.fromiter((math.gcd(*row) for row in combined.tolist()), object, len(combined))
    return combined // divisors[:, None]


class Rays(NamedTuple):
    """Each ray's whole coordinates, and which coordinates and constraints are zero on it."""

    points: Shaped[np.ndarray, "V D"]
    tight: Bool[np.ndarray, "V D+C"]


def extreme_rays(constraints: Shaped[np.ndarray, "C D"], budget: Budget) -> Rays:
    """Those of the cone of all ``z >= 0`` with ``constraints @ z >= 0``, by double description.

    It starts from the axes and cuts with one constraint at a time (Motzkin et al. 1953). Unlike a
    walk over bases, it meets a vertex once however many constraints tie there.
    """
    count, size = constraints.shape
    budget.spend(size * (size + count))
    # A row has a ray's coordinates, and then its slack in each constraint that is still waiting.
    rays = np.hstack([np.eye(size, dtype=object), constraints.T])
    tight, waiting = rays == 0, size + np.arange(count)
    has_cut = np.arange(size + count) < size
    while (violated := (rays[:, size:] < 0).sum(0)).any():
        # The deepest cut comes first, which makes many of the others idle.
        deepest, cutting = int(violated.argmax()), violated > 0
        slack, label = rays[:, size + deepest], waiting[deepest]
        cutting[deepest] = False
        rays, waiting = rays[:, np.append(np.ones(size, bool), cutting)], waiting[cutting]

        rounds, each = 1 + len(waiting) // 2, rays.shape[1] * cost_per_entry(slack[-100:])
        inside, outside = _edges(packed(tight[:, has_cut]), slack, size, budget, rounds)
        budget.spend(STEPS_PER_CUT + len(inside) * each + rays.size / 4, rounds)
        new = combine(slack[inside, None], rays[outside], slack[outside, None], rays[inside])
        shared = tight[inside] & tight[outside]
        shared[:, waiting], shared[:, label], has_cut[label] = new[:, size:] == 0, True, True
        kept = slack >= 0
        rays, tight = np.vstack([rays[kept], new]), np.vstack([tight[kept], shared])
    return Rays(rays[:, :size], tight)


def packed(members: Bool[np.ndarray, "V L"]) -> UInt64[np.ndarray, "V W"]:
    """Each row as a set of bits."""
    padded = np.pad(members, ((0, 0), (0, -members.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)


def overlaps(first: Sets, second: Sets) -> Iterator[tuple[int, np.ndarray]]:
    """How many members each pair of sets shares, in blocks of rows, each with its first row."""
    step = max(1, PAIRS_AT_ONCE // max(1, len(second)))
    for start in range(0, len(first), step):
        words = zip(first[start : start + step].T, second.T, strict=True)
        counts = [np.bitwise_count(own[:, None] & other) for own, other in words]
        yield start, counts[0] if len(counts) == 1 else np.sum(counts, 0, np.int32)


def _edges(
    tight: Sets, slack: Shaped[np.ndarray, " V"], size: int, budget: Budget, rounds: int
) -> tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"]]:
    """The pairs of neighbouring rays of which the first has slack and the second lacks it."""
    inside, outside = np.flatnonzero(slack > 0), np.flatnonzero(slack < 0)
    budget.spend(len(inside) * tight[outside].size / PAIRS_PER_STEP, rounds)
    degenerate = np.bitwise_count(tight).sum(1) >= size
    edges = [np.zeros((2, 0), int)]
    for start, counts in overlaps(tight[inside], tight[outside]):
        rows, columns = np.divmod(np.flatnonzero(counts >= size - 2), len(outside))
        pairs = np.stack([inside[start + rows], outside[columns]])
        # Sharing that many constraints is enough, unless both rays have more than they need.
        doubtful = degenerate[pairs].all(0)
        edges.append(pairs[:, ~doubtful])
        for ray in np.unique(pairs[0, doubtful]):
            others = pairs[1, doubtful & (pairs[0] == ray)]
            others = others[_spans_an_edge(tight & tight[ray], others, size, budget)]
            edges.append(np.stack([np.full_like(others, ray), others]))
    first, second = np.hstack(edges)
    return first, second


def _spans_an_edge(
    shared: Sets, others: Int[np.ndarray, " N"], size: int, budget: Budget
) -> Bool[np.ndarray, " N"]:
    """Whether no third ray lies on all the constraints that one ray shares with each other."""
    sizes = np.bitwise_count(shared).sum(1)
    near = shared[sizes >= size - 2]
    budget.spend(STEPS_PER_VISIT + (4 * shared.size + len(others) * near.size) / PAIRS_PER_STEP)
    holders = [
        (counts == sizes[others[start : start + len(counts)], None]).sum(1)
        for start, counts in overlaps(shared[others], near)
    ]
    return np.concatenate(holders) == 2
