"""Liar's dice for two players, over one round of bidding."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Real, Shaped

from jaxgames.core.game import Game
from jaxgames.errors import unknown_name
from jaxgames.forms.public.deals import Joint
from jaxgames.forms.public.game import PublicGame
from jaxgames.forms.public.structure import public_structure
from jaxgames.forms.tree.game import compile_description
from jaxgames.games.arguments import whole_number
from jaxgames.rules.array_rules import ArrayRules, describe, one_hot
from jaxgames.rules.builder import MAX_NODES
from jaxgames.rules.public_tree import CHALLENGE, BiddingTree, check_bids
from jaxgames.rules.tree import CHANCE, TERMINAL, Labels
from jaxgames.specification import canonical


def liars_dice(
    dice: int = 1, sides: int = 6, *, form: str = "tree", max_nodes: int = MAX_NODES
) -> Game:
    """Liar's dice: outbid the other player on what the hidden dice show, or call the bid a lie.

    The bid ``"2x5"`` claims that at least two of all the dice show a five. The highest face is
    wild. Bids rise by quantity and then by face, and ``"liar"`` ends the game: whoever was right
    wins 1. An infoset's name is the mover's dice, sorted, and the bids: ``"3 1x2 1x5"``.

    Args:
        dice: How many dice each of the two players rolls.
        sides: How many faces a die has.
        form: "tree", or "factored", which lists no histories and allows ``dice * sides <= 10``.
        max_nodes: The largest tree to build.
    """
    dice = whole_number("liars_dice", "dice", dice, 1)
    sides = whole_number("liars_dice", "sides", sides, 2)
    if form not in ("tree", "factored"):
        raise unknown_name("liars_dice form", form, ("tree", "factored"))
    name = canonical("liars_dice", dice=(dice, 1), sides=(sides, 6), form=(form, "tree"))
    rules = _LiarsDice(dice, sides)
    if form == "factored":
        return _factored(rules, name)
    return compile_description(describe(rules, name, max_nodes))


def _factored(rules: "_LiarsDice", name: str) -> PublicGame:
    check_bids(name, rules.num_bids)
    rolls = list(itertools.product(range(rules.sides), repeat=rules.dice))
    hands, counts = np.unique(np.sort(rolls), axis=0, return_counts=True)
    extra, face = np.divmod(np.arange(rules.num_bids), rules.sides)
    shown = ((hands == face[:, None, None]) | (hands == rules.sides - 1)).sum(axis=2)
    is_true = shown[:, :, None] + shown[:, None, :] > extra[:, None, None]
    names = tuple(",".join(rules.outcomes[die] for die in hand) for hand in hands)
    deals = np.outer(counts, counts) / len(rolls) ** 2
    structure = public_structure(BiddingTree(rules.actions[:-1]), Joint(names), name)
    return PublicGame.of(structure, deals=deals, winnings=np.where(is_true, 1, -1))


class _States(NamedTuple):
    """Bit b of ``bids`` is set once bid b is made. ``last`` is the latest bid, or -1."""

    faces: Int[np.ndarray, "n dice"]
    turn: Int[np.ndarray, " n"]
    bids: Int[np.ndarray, " n"]
    last: Int[np.ndarray, " n"]
    called: Bool[np.ndarray, " n"]


@dataclasses.dataclass
class _LiarsDice(ArrayRules[_States]):
    dice: int
    sides: int
    num_players = 2

    @property
    def num_bids(self) -> int:
        return 2 * self.dice * self.sides

    @functools.cached_property
    def outcomes(self) -> Labels:  # type: ignore[override]
        return tuple(str(face + 1) for face in range(self.sides))

    @functools.cached_property
    def actions(self) -> Labels:  # type: ignore[override]
        quantities = range(1, 2 * self.dice + 1)
        return (
            *(f"{quantity}x{face}" for quantity in quantities for face in self.outcomes),
            CHALLENGE,
        )

    def count(self) -> Iterator[int]:
        yield from (self.sides**rolled for rolled in range(2 * self.dice + 1))
        # Every rising run of bids is a decision, and a terminal once it is called.
        for made in range(1, self.num_bids + 1):
            yield 2 * math.comb(self.num_bids, made) * self.sides ** (2 * self.dice)

    def root(self) -> _States:
        return _States(
            faces=np.zeros((1, 2 * self.dice), np.int8),
            turn=np.array([-2 * self.dice], np.int8),  # The rolls are the turns below 0.
            bids=np.zeros(1, np.int32),
            last=np.array([-1], np.int8),
            called=np.zeros(1, bool),
        )

    def mover(self, states: _States) -> Int[np.ndarray, " n"]:
        return np.where(states.called, TERMINAL, np.where(states.turn < 0, CHANCE, states.turn % 2))

    def possible(self, states: _States) -> Bool[np.ndarray, "n O"]:
        return np.ones((len(states.turn), self.sides), bool)

    def deal(self, states: _States, outcome: Int[np.ndarray, " n"]) -> _States:
        states.faces[np.arange(len(outcome)), states.turn] = outcome
        return states._replace(turn=states.turn + 1)

    def legal(self, states: _States) -> Bool[np.ndarray, "n A"]:
        legal = np.arange(self.num_bids + 1, dtype=np.int8) > states.last[:, None]
        legal[:, -1] = states.last >= 0
        return legal

    def play(self, states: _States, action: Int[np.ndarray, " n"]) -> _States:
        called = action == self.num_bids
        last = np.where(called, states.last, action.astype(np.int8))
        bids = states.bids | 1 << last.astype(np.int32)
        return _States(states.faces, states.turn + 1, bids, last, called)

    def payoffs(self, states: _States) -> Real[np.ndarray, "n P"]:
        extra, face = np.divmod(states.last, self.sides)
        shown = sum((die == face) | (die == self.sides - 1) for die in states.faces.T)
        first_wins = (shown > extra) == (states.turn % 2 == 0)
        return np.array([[-1, 1], [1, -1]], np.int8).take(first_wins, axis=0)

    def view(self, states: _States) -> Int[np.ndarray, "k n"]:
        first, second = np.split(states.faces, 2, axis=1)
        own = np.where(states.turn[:, None] % 2, second, first)
        return np.vstack([states.bids, np.sort(own, axis=1).T])

    def names(self, views: Int[np.ndarray, "k n"]) -> list[str]:
        spoken = [""]
        for bid in self.actions[:-1]:
            spoken += [f"{earlier} {bid}" for earlier in spoken]
        faces = np.array(self.outcomes, object)[views[1:]]
        hands = functools.reduce(lambda hand, face: hand + "," + face, faces)
        return (hands + np.array(spoken, object)[views[0]]).tolist()

    def features(self, views: Int[np.ndarray, "k n"]) -> Shaped[np.ndarray, "n features"]:
        """The mover; each own die; every bid made; the latest bid."""
        made = views[0][:, None] >> np.arange(self.num_bids) & 1 > 0
        latest = np.where(made, np.arange(self.num_bids), -1).max(1)
        mover = one_hot(made.sum(1) % 2, 2)
        return np.hstack(
            [mover, one_hot(views[1:].T, self.sides), made, one_hot(latest, self.num_bids)]
        )
