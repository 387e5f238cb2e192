"""Walks an OpenSpiel game as a tree in which the players of a simultaneous move take turns."""

import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxgames.errors import GameError
from jaxgames.rules.builder import MAX_DEPTH
from jaxgames.rules.tree import CHANCE, TERMINAL

# The values of pyspiel.PlayerId, which spare an import of OpenSpiel here.
_CHANCE, _SIMULTANEOUS, _TERMINAL = -1, -2, -4
_PROBES = 300


class Node(NamedTuple):
    """A node of our tree.

    Attributes:
        state: OpenSpiel's state.
        player: Who moves: a player, ``CHANCE`` or ``TERMINAL``.
        moves: OpenSpiel's numbers for the actions or outcomes.
        chosen: In a simultaneous move, the actions of the players before this one.
        origin: The node above and the move that led here; None at the root.
    """

    state: Any
    player: int
    moves: list[int]
    chosen: tuple[int, ...] | None = None
    origin: "_Origin" = None

    def child(self, move: int) -> "Node":
        if self.chosen is None:
            return _node(self.state.child(move), (self, move))
        return _next_turn(self.state, (*self.chosen, move), (self, move))


_Origin = tuple[Node, int] | None


def preorder(spiel_game: Any) -> Iterator[Node]:
    """Every node, depth first. Only the path to the current one is in memory."""
    stack = [iter([_node(spiel_game.new_initial_state())])]
    while stack:
        if (node := next(stack[-1], None)) is None:
            stack.pop()
            continue
        yield node
        if node.moves:
            stack.append(map(node.child, node.moves))


def seems_larger(spiel_game: Any, size: int) -> bool:
    """Whether an unbiased estimate of the number of nodes is above ``size``.

    A few random nodes stand for each level, and the next few are drawn from all their children.
    Independent lines of play would miss a tree that is huge only where play rarely goes on.
    """
    source, level = random.Random(0), [_node(spiel_game.new_initial_state())]
    total, stands_for = 1.0, 1.0
    for _ in range(MAX_DEPTH + 1):
        moves = [(node, move) for node in level for move in node.moves]
        total += stands_for * len(moves)
        if total > size or not moves:
            return total > size
        drawn = source.sample(moves, min(len(moves), _PROBES))
        stands_for *= len(moves) / len(drawn)
        level = [node.child(move)._replace(origin=None) for node, move in drawn]
    raise GameError(f"play goes on for more than {MAX_DEPTH:,} moves")


def _node(state: Any, origin: _Origin = None) -> Node:
    player = state.current_player()
    if player == _TERMINAL or state.is_terminal():
        return Node(state, TERMINAL, [], None, origin)
    if player == _CHANCE:
        return Node(
            state, CHANCE, [outcome for outcome, _ in state.chance_outcomes()], None, origin
        )
    if player == _SIMULTANEOUS:
        return _next_turn(state, (), origin)
    return Node(state, player, state.legal_actions(), None, origin)


def _next_turn(state: Any, chosen: tuple[int, ...], origin: _Origin) -> Node:
    for player in range(len(chosen), state.num_players()):
        if moves := state.legal_actions(player):
            return Node(state, player, moves, chosen, origin)
        chosen = (*chosen, 0)  # OpenSpiel's placeholder for a player who sits this move out.
    after = state.clone()
    after.apply_actions(list(chosen))
    return _node(after, origin)
