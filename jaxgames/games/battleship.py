"""Battleship on small boards (Farina et al. 2019).

Axis letters: F fleets, whole or begun; B berths; Q squares.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from jaxgames.core.game import Game
from jaxgames.errors import GameError
from jaxgames.forms.tree.game import compile_description
from jaxgames.games.arguments import flag, parameters, whole_number
from jaxgames.rules.array_rules import ArrayRules, Cases, describe, one_hot
from jaxgames.rules.builder import MAX_NODES
from jaxgames.rules.expressions import Number
from jaxgames.rules.tree import TERMINAL, Labels
from jaxgames.specification import canonical

_RESULTS = ("miss", "hit", "sink")
_LONGEST_SIDE, _MOST_SHOTS = 10, 100
# Both players place a fleet, so far fewer than this already make too many nodes.
_MAX_FLEETS = 100_000


def battleship(
    width: int = 2,
    height: int = 2,
    ships: Sequence[int] = (2,),
    shots: int = 3,
    *,
    values: Sequence[float] | None = None,
    loss_multiplier: float = 1,
    repeated_shots: bool = False,
    max_nodes: int = MAX_NODES,
) -> Game:
    """Battleship: hide your ships, then take turns to shoot at the other player's.

    A shooter learns whether the shot missed, hit or sank a ship. Play ends when a fleet is sunk, or
    after the last shot. An infoset's name is the mover's ships and all shots, with the results of
    the mover's own: ``"across a1, hit b2, fired on a1"``. ``loss_multiplier`` and the values, as
    ``value_0``, ``value_1`` and so on, are parameters of the game.

    Args:
        width: How many columns each player's board has, up to 10.
        height: How many rows, up to 10.
        ships: The length of each ship. Both players have the same.
        shots: How many each player has, up to 100.
        values: What a player gains for sinking each ship; by default 1.
        loss_multiplier: Its owner loses this many times its value. With 1 the game is zero-sum.
        repeated_shots: Whether a player may shoot at a square again.
        max_nodes: The largest tree to build.
    """
    width = whole_number("battleship", "width", width, 1, _LONGEST_SIDE)
    height = whole_number("battleship", "height", height, 1, _LONGEST_SIDE)
    shots = whole_number("battleship", "shots", shots, 1, _MOST_SHOTS)
    if not (isinstance(ships, list | tuple) and ships):
        raise GameError(f"battleship: ships must list their lengths, as [2, 1], not {ships!r}")
    ships = [whole_number("battleship", "a ship's length", length, 1) for length in ships]
    values = [1] * len(ships) if values is None else values
    if not (isinstance(values, list | tuple) and len(values) == len(ships)):
        raise GameError(f"battleship: values must list one for each of {ships}, not {values!r}")
    repeated_shots = flag("battleship", "repeated_shots", repeated_shots)
    named = {f"value_{ship}": value for ship, value in enumerate(values)}
    multiplier, *prizes = parameters("battleship", loss_multiplier=loss_multiplier, **named)
    name = canonical(
        "battleship",
        width=(width, 2),
        height=(height, 2),
        ships=(ships, [2]),
        shots=(shots, 3),
        values=([*map(float, values)], [1] * len(ships)),
        loss_multiplier=(float(loss_multiplier), 1),
        repeated_shots=(repeated_shots, False),
    )
    squares, fleets = _square_names(width, height), _all_fleets(width, height, ships)
    rules = _Battleship(squares, fleets, ships, shots, repeated_shots, prizes, multiplier)
    return compile_description(describe(rules, name, max_nodes))


class _Fleets(NamedTuple):
    """A tree of fleets, from the empty one, number 0. Every one of them can be completed.

    Attributes:
        berths: The label of each place for a ship: its direction and its first square.
        following: The fleet with the next ship in each berth, and 0 where it cannot go.
        placed: The berth of each ship, and -1 until it has one.
        ship_at: The ship on each square, and -1 for water.
    """

    berths: Labels
    following: Int[np.ndarray, "F B"]
    placed: Int[np.ndarray, "F ships"]
    ship_at: Int[np.ndarray, "F Q"]


def _square_names(width: int, height: int) -> Labels:
    """Row by row: the row's letter, and the column's number."""
    return tuple(f"{chr(ord('a') + row)}{n + 1}" for row in range(height) for n in range(width))


def _all_fleets(width: int, height: int, ships: Sequence[int]) -> _Fleets:
    """Ships lie across or down, and do not overlap."""
    squares, no_room = width * height, f"ships of {list(ships)} do not fit on {width} x {height}"
    if sum(ships) > squares or max(ships) > max(width, height):
        raise GameError(f"battleship: {no_room} squares")
    placed, ship_at = [np.full((1, len(ships)), -1)], [np.full((1, squares), -1, np.int8)]
    parents, count = [np.zeros(1, int)], 0
    for ship, length in enumerate(ships):
        covered = _covered(width, height, length)
        parent, berth = np.nonzero(~((ship_at[-1] >= 0) @ covered.T) & covered.any(1))
        if len(parent) > _MAX_FLEETS:
            raise GameError(
                f"battleship: the first {ship + 1} ships can be placed in {len(parent):,} ways, "
                f"past the limit of {_MAX_FLEETS:,}"
            )
        parents.append(count + parent)
        count += len(placed[-1])
        placed.append(placed[-1][parent])
        placed[-1][:, ship] = berth
        ship_at.append(np.where(covered[berth], ship, ship_at[-1][parent]))
    if not len(placed[-1]):
        raise GameError(f"battleship: {no_room} squares")

    parent, berths = np.concatenate(parents), np.concatenate(placed)
    kept = berths[:, -1] >= 0
    for _ in ships:
        kept[parent[kept]] = True
    parent, berths = (np.cumsum(kept) - 1)[parent[kept]], berths[kept]
    following, later = np.zeros((len(parent), 2 * squares), np.int32), np.arange(1, len(parent))
    following[parent[later], berths[later, (berths[later] >= 0).sum(1) - 1]] = later
    names = _square_names(width, height)
    labels = tuple(f"{way} {name}" for way in ("across", "down") for name in names)
    return _Fleets(labels, following, berths, np.concatenate(ship_at)[kept])


def _covered(width: int, height: int, length: int) -> Bool[np.ndarray, "B Q"]:
    """The squares of a ship in each berth; none where it would stick out."""
    row, column = np.divmod(np.arange(width * height), width)
    down_by, across_by = row - row[:, None], column - column[:, None]
    across = (down_by == 0) & (across_by >= 0) & (across_by < length)
    # A ship of one square has only one direction.
    down = (across_by == 0) & (down_by >= 0) & (down_by < length) & (length > 1)
    covered = np.vstack([across, down])
    return covered & (covered.sum(1, keepdims=True) == length)


class _States(NamedTuple):
    """``shots`` and ``results`` are -1 until fired. ``afloat`` counts the squares not yet hit."""

    turn: Int[np.ndarray, " n"]  # Ships are placed in the turns below 0.
    fleet: Int[np.ndarray, "n P"]
    afloat: Int[np.ndarray, "n P ships"]
    shots: Int[np.ndarray, "n P rounds"]
    results: Int[np.ndarray, "n P rounds"]


@dataclasses.dataclass
class _Battleship(ArrayRules[_States]):
    squares: Labels
    fleets: _Fleets
    ships: list[int]
    shots: int
    repeated_shots: bool
    values: Sequence[Number]
    loss_multiplier: Number
    num_players = 2

    @functools.cached_property
    def actions(self) -> Labels:  # type: ignore[override]
        return *(f"shoot {square}" for square in self.squares), *self.fleets.berths

    def count(self) -> Iterator[int]:
        begun = np.bincount((self.fleets.placed >= 0).sum(1)).tolist()
        yield 1
        yield from (before * after + after**2 for before, after in itertools.pairwise(begun))
        for fired in range(self.shots):
            choices = len(self.squares) - (0 if self.repeated_shots else fired)
            before, after = self._survivals(fired), self._survivals(fired + 1)
            yield begun[-1] ** 2 * before * choices * (before + after)

    def root(self) -> _States:
        afloat = np.array([[self.ships] * 2], np.int8)
        shots, results = np.full((2, 1, 2, self.shots), -1, np.int8)
        turn = np.array([-2 * len(self.ships)], np.int16)
        return _States(turn, np.zeros((1, 2), np.int32), afloat, shots, results)

    def mover(self, states: _States) -> Int[np.ndarray, " n"]:
        over = (states.turn == 2 * self.shots) | ~states.afloat.any(2).all(1)
        return np.where(over, TERMINAL, states.turn % 2)

    def legal(self, states: _States) -> Bool[np.ndarray, "n A"]:
        own = np.arange(len(states.turn)), states.turn % 2
        targets = np.repeat(states.turn[:, None] >= 0, len(self.squares), axis=1)
        if not self.repeated_shots:
            targets &= (states.shots[own][:, :, None] != np.arange(len(self.squares))).all(1)
        return np.hstack([targets, (self.fleets.following > 0)[states.fleet[own]]])

    def play(self, states: _States, action: Int[np.ndarray, " n"]) -> _States:
        # All the states of one depth are at one turn.
        (round_, mover), rows = divmod(int(states.turn[0]), 2), np.arange(len(action))
        if round_ < 0:
            berth = action - len(self.squares)
            states.fleet[:, mover] = self.fleets.following[states.fleet[:, mover], berth]
            return states._replace(turn=states.turn + 1)
        ship = self.fleets.ship_at[states.fleet[:, 1 - mover], action]
        fresh = (states.shots[:, mover] != action[:, None]).all(1)
        states.afloat[rows, 1 - mover, ship] -= fresh & (ship >= 0)
        sunk = states.afloat[rows, 1 - mover, ship] == 0
        states.shots[:, mover, round_] = action
        states.results[:, mover, round_] = np.where(ship < 0, 0, 1 + sunk)
        return states._replace(turn=states.turn + 1)

    def payoffs(self, states: _States) -> Cases:
        def pay(*sunk: int) -> tuple[Number, Number]:
            halves = sunk[: len(self.ships)], sunk[len(self.ships) :]
            first, second = (sum(itertools.compress(self.values, own)) for own in halves)
            return second - self.loss_multiplier * first, first - self.loss_multiplier * second

        return Cases.of((states.afloat == 0).reshape(len(states.turn), -1).T.astype(np.int8), pay)

    def view(self, states: _States) -> Int[np.ndarray, "k n"]:
        rows, mover = np.arange(len(states.turn)), states.turn % 2
        seen = states.shots[rows, mover], states.results[rows, mover], states.shots[rows, 1 - mover]
        return np.vstack([mover, states.fleet[rows, mover], np.hstack(seen).T + 1])

    def names(self, views: Int[np.ndarray, "k n"]) -> list[str]:
        squares, berths, placed = self.squares, self.fleets.berths, self.fleets.placed.tolist()

        def name(mover: int, fleet: int, *volleys: list[int]) -> str:
            seen = [berths[berth] for berth in placed[fleet] if berth >= 0]
            for own, result, other in zip(*volleys, strict=True):
                fired = [f"{_RESULTS[result]} {squares[own]}"] if own >= 0 else []
                taken = [f"fired on {squares[other]}"] if other >= 0 else []
                seen += taken + fired if mover else fired + taken
            return ", ".join(seen) or "start"

        volleys = (part.tolist() for part in np.split(views[2:].T - 1, 3, axis=1))
        return list(map(name, *views[:2].tolist(), *volleys))

    def features(self, views: Int[np.ndarray, "k n"]) -> Shaped[np.ndarray, "n features"]:
        """The mover; each own ship's berth; per round, the own shot, its result and the other's."""
        own, results, other = np.split(views[2:].T - 1, 3, axis=1)
        return np.hstack(
            [
                one_hot(views[0], 2),
                one_hot(self.fleets.placed[views[1]], len(self.fleets.berths)),
                one_hot(own, len(self.squares)),
                one_hot(results, len(_RESULTS)),
                one_hot(other, len(self.squares)),
            ]
        )

    def _survivals(self, shots: int) -> int:
        """How many runs of so many shots leave a fleet afloat, by inclusion and exclusion."""
        runs, size = pow if self.repeated_shots else math.perm, sum(self.ships)
        return sum(
            (-1) ** (spared + 1) * math.comb(size, spared) * runs(len(self.squares) - spared, shots)
            for spared in range(1, size + 1)
        )
