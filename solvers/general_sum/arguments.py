"""Refuses bad arguments to the general-sum solvers. Of a tracer, only the shape can be checked."""

import math
from typing import Any

import numpy as np

import jaxgames as jg
from jaxgames.tracing import is_visible


def check_numbers(what: str, values: Any, least: float = -math.inf, infinite: bool = False) -> None:
    """Checks that all are real and at least ``least``, and finite unless they may be infinite."""
    if not is_visible(values):
        return
    try:
        numbers = np.asarray(values)
    except ValueError as error:
        raise jg.GameError(f"{what} must be a rectangular array: {error}") from None
    if numbers.dtype.kind not in "biuf":
        raise jg.GameError(f"{what} must be real numbers, not {type(values).__name__}")
    if (bad := ~((numbers >= least) & (infinite | np.isfinite(numbers)))).any():
        index = tuple(np.argwhere(bad)[0].tolist())
        wanted = [] if infinite else ["finite"]
        wanted += [f"at least {least:g}"] if least > -math.inf else []
        place = f"the entry {index} is" if index else "it is"
        raise jg.GameError(f"{what} must be {' and '.join(wanted)}, but {place} {numbers[index]}")
