"""Numbers and tables, as text for people or as JSON."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

import jaxgames as jg

# What a command has found, under the keys that it has in JSON.
Facts = dict[str, Any]


def print_json(facts: Mapping[str, Any]) -> None:
    """Prints one object. Arrays become lists, with null for a number that is not finite."""
    print(json.dumps(facts, default=_plain, allow_nan=False))


def note(message: str) -> None:
    print(f"jaxgames: {message}", file=sys.stderr)


def columns(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    """Rows of cells, each column aligned on the left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


def printable(text: object) -> str:
    """A label on one line, and without characters that would command a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def game_line(game: Any) -> str:
    if isinstance(game, jg.Game):
        return repr(game).removeprefix("<Game: ").removesuffix(">")
    return f"{game.name}, {game.num_players} players, played by sampling"


def spread(numbers: ArrayLike, spec: str = ".3g") -> str:
    """One game's NashConv, or a summary of those of a batch."""
    array = np.asarray(numbers)
    if not array.ndim:
        return format(array, spec)
    least, median, high, worst = np.quantile(array[np.isfinite(array)], [0, 0.5, 0.9, 1])
    return f"median {median:.3g}, best {least:.3g}, 90% below {high:.3g}, worst {worst:.3g}"


def per_player(numbers: ArrayLike, spec: str = "+.6g") -> str:
    """A number for each player; of a batch, the mean."""
    array = np.asarray(numbers, np.float64)
    rows = array.reshape(-1, array.shape[-1])
    text = ", ".join(format(x, spec) for x in rows[np.isfinite(rows).all(1)].mean(0))
    return f"mean {text}" if array.ndim > 1 else text


def _plain(value: Any) -> Any:
    array = np.asarray(value)
    return np.ma.masked_invalid(array).tolist()
