"""Writes weights on hands as a short range text, in the notation that poker tools share."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Float

from jaxgames.poker.cards import HAND_NAMES, RANKS

_DIGITS = 3
_RANKS = RANKS[::-1]
# Each hand's class, as in ``AA``, ``AKs`` and ``AKo``.
CLASS_OF = np.array(
    [
        high + low + ("" if high == low else "s" if first == second else "o")
        for high, first, low, second in HAND_NAMES  # type: ignore[misc]
    ]
)
# The runs of classes that a span may cover, each from its best: the pairs, then by high card.
_RUNS = [
    [rank + rank for rank in _RANKS],
    *(
        [high + low + suits for low in _RANKS[k + 1 :]]
        for k, high in enumerate(_RANKS)
        for suits in "so"
    ),
]


def format_range(weights: Float[np.ndarray, " 1326"], blocked: Bool[np.ndarray, " 1326"]) -> str:
    """A text from which ``parse_range`` gets these weights, for all but the blocked hands.

    No entry overrides another, since tools differ on which would win. Weights above 1, which no
    text can hold, are scaled down together.
    """
    weights = np.where(blocked, 0, weights)
    if not (most := weights.max()):
        return ""
    decimals = _DIGITS - math.ceil(math.log10(min(most, 1)))
    weights = np.round(weights / max(most, 1), decimals)
    return ",".join(
        name if weight == 1 else f"{name}:{np.format_float_positional(weight, decimals, trim='-')}"
        for run in _RUNS
        for name, weight in _entries(run, weights, blocked)
        if weight > 0
    )


def _entries(
    run: Sequence[str], weights: Float[np.ndarray, " 1326"], blocked: Bool[np.ndarray, " 1326"]
) -> Iterator[tuple[str, float]]:
    """Spans of classes whose hands all have one weight, and the hands of the other classes."""
    hands = {name: np.flatnonzero((name == CLASS_OF) & ~blocked) for name in run}

    def common_weight(name: str) -> float | None:
        distinct = set(weights[hands[name]].tolist())
        return distinct.pop() if len(distinct) == 1 else None

    for weight, group in itertools.groupby(run, common_weight):
        names = list(group)
        if weight is None:
            yield from ((HAND_NAMES[h], weights[h]) for name in names for h in hands[name])
        elif len(names) == 1:
            yield names[0], weight
        else:
            yield f"{names[-1]}+" if names[0] == run[0] else f"{names[0]}-{names[-1]}", weight
