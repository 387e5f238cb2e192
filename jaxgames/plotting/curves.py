"""The numbers behind one line of a convergence plot: a median over runs, and bands around it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Real

from jaxgames.errors import GameError, unknown_name

# The quantiles at the edges of the two bands, and the median between them.
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def recorded(result: Any, measurement: str | None, label: object) -> Float[np.ndarray, "runs _"]:
    """NashConv or a measurement, with a row for each member of a batch."""
    trace = getattr(result, "trace", None)
    if measurement is None or not hasattr(trace, "measurements"):
        if (values := getattr(trace, "nash_conv", None)) is None:
            raise GameError(f"{label or 'this'} is not the result of a solve on a compiled game")
    elif (values := result.trace.measurements.get(measurement)) is None:
        raise unknown_name("measurement", measurement, result.trace.measurements)
    if np.shape(values) != np.shape(result.trace.iterations):
        raise GameError(f"the measurement {measurement!r} is an array, and a line needs a number")
    rows = np.asarray(values, np.float64).reshape(-1, np.shape(values)[-1])
    # A run that has diverged is the worst. To leave it out would flatter the solver.
    return np.where(np.isfinite(rows), rows, np.inf if measurement is None else np.nan)


def curve(
    results: Sequence[Any], values: Sequence[Float[np.ndarray, "_ _"]], axis: str
) -> tuple[Real[np.ndarray, " records"], Float[np.ndarray, "quantiles records"]]:
    """The position of each record, and the quantiles of the runs there; for one run, one row."""
    own = [_positions(result, axis) for result in results]
    positions = np.unique(np.concatenate(own))
    positions = positions[(positions > 0) & (positions >= max(x[0] for x in own))]
    # Each run counts with its latest record, also after it has stopped while the others go on.
    latest = (np.searchsorted(x, positions, "right") - 1 for x in own)
    runs = np.concatenate([rows[:, columns] for rows, columns in zip(values, latest, strict=True)])
    shown = np.isfinite(runs).any(0)
    if len(runs) == 1 or not shown.any():
        return positions[shown], runs[:1, shown]
    # NumPy cannot interpolate towards infinity.
    quantiles = np.nanquantile(np.minimum(runs[:, shown], np.finfo(float).max), QUANTILES, axis=0)
    return positions[shown], np.where(quantiles > runs[np.isfinite(runs)].max(), np.nan, quantiles)


def _positions(result: Any, axis: str) -> Real[np.ndarray, " records"]:
    if axis == "seconds":
        return np.asarray(result.seconds)
    iterations = np.asarray(result.trace.iterations)
    return iterations.reshape(-1, iterations.shape[-1]).max(0)
