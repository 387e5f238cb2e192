"""NashConv against iterations and time."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Real

from jaxgames.errors import GameError, unknown_name
from jaxgames.plotting.figures import AS_TEXT, add_legend, figure_of, new_figure, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXES = ("iterations", "seconds")

# The quantiles at the edges of the two bands, and the median between them.
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def plot_convergence(
    results: Any,
    *,
    against: str | None = None,
    measurement: str | None = None,
    title: str = "",
    ax: "Axes | None" = None,
) -> "Figure":
    """Draws NashConv on logarithmic axes.

    A batch or a list of results, such as one for each seed, is drawn as its median, with bands for
    the middle 50% and 90% of its runs. A NashConv of exactly zero is marked by a triangle on the
    bottom edge.

    Args:
        results: A result or a list of them, or those by label. Get a trace from ``solvers.run``,
            or from ``solvers.solve`` with ``record_every`` or ``record_at``.
        against: "iterations" or "seconds". By default the first, and beside it the second if
            every result is from ``solvers.run`` and ``ax`` is not given.
        measurement: The name of one of the traces' ``measurements``, to draw in place of
            NashConv. If it is ever negative, its axis is linear.
        title: The title.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The figure, which has ``savefig``.
    """
    named = dict(results) if isinstance(results, Mapping) else {"": results}
    groups = [own if isinstance(own, list | tuple) else [own] for own in named.values()]
    if not (groups and all(groups)):
        raise GameError("there is no result to draw")
    values = [
        [_recorded(result, measurement, label) for result in group]
        for label, group in zip(named, groups, strict=True)
    ]
    axes = _chosen_axes([result for group in groups for result in group], against)
    if ax is None:
        figure = new_figure(2.5 + 4 * len(axes), 4)
        panels = list(figure.subplots(1, len(axes), sharey=True, squeeze=False)[0])
    else:
        figure, panels = figure_of(ax), [ax]
    for panel, axis in zip(panels, axes, strict=False):
        lines = [_draw(panel, *_curve(*own, axis)) for own in zip(groups, values, strict=True)]
        _scale(panel, axis)
    panels[0].set_ylabel("NashConv" if measurement is None else short(measurement), **AS_TEXT)
    if isinstance(results, Mapping):
        add_legend(panels[-1], lines, list(named))
    (figure.suptitle if len(panels) > 1 else panels[0].set_title)(short(title, 70), **AS_TEXT)
    return figure


def _chosen_axes(results: list[Any], against: str | None) -> tuple[str, ...]:
    timed = all(hasattr(result, "seconds") for result in results)
    if against is None:
        return AXES if timed else AXES[:1]
    if against not in AXES:
        raise unknown_name("axis", against, AXES)
    if against == "seconds" and not timed:
        raise GameError("only the results of solvers.run have times")
    return (against,)


def _draw(ax: "Axes", positions: np.ndarray, rows: np.ndarray) -> Any:
    median, alone = rows[len(rows) // 2], len(np.unique(positions)) == 1
    (line,) = ax.plot(positions, median, marker="o" if alone else "")
    for exact in positions[(median == 0) & ~(median < 0).any()][:1]:
        on_edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.scatter(exact, 0, color=line.get_color(), marker="v", zorder=3, **on_edge)
    for band in range(len(rows) // 2):
        edges = rows[band], rows[-1 - band]
        ax.fill_between(positions, *edges, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


def _scale(ax: "Axes", axis: str) -> None:
    """An axis with nothing positive on it, or something negative, stays linear."""
    points = np.concatenate([np.asarray(line.get_xydata()) for line in ax.lines])
    if len(points):
        ax.set_xscale("log")
    if (points[:, 1] > 0).any() and not (points[:, 1] < 0).any():
        ax.set_yscale("log")
    ax.set_xlabel(axis)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def _recorded(result: Any, measurement: str | None, label: object) -> Float[np.ndarray, "runs _"]:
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


def _curve(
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
