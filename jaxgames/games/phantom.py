"""Dark hex and phantom tic-tac-toe."""

import dataclasses
from typing import NamedTuple

from jaxgames.core.game import Game
from jaxgames.errors import unknown_name
from jaxgames.forms.phantom.board import DRAW, HEX, MISS, STONE, TIC_TAC_TOE, UNTRIED, Board
from jaxgames.forms.phantom.game import WIN_OR_LOSE, PhantomGame
from jaxgames.forms.phantom.treeplex import SIGNS, START
from jaxgames.forms.tree.game import compile_game
from jaxgames.games.arguments import flag, whole_number
from jaxgames.rules.builder import MAX_NODES, check_size
from jaxgames.rules.nodes import Decision, Terminal
from jaxgames.specification import canonical


def dark_hex(
    rows: int = 3,
    columns: int = 3,
    abrupt: bool = False,
    *,
    form: str = "phantom",
    max_nodes: int = MAX_NODES,
) -> Game:
    """Hex in which neither player sees the other's stones.

    Player 0 moves first and joins the top row to the bottom one; player 1 joins the left column to
    the right one. The mover tries a cell that they have not tried, and only they learn whether it
    was free. The loser pays the winner 1. An infoset's name is the player's own tries in order:
    ``"b2+ a1-"`` after a stone in b2 and a miss in a1, and ``"start"`` before any.

    Args:
        rows: The board has at most nine cells.
        columns: The same.
        abrupt: Whether a miss loses the turn. Otherwise the player tries again.
        form: "phantom", or "tree", which lists the histories of a small board.
        max_nodes: The largest tree to build.
    """
    rows, columns = whole_number(HEX, "rows", rows, 1), whole_number(HEX, "columns", columns, 1)
    board = Board(HEX, rows, columns, flag(HEX, "abrupt", abrupt))
    if form not in ("phantom", "tree"):
        raise unknown_name(f"{HEX} form", form, ("phantom", "tree"))
    arguments = {"rows": (rows, 3), "columns": (columns, 3), "abrupt": (abrupt, False)}
    name = canonical(HEX, **arguments, form=(form, "phantom"))
    if form == "phantom":
        return PhantomGame.of(board, name)
    check_size(name, [board.num_histories], max_nodes)
    return compile_game(PhantomRules(board, name), max_nodes=max_nodes)


def phantom_ttt(abrupt: bool = False) -> Game:
    """Tic-tac-toe in which neither player sees the other's stones.

    Three in a line win 1 from the other player, and a full board is a draw. Tries and their names
    are those of ``dark_hex``.

    Args:
        abrupt: Whether a miss loses the turn. Otherwise the player tries again.
    """
    board = Board(TIC_TAC_TOE, 3, 3, flag(TIC_TAC_TOE, "abrupt", abrupt))
    return PhantomGame.of(board, canonical(TIC_TAC_TOE, abrupt=(abrupt, False)))


class _State(NamedTuple):
    mover: int
    views: tuple[int, int]
    names: tuple[str, str]


@dataclasses.dataclass
class PhantomRules:
    """A phantom game, history by history."""

    board: Board
    name: str
    num_players = 2

    def root(self) -> _State:
        return _State(0, (0, 0), ("", ""))

    def expand(self, state: _State) -> Decision | Terminal:
        board, (mover, views, names) = self.board, state
        winners = [p for p in range(2) if board.wins[p, views[p]]]
        if winners or board.stones[[*views]].sum() == board.size:
            return Terminal([own[winners[0] if winners else DRAW] for own in WIN_OR_LOSE])
        children = {}
        for cell, label in enumerate(board.labels):
            if board.marks[views[mover], cell] == UNTRIED:
                mark = MISS if board.marks[views[1 - mover], cell] == STONE else STONE
                view = views[mover] + mark * int(board.digit[cell])
                name = f"{names[mover]} {label}{SIGNS[mark]}".strip()
                children[label] = _State(
                    mover if mark == MISS and not board.abrupt else 1 - mover,
                    (views[0], view) if mover else (view, views[1]),
                    (names[0], name) if mover else (name, names[1]),
                )
        return Decision(mover, names[mover] or START, children)
