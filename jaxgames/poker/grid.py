"""The 13 x 13 grid of hand classes, coloured by what each does at a node."""

from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy
from jaxgames.plotting.figures import AS_TEXT, figure_of, new_figure
from jaxgames.poker.cards import HANDS, RANKS, blocked_by
from jaxgames.poker.hand_tables import Decision, board_of, checked_player, decision_at
from jaxgames.rules.tree import Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SIZE = len(RANKS)
_PASSIVE_COLOURS = {"fold": "#8ab8e0", "check": "#a5d9ae", "call": "#a5d9ae", "range": "#e8cf8a"}


def plot_hand_grid(
    game: Game,
    policy: Policy,
    node: str = "",
    *,
    player: int | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draws a player's range and play at a node, with suited classes above the diagonal.

    A cell is filled to the height of its hands' mean weight in the range at that node. For the
    player to move, it is divided from left to right by how often they take each action.

    Args:
        game: One game from ``postflop`` or ``river_poker``, which may be locked.
        policy: A policy of that game.
        node: The betting and the cards so far, such as ``"check bet50"``; by default, none.
        player: Whose range to draw; by default, that of the player who is to move.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The figure, which has ``savefig``.
    """
    decision = decision_at(game, policy, node, reached=False)
    player = checked_player(game, player, decision.player)
    filled, shares = class_grid(decision, player)
    labels = decision.actions if player == decision.player else ("range",)
    ax = ax or new_figure(7.5, 8).add_subplot()
    row, column = np.indices(filled.shape).reshape(2, -1)
    starts = (shares.cumsum(axis=-1) - shares).reshape(len(row), -1).T
    widths = shares.reshape(len(row), -1).T
    for label, colour, start, share in zip(labels, _colours(labels), starts, widths, strict=True):
        bars: dict[str, Any] = {"align": "edge", "color": colour, "label": label, "linewidth": 0}
        ax.bar(column + start, -filled.ravel(), share, row + 1, **bars)
    for r, c in zip(row, column, strict=True):
        ink = "black" if filled[r, c] > 1e-3 else "0.65"
        ax.text(c + 0.5, r + 0.5, _class_name(r, c), ha="center", va="center", size=9, color=ink)
    edges = np.arange(_SIZE + 1)
    ax.hlines(edges, 0, _SIZE, "0.35", linewidth=0.6)
    ax.vlines(edges, 0, _SIZE, "0.35", linewidth=0.6)
    ax.set(xlim=(0, _SIZE), ylim=(_SIZE, 0), xticks=[], yticks=[], aspect="equal")
    place = f"after {' '.join(node.split())}" if node.strip() else "at the root"
    ax.set_title(f"{board_of(decision)}: player {player} {place}", **AS_TEXT)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=5, frameon=False)
    return figure_of(ax)


def class_grid(
    decision: Decision, player: int | None = None
) -> tuple[Float[np.ndarray, "13 13"], Float[np.ndarray, "13 13 A"]]:
    """Per class, the mean weight of the hands that the board allows, and each action's share."""
    high, low = _SIZE - 1 - HANDS.T // 4
    suited = HANDS[:, 0] % 4 == HANDS[:, 1] % 4
    cell = np.where(suited, high * _SIZE + low, low * _SIZE + high)
    members = (cell == np.arange(_SIZE**2)[:, None]).reshape(_SIZE, _SIZE, -1)
    player = decision.player if player is None else player
    lines, deal = decision.play.lines, decision.deal
    possible = members @ (~blocked_by(lines.board_at(deal))).astype(int)
    played = decision.weights[player][:, None]
    if player == decision.player:
        played = played * decision.probabilities
    taken = members[..., lines.hands_at(deal, player)] @ played
    weight = taken.sum(axis=-1)
    return weight / np.maximum(possible, 1), taken / np.where(weight > 0, weight, 1)[..., None]


def _class_name(row: int, column: int) -> str:
    suffix = "s" if row < column else "o" if row > column else ""
    return RANKS[-1 - min(row, column)] + RANKS[-1 - max(row, column)] + suffix


def _colours(actions: Labels) -> list[Any]:
    """Blue for a fold, green for a check or call, and darker reds for larger bets."""
    import matplotlib

    passive = [_PASSIVE_COLOURS[label] for label in actions if label in _PASSIVE_COLOURS]
    return [
        *passive,
        *matplotlib.colormaps["Reds"](np.linspace(0.35, 0.7, len(actions) - len(passive))),
    ]
