"""A policy at one node of hold'em: tables by hand and by card. Host side, NumPy."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy
from jaxgames.errors import GameError
from jaxgames.poker.cards import CARD_NAMES, HAND_NAMES, HANDS, blocked_by, format_board
from jaxgames.poker.lines import RealBoard
from jaxgames.poker.moves import after_call
from jaxgames.poker.playing import Play
from jaxgames.poker.range_writing import format_range
from jaxgames.rules.public_tree import PublicTree
from jaxgames.rules.tree import Labels

Columns = dict[str, np.ndarray]


class NeverReached(GameError):
    """The policy never plays a line."""


class Decision(NamedTuple):
    """One node on one board, with each player's range after the line to it. Nobody need move."""

    play: Play
    node: int
    deal: RealBoard
    weights: list[Float[np.ndarray, " _"]]

    @property
    def player(self) -> int:
        """Who moves; where nobody does, who moved last."""
        return _in_view(self.play.betting, self.node)

    @property
    def actions(self) -> Labels:
        betting = self.play.betting
        return betting.actions(self.node) if betting.player[self.node] >= 0 else ()

    @property
    def blocked(self) -> Bool[np.ndarray, " 1326"]:
        """The hands that hold a card of the board."""
        return blocked_by(self.play.lines.board_at(self.deal))

    def moves(self, player: int) -> bool:
        return bool(self.play.betting.player[self.node] == player)

    def paid(self, player: int) -> float:
        """What a player has in the pot, with a bet that has not been called."""
        betting, node = self.play.betting, self.node
        if betting.labels[node] == "fold":
            node = betting.parent[node]
        matched = node if betting.player[node] == player else after_call(betting, node)
        return float(self.play.holdem.stakes[matched])

    @property
    def probabilities(self) -> Float[np.ndarray, "H A"]:
        return self.play.probabilities(self.node, self.deal)

    def range(self, player: int) -> Float[np.ndarray, " 1326"]:
        """A player's ``weights``, by real hand."""
        weights = np.zeros(len(HANDS))
        weights[self.play.lines.hands_at(self.deal, player)] = self.weights[player]
        return weights

    def reach(self, player: int) -> Float[np.ndarray, " H"]:
        """For each of a player's hands, the weight of the deals that come here with it."""
        return self.weights[player] * self.play.facing(player, self.weights[1 - player])

    def frequencies(self) -> dict[str, float]:
        if not self.actions:
            return {}
        reach = self.reach(self.player)
        shares = reach @ self.probabilities / reach.sum()
        return dict(zip(self.actions, shares.tolist(), strict=True))

    def table(self, player: int) -> Columns:
        """The columns of ``hand_table``."""
        play, node, deal, other = self.play, self.node, self.deal, self.weights[1 - player]
        hands, reach = play.lines.hands_at(deal, player), self.reach(player)
        live = np.argsort(hands)[reach[np.argsort(hands)] > 0]
        facing, moves = play.facing(player, other)[live], self.moves(player)
        tops = play.betting.children[node] if moves else (node,)
        won = play.values(player, tops, deal)[:, live]
        evs = won / facing + self.paid(player)
        columns = {
            "hand": np.array(HAND_NAMES)[hands[live]],
            "weight": self.weights[player][live],
            "share": reach[live] / reach.sum(),
            "equity": (1 + play.lead(player, deal, other[None])[0, live] / facing) / 2,
        }
        if not moves:
            has_folded = play.betting.labels[node] == "fold" and player == self.player
            return columns | {"ev": np.zeros(len(live)) if has_folded else evs[0]}
        if self.actions[0] == "fold":
            evs[0] = 0  # Exactly, where the sum above leaves rounding.
        frequencies = self.probabilities[live].T.astype(float)
        columns["ev"] = (frequencies * evs).sum(axis=0)
        columns |= dict(zip(self.actions, frequencies, strict=True))
        return columns | {f"ev_{label}": ev for label, ev in zip(self.actions, evs, strict=True)}

    def means(self, player: int) -> dict[str, float]:
        """The columns from ``equity`` on, over the player's whole range."""
        table = self.table(player)
        return {name: float(table["share"] @ table[name]) for name in list(table)[3:]}


def _in_view(betting: PublicTree, node: int) -> int:
    while betting.player[node] < 0:
        node = betting.parent[node]
    return int(betting.player[node])


