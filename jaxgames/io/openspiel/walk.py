"""Walks an OpenSpiel game as a tree, and decides which nodes are one infoset by naming them.

The players of a simultaneous move take turns.
"""

import dataclasses
import hashlib
import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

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


Naming = Callable[[Node], str]


def namings(spiel_game: Any) -> list[Naming]:
    """The ways to name this game's infosets, best first. The first with perfect recall is used."""
    kind = spiel_game.get_type()
    found: list[Naming] = [information_state] if kind.provides_information_state_string else []
    if kind.information == kind.Information.PERFECT_INFORMATION:
        return [*found, history]
    if not (found or kind.provides_observation_string):
        raise GameError("the game has hidden information, but does not say what a player sees")
    return found or [observations]


def information_state(node: Node) -> str:
    return node.state.information_state_string(node.player)


def history(node: Node) -> str:
    return node.state.history_str()


def observations(node: Node) -> str:
    """The latest observation, and a digest of all that the mover has seen and done."""
    player, memory = node.player, []
    latest = node.state.observation_string(player)
    while node.origin is not None:
        node, move = node.origin
        memory.append(
            (node.state.observation_string(player), move if node.player == player else -1)
        )
    return f"{latest} [{hashlib.sha256(json.dumps(memory).encode()).hexdigest()[:16]}]"


def first_visits(spiel_game: Any, naming: Naming, most: float = math.inf) -> list[list[Node]]:
    """Per player, one node of each infoset, in the public order. Stops after ``most`` + 1."""
    found: list[dict[str, Node]] = [{} for _ in range(spiel_game.num_players())]
    for node in preorder(spiel_game):
        if node.player >= 0:
            found[node.player].setdefault(naming(node), node)
            if sum(map(len, found)) > most:
                break
    return [list(nodes.values()) for nodes in found]


def tensors_at(spiel_game: Any, nodes: Sequence[Node]) -> Float[np.ndarray, "I features"]:
    """What a network sees: as in OpenSpiel, the observation if there is no information state."""
    kind = spiel_game.get_type()
    if kind.provides_information_state_tensor:
        width = spiel_game.information_state_tensor_size()
        rows = (node.state.information_state_tensor(node.player) for node in nodes)
    elif kind.provides_observation_tensor:
        width = spiel_game.observation_tensor_size()
        rows = (node.state.observation_tensor(node.player) for node in nodes)
    else:
        raise GameError(f"OpenSpiel's {spiel_game} has no tensors to give to a network")
    return np.fromiter(rows, (np.float32, (width,)), len(nodes))


@dataclasses.dataclass(frozen=True)
class Features:
    """Builds the features of a tree that was read from ``spiel_game``."""

    spiel_game: Any

    def __call__(self) -> tuple[Float[np.ndarray, "_ features"], ...]:
        visits = first_visits(self.spiel_game, information_state)
        return tuple(tensors_at(self.spiel_game, nodes) for nodes in visits)
