"""Checks the size arguments of the built-in games, before anything is allocated."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from jaxgames.errors import GameError
from jaxgames.memory import check_fits
from jaxgames.rules.expressions import Expression, parameter

# Nodes are numbered in 32 bits.
_MOST_NODES = 2**31 - 1
# The least that building a built-in game takes at its peak.
_BYTES_PER_NODE = 80


def whole_number(game: str, name: str, value: object, least: int, most: float = math.inf) -> int:
    """``value`` as an int, if it is one from ``least`` to ``most``."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise GameError(f"{game}: {name} must be an integer of at least {least}, not {value!r}")
    if value > most:
        raise GameError(f"{game}: {name} must be at most {most}, not {value}")
    return int(value)


def parameters(game: str, **values: float) -> list[Expression]:
    """A parameter for each keyword."""
    try:
        return [parameter(name, value) for name, value in values.items()]
    except GameError as error:
        raise GameError(f"{game}: {error}") from None


def fits(counts: Iterable[int], max_nodes: int) -> bool:
    """Whether ``counts`` add up to at most ``max_nodes``. Reads no further than it must."""
    limit = min(max_nodes, _MOST_NODES)
    return all(total <= limit for total in itertools.accumulate(counts))


def check_size(game: str, counts: Iterable[int], max_nodes: int) -> None:
    """Refuses a game whose node ``counts`` add up to more than ``max_nodes``, or than fit."""
    counts, again = itertools.tee(counts)
    if not fits(counts, max_nodes):
        advice = "; raise max_nodes to allow it" if max_nodes < _MOST_NODES else ""
        raise GameError(f"{game} has more than {min(max_nodes, _MOST_NODES):,} nodes{advice}")
    nodes = sum(again)
    what = f"{game}, with {nodes:,} nodes,"
    check_fits(nodes * _BYTES_PER_NODE, what, "take a smaller one", on_host=True)
