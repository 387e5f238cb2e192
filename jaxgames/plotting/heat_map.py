"""A policy as a heat map."""

from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from jaxgames.core.game import Game, check_is_game
from jaxgames.core.policy_checks import Policy, check_can_list_names, checked_policy
from jaxgames.errors import GameError
from jaxgames.plotting.figures import AS_TEXT, figure_of, new_figure, short
from jaxgames.rules.tree import Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Past these, rows or columns go by number, since their names would overlap.
MAX_NAMED_ROWS, MAX_NAMED_COLUMNS = 80, 30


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
    tables = {p: by_label(game, p, policy) for p in players if game.infosets(p)}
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
        image = _draw(panel, game.infosets(own), labels, table)
        panel.set_title(f"player {own}")
    figure.colorbar(image, ax=panels, label="probability")
    return figure


def by_label(game: Game, player: int, policy: Policy) -> tuple[Labels, Float[np.ndarray, "I L"]]:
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


def _draw(ax: "Axes", infosets: Labels, labels: Labels, table: np.ndarray) -> Any:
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
