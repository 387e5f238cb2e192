"""Finds the table of payoffs in the arrays of an .npy or .npz file from elsewhere."""

import re
from collections.abc import Mapping

import numpy as np

from jaxgames.errors import GameError
from jaxgames.io.numbers import check_table_size
from jaxgames.io.payoff_table import PayoffTable


def table_of_array(array: np.ndarray) -> PayoffTable:
    """A matrix is zero-sum. Anything else is ``[players, a1, ..., an]``."""
    if array.ndim < 2 or not array.size or (array.ndim > 2 and len(array) != array.ndim - 1):
        raise GameError(
            "expected a matrix, or an array [players, a1, ..., an] with the players first, "
            f"but the shape is {array.shape}"
        )
    check_table_size((2, *array.shape) if array.ndim == 2 else array.shape)
    if not np.isfinite(array).all():
        place = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise GameError(f"the payoff at {place} is {array[place]}")
    # The exact methods read a float32 by its own digits, and must see a large integer whole.
    is_large = array.dtype.kind in "iu" and abs(array.astype(float)).max() >= 2**53
    payoffs = array if array.dtype == np.float32 else array.astype(object if is_large else float)
    return PayoffTable.unlabelled(np.stack([payoffs, -payoffs]) if array.ndim == 2 else payoffs)


def table_of_arrays(arrays: Mapping[str, np.ndarray]) -> PayoffTable:
    """One array as in an .npy file, or one per player under names that show their order."""
    if len(arrays) == 1 or "payoffs" in arrays:
        return table_of_array(
            arrays["payoffs"] if "payoffs" in arrays else next(iter(arrays.values()))
        )
    shapes = {name: array.shape for name, array in arrays.items()}
    if len(set(shapes.values())) != 1 or any(
        len(shape) != len(arrays) for shape in shapes.values()
    ):
        raise GameError(
            f"expected one array, or one per player and all of one shape, but found {shapes}"
        )
    return table_of_array(np.stack([arrays[name] for name in _in_order_of_players(list(arrays))]))


def _in_order_of_players(names: list[str]) -> list[str]:
    lower = {name.lower(): name for name in names}
    numbered = [re.fullmatch(r"(\D*)(\d{1,9})(\D*)", name) for name in names]
    if all(numbered) and len({(match[1], match[3]) for match in numbered if match}) == 1:
        return [match[0] for match in sorted(filter(None, numbered), key=lambda m: int(m[2]))]
    if sorted(lower) == list("abcdefgh"[: len(names)]):
        return [lower[name] for name in sorted(lower)]
    if re.fullmatch(r"c r|col\w* row\w*", " ".join(sorted(lower))):
        return [lower[name] for name in sorted(lower, reverse=True)]
    raise GameError(
        f"the names {names} do not show which player is first: use A and B, row and col, or numbers"
    )
