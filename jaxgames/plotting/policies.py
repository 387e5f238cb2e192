"""A policy as a heat map, and paths of mixed strategies over three actions."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from jaxgames.core.game import Game, check_is_game
from jaxgames.core.numbers import check_distributions
from jaxgames.core.policy_checks import TOLERANCE, Policy, check_can_list_names, checked_policy
from jaxgames.errors import GameError
from jaxgames.plotting.figures import AS_TEXT, add_legend, figure_of, new_figure, short
from jaxgames.rules.tree import Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Past these, rows or columns go by number, since their names would overlap.
MAX_NAMED_ROWS, MAX_NAMED_COLUMNS = 80, 30

CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])


def plot_policy(
    game: Game, policy: Policy, player: int | None = None, *, ax: "Axes | None" = None
) -> "Figure":
    """Draws probabilities by infoset and action. An action that is not legal is grey.

    Args:
        game: The game.
        policy: One policy of it.
        player: Whose play to draw; by default everyone's, side by side.
        ax: Where to draw one player; by default, on a new figure.

    Returns:
        The figure, which has ``savefig``.
    """
    check_is_game(game)
    check_can_list_names(game)
    policy = game.complete(checked_policy(game, policy, batched=False))
    players = range(game.num_players) if player is None else [player]
    tables = {p: _by_label(game, p, policy) for p in players if game.infosets(p)}
    if not tables:
        raise GameError("there is no decision to draw")
    if ax is not None and len(tables) > 1:
        raise GameError("one ax holds one player; say which with player=")
    if ax is None:
        height = max(min(len(table), MAX_NAMED_ROWS) for _, table in tables.values())
        widths = [2 + 0.5 * min(len(labels), MAX_NAMED_COLUMNS) for labels, _ in tables.values()]
        figure = new_figure(1 + sum(widths), 1.5 + 0.25 * height)
        panels = list(figure.subplots(1, len(tables), squeeze=False, width_ratios=widths)[0])
    else:
        figure, panels = figure_of(ax), [ax]
    for panel, (own, (labels, table)) in zip(panels, tables.items(), strict=True):
        image = _draw_table(panel, game.infosets(own), labels, table)
        panel.set_title(f"player {own}")
    figure.colorbar(image, ax=panels, label="probability")
    return figure


def _by_label(game: Game, player: int, policy: Policy) -> tuple[Labels, Float[np.ndarray, "I L"]]:
    """The columns and the table, with NaN where an action is not legal.

    Actions of one name share a column, so that "call" is not drawn beneath "fold". If there are
    too many names, the columns are the positions of the actions and have none.
    """
    rows, legal, actions = np.asarray(policy[player]), game.legal[player], game.actions(player)
    names = dict.fromkeys(label for labels in dict.fromkeys(actions) for label in labels)
    if len(names) > MAX_NAMED_COLUMNS:
        return ("",) * legal.shape[1], np.where(legal, rows, np.nan)
    column = {label: index for index, label in enumerate(names)}
    table = np.full((len(rows), len(names)), np.nan)
    table[legal.nonzero()[0], [column[label] for own in actions for label in own]] = rows[legal]
    return tuple(names), table


def _draw_table(ax: "Axes", infosets: Labels, labels: Labels, table: np.ndarray) -> Any:
    ax.set_facecolor("0.85")
    image = ax.imshow(table, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if named_columns := any(labels):
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(labels)), [short(x, 20) for x in labels], **slant, **AS_TEXT)
    else:
        ax.set_xlabel("action")
    if len(infosets) > MAX_NAMED_ROWS:
        ax.set_ylabel("infoset")
        return image
    ax.set_yticks(range(len(infosets)), [short(name, 30) for name in infosets], **AS_TEXT)
    for row, column in np.argwhere(~np.isnan(table) & named_columns):
        share = table[row, column]
        ink = "white" if share > 0.6 else "black"
        ax.text(column, row, f"{share:.2f}", ha="center", va="center", size=8, color=ink)
    return image


if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_simplex(
    trajectories: Any, actions: Sequence[str] = ("0", "1", "2"), *, ax: "Axes | None" = None
) -> "Figure":
    """Draws trajectories in the triangle of three actions, each from a ring to a dot.

    Args:
        trajectories: Probabilities ``[..., steps, 3]``, or ``{label: probabilities}``. Leading
            axes give several paths of one colour. ``[steps, 1, 3]``, which is a stack of one
            player's normal-form policies, is one path.
        actions: The labels of the left, right and top corners, as ``game.actions(0)[0]``.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The figure, which has ``savefig``.
    """
    named = dict(trajectories) if isinstance(trajectories, Mapping) else {"": trajectories}
    paths = [_checked_paths(label, rows) @ CORNERS for label, rows in named.items()]
    if len(actions) != len(CORNERS):
        raise GameError(f"a triangle has three actions, not {list(actions)}")
    ax = ax or new_figure(5.5, 5).add_subplot()
    ax.fill(*CORNERS.T, facecolor="0.97", edgecolor="0.3", linewidth=1)
    for (x, y), label in zip(CORNERS, actions, strict=True):
        y, side = (y + 0.02, "bottom") if y else (-0.02, "top")
        ax.text(x, y, short(label, 20), ha="center", va=side, **AS_TEXT)
    handles = []
    for index, points in enumerate(paths):
        colour, (x, y) = f"C{index}", points.T
        handles.append(ax.plot(x, y, color=colour, linewidth=1)[0])
        ax.scatter(x[0], y[0], s=25, facecolor="white", edgecolor=colour, zorder=3)
        ax.scatter(x[-1], y[-1], s=25, color=colour, zorder=3)
    if isinstance(trajectories, Mapping):
        add_legend(ax, handles, list(named), loc="upper right")
    ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.08, 0.95))
    ax.set_axis_off()
    return figure_of(ax)


def _checked_paths(label: object, trajectory: Any) -> Float[np.ndarray, "paths steps 3"]:
    name, rows = f"the trajectory {label!r}" if label else "a trajectory", np.asarray(trajectory)
    if rows.ndim < 2 or rows.shape[-1] != 3 or not rows.size:
        raise GameError(f"{name} must have the shape [..., steps, 3], not {list(rows.shape)}")
    if rows.ndim > 2 and rows.shape[-2] == 1:
        rows = rows[..., 0, :]
    legal = np.ones(rows.shape[-2:], bool)
    check_distributions(rows, legal, lambda at: f"in {name}, the numbers at {list(at)}", TOLERANCE)
    return rows.reshape(-1, *rows.shape[-2:])