def decision_at(
    game: Game, policy: Policy, line: str, *, reached: bool = True, anywhere: bool = True
) -> Decision:
    """The node after a line that names one card at each deal. See ``Lines.read``."""
    play = Play(game, policy)
    node, cards = play.lines.read(line, anywhere=anywhere)
    if any(len(own) > 1 for own in cards):
        raise GameError(f"the line {line!r} must name one card at each deal; see card_table")
    (deal,) = play.lines.deals(cards)
    decision = Decision(play, node, deal, play.weights(node, deal))
    if reached and not decision.reach(0).any():
        raise NeverReached(f"this policy never reaches the node {line!r}")
    return decision


def hand_table(game: Game, policy: Policy, line: str = "", *, player: int | None = None) -> Columns:
    """One row for each hand with which a player comes to a node. It runs on the host.

    An EV is the chips that a hand gets back from this node on, less what it has yet to put in and
    the rake, so a fold is worth 0.

    Args:
        game: One game from ``postflop`` or ``river_poker``, which may be locked.
        policy: A policy of that game.
        line: The betting and the cards so far, such as ``"check bet94 call 7d"`` or
            ``"x b50% c 7d"``. It may end where nobody moves, as after a call or a fold.
        player: Whose hands to list. By default those of the player who is to move, or else of the
            one who moved last.

    Returns:
        Columns by name, which ``pandas.DataFrame`` takes: ``hand``; its ``weight`` in the range at
        this node; ``share``, the probability that the player holds it; ``equity``, its share of
        the pot if nobody bets again; and ``ev``. For the player to move, each action adds its
        frequency and its EV, as ``check`` and ``ev_check``.

    Raises:
        GameError: The line is not one of this game, or the policy never reaches it.
    """
    decision = decision_at(game, policy, line)
    return decision.table(checked_player(game, player, decision.player))


def card_table(game: Game, policy: Policy, line: str, *, player: int | None = None) -> Columns:
    """One row for each turn or river card, with the means of ``hand_table`` over the range.

    Args:
        game: One game from ``postflop``, which may be locked.
        policy: A policy of that game.
        line: A line that ends where a card is dealt, such as ``"check bet94 call"``; or one with
            ``any`` or a list in place of one card, such as ``"check bet94 call any check"``.
        player: As in ``hand_table``.

    Returns:
        The columns ``card``; ``share``, its probability among the rows, given the line; and those
        of ``hand_table`` from ``equity`` on. A card that the line never follows has no row.
    """
    play = Play(game, policy)
    node, cards = play.lines.read(line, open_ended=True, anywhere=True)
    player = checked_player(game, player, _in_view(play.betting, node))
    if len(varied := [k - len(cards) for k, own in enumerate(cards) if len(own) > 1]) != 1:
        raise GameError(
            f"the line {line!r} must leave just one card open: end it where that card is dealt, "
            "or write any in its place"
        )
    rows: list[dict[str, Any]] = []
    by_board: dict[int, dict[str, float]] = {}
    for deal in play.lines.deals(cards):
        decision = Decision(play, node, deal, play.weights(node, deal))
        if share := decision.reach(player).sum():
            if deal.board not in by_board:
                by_board[deal.board] = decision.means(player)
            card = CARD_NAMES[play.lines.board_at(deal)[varied[0]]]
            rows.append({"card": card, "share": share, **by_board[deal.board]})
    if not rows:
        raise NeverReached(f"this policy never reaches the node {line!r}")
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return columns | {"share": columns["share"] / columns["share"].sum()}


def range_text(game: Game, policy: Policy, line: str = "", *, player: int | None = None) -> str:
    """The range with which a player comes to a node, as text such as ``"QQ+,A5s-A2s:0.5"``.

    ``parse_range`` reads it back, and it keeps to hands, classes, spans and weights in the
    style of PioSOLVER. A class stands for those of its hands that the board allows. Weights are
    rounded to the third digit of the largest. The arguments are those of ``hand_table``.
    """
    decision = decision_at(game, policy, line)
    return format_range(
        decision.range(checked_player(game, player, decision.player)), decision.blocked
    )


def checked_player(game: Game, player: int | None, mover: int) -> int:
    if player is None:
        return mover
    game.treeplex(player)
    return int(player)


def action_frequencies(game: Game, policy: Policy, node: str = "") -> dict[str, float]:
    """How often each action is taken at a node, over all the deals that reach it.

    Args:
        game: One game from ``postflop`` or ``river_poker``, which may be locked.
        policy: A policy of that game.
        node: The betting and the cards so far, such as ``"check bet50"``; by default, none.
    """
    return decision_at(game, policy, node, anywhere=False).frequencies()


def board_of(decision: Decision) -> str:
    return format_board(decision.play.lines.board_at(decision.deal).tolist())
