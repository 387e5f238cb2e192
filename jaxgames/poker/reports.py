"""One spot on many boards: the table, its totals and its picture."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from jaxgames.errors import GameError
from jaxgames.io.disk import PathLike
from jaxgames.plotting.figures import new_figure
from jaxgames.poker.boards import ALL, BoardList
from jaxgames.poker.cards import RANKS, format_board
from jaxgames.poker.grid import POSITIONS, action_colours
from jaxgames.poker.hand_tables import Columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The actions follow these.
COLUMNS = ("board", "weight", "share", "equity", "ev", "exploitability")
# A report on a line has these too.
OF_LINE = ("line", "reach")

_MOST_NAMED = 60
# By the length of the board's longest suit.
_TEXTURES = {"rainbow": "#e69f00", "two of a suit": "#0072b2", "three or more": "#222222"}


def board_report(
    spot: Mapping[str, Any],
    boards: Iterable[str] | Mapping[str, float],
    target: float | str = "0.5%",
    folder: PathLike | None = None,
    *,
    line: str = "",
    solver: Any = None,
    iterations: int | None = None,
    progress: bool = True,
) -> Columns:
    """Solves a spot on each of many boards. It runs on the host, and uses all local devices.

    Each device holds one board at a time, and no policy is kept. A board that misses the target
    is named in a warning. So is one that has no row, because the ranges cannot be dealt on it or
    the line is never played.

    Args:
        spot: The arguments of ``postflop``. Any ``board`` among them is left aside.
        boards: Flops, turns or rivers: a list of names, or a dict of weights as from ``flops``.
        target: As in ``solvers.solve``: a share of the pot, or NashConv in chips.
        folder: Where to keep each board's row. A later call solves only the boards that it lacks.
        line: The betting up to a decision on the first street, such as ``"check"``. A folder
            keeps all of those, so another line solves nothing again.
        solver: As in ``solvers.solve``, such as ``CompactDCFR(bits=16)``.
        iterations: The most for each board, as in ``solvers.solve``.
        progress: Whether to draw a bar on standard error.

    Returns:
        Columns by name, which ``pandas.DataFrame`` takes: ``board``; its ``weight``, as given;
        ``share``, its probability among the rows, given the ranges and the line; the ``equity``
        and ``ev`` of the player to move, as in ``hand_table``; the ``exploitability`` in chips;
        and each action's frequency. With a line there is also ``line``, and ``reach``, how often
        it is played on the board. A total is ``report["share"] @ report["ev"]``.

    Raises:
        GameError: The spot or a board is malformed or too large, the folder holds another report,
            or flops have weights although the ranges tell suits apart.
    """
    # The one place where jaxgames calls on solvers.
    from solvers.boards.report import report_on

    report = report_on(spot, boards, target, folder, solver, iterations, progress, line)
    columns = report.columns
    report.warn()
    return columns


def totals(report: Mapping[str, Any]) -> dict[str, float]:
    """Over all the boards, each column of numbers after ``share``."""
    names, share = [name for name in report if name not in (*COLUMNS[:3], "line")], report["share"]
    # A share holds the reach already.
    weights = {name: share / report[name] if name == "reach" else share for name in names}
    return {name: float(np.average(report[name], weights=weights[name])) for name in names}


def with_totals(report: Columns) -> Columns:
    """With a last row for all the boards."""
    last = {"board": ALL, "weight": report["weight"].sum(), "share": 1.0, **totals(report)}
    return {name: np.append(own, last.get(name, own[0])) for name, own in report.items()}


def heading(report: Columns) -> str:
    """Whose decision a report shows."""
    line = report["line"][0] if "line" in report else ""
    player = len(line.split()) % 2
    return f"{POSITIONS[player]} (player {player}), " + (
        f"after {line}" if line else "first to act"
    )


def plot_board_report(report: Mapping[str, Any]) -> "Figure":
    """Draws the actions, the EV and the equity on each board, below their totals.

    Up to 60 boards are named, in their order. More are grouped by their highest card and sorted by
    how often the player checks or folds, and each is as tall as it is likely.

    Args:
        report: The columns from ``board_report`` or from its command's table, or some rows.

    Returns:
        The figure, which has ``savefig``.
    """
    if missing := [name for name in COLUMNS if name not in report]:
        raise GameError(f"this is not from board_report: it has no column {missing[0]!r}")
    actions = tuple(name for name in report if name not in COLUMNS + OF_LINE)
    is_board = np.asarray(report["board"]) != ALL
    columns = {name: np.asarray(report[name])[is_board] for name in report}
    total, cards = totals(columns), BoardList.of(columns["board"]).cards
    is_named = len(cards) <= _MOST_NAMED
    height = 0.24 * len(cards) + 0.2 if is_named else 9
    figure = new_figure(11, height + 1.7)
    shape: dict[str, Any] = {"width_ratios": (2, 1, 1), "height_ratios": (0.3, height)}
    tops, axes = figure.subplots(2, 3, sharex="col", sharey="row", **shape)
    if is_named:
        order, edges = np.arange(len(cards)), np.arange(len(cards) + 1.0)
        axes[0].set_yticks(order + 0.5, [*map(format_board, cards.tolist())], family="monospace")
        lines = edges
    else:
        high = cards.max(axis=1) // 4
        order = np.lexsort((columns[actions[0]], -high))
        edges = np.r_[0, columns["share"][order].cumsum()]
        lines = _name_groups(axes[0], high[order], edges)

    legend = [f"{name} {total[name]:.1%}" for name in actions]
    _stack(tops[0], np.arange(2.0), np.array([[total[name]] for name in actions]), actions)
    _stack(axes[0], edges, np.array([columns[name][order] for name in actions]), actions)
    handles = dict(zip(legend, axes[0].patches, strict=True))
    axes[0].hlines(lines, 0, 1, "white", linewidth=1.5)
    axes[0].set(xlim=(0, 1), ylim=(edges[-1], 0))
    tops[0].set(title="actions", ylim=(0, 1))
    tops[0].set_yticks([0.5], [f"all {len(cards):,}"], weight="bold")

    longest = (cards[order, :, None] % 4 == np.arange(4)).sum(axis=1).max(axis=1).clip(max=3)
    middles, size = (edges[:-1] + edges[1:]) / 2, np.clip(5000 / len(cards), 5, 30)
    titles = {"ev": f"EV {total['ev']:.4g} chips", "equity": f"equity {total['equity']:.1%}"}
    for top, ax, (name, title) in zip(tops[1:], axes[1:], titles.items(), strict=True):
        top.scatter(total[name], 0.5, 40, "0.4", marker="D")
        top.set_title(title)
        ax.axvline(total[name], color="0.4", linewidth=1, zorder=0)
        ax.set_yticks(lines if not is_named else middles, minor=True)
        ax.grid(which="major" if is_named else "minor", axis="y", color="0.9", linewidth=0.8)
        ax.set_axisbelow(True)
        ax.locator_params(axis="x", nbins=4)
        for length, (texture, colour) in enumerate(_TEXTURES.items(), 1):
            if (own := longest == length).any():
                numbers = columns[name][order][own]
                handles[texture] = ax.scatter(numbers, middles[own], size, colour, linewidths=0)
    for ax in (*tops, *axes):
        ax.tick_params(axis="y", which="both", length=0)
    for ax in axes[::2]:
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    figure.suptitle(heading(columns), parse_math=False)
    style: dict[str, Any] = {"ncols": 7, "frameon": False, "markerscale": (30 / size) ** 0.5}
    figure.legend(handles.values(), handles, loc="outside lower center", **style)
    return figure


def _name_groups(
    ax: "Axes", high: Int[np.ndarray, " boards"], edges: Float[np.ndarray, " edges"]
) -> Float[np.ndarray, " _"]:
    """Names each run of one highest rank that is tall enough, and gives the lines between runs."""
    starts = np.flatnonzero(np.diff(high, prepend=-1))
    lines = edges[[*starts, -1]]
    is_tall = np.diff(lines) > 0.012 * edges[-1]
    labels = [f"{RANKS[rank]} high" for rank in high[starts][is_tall]]
    ax.set_yticks((lines[:-1] + lines[1:])[is_tall] / 2, labels)
    return lines


def _stack(
    ax: "Axes",
    edges: Float[np.ndarray, " edges"],
    frequencies: Float[np.ndarray, "A boards"],
    actions: tuple[str, ...],
) -> None:
    for end, own, colour in zip(
        frequencies.cumsum(axis=0), frequencies, action_colours(actions), strict=True
    ):
        ax.stairs(end, edges, baseline=end - own, orientation="horizontal", fill=True, color=colour)
