"""What folds and showdowns pay after the flop, all those of one board at a time."""

import dataclasses
import functools
import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from jaxgames.cards.betting import SHOWDOWN
from jaxgames.cards.deck import HANDS
from jaxgames.forms.public import showdown
from jaxgames.forms.public.operator import PublicOperator
from jaxgames.forms.public.postflop.runouts import HAND_OF, hands_with_suits
from jaxgames.forms.public.postflop.structure import PostflopStructure
from jaxgames.forms.public.showdown import times
from jaxgames.layouts import gathers
from jaxgames.layouts.board_sweeps import Nodes
from jaxgames.layouts.gathers import stored, take


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PostflopOperator(PublicOperator):
    """The payoff operator of a ``PostflopGame``.

    Attributes:
        weights: Per street and player. The product of two compatible hands' weights is the
            probability that they are dealt, with that board or one that it stands for.
        strength: Per player, whole numbers of which the larger wins a showdown.
        rankings: Per player, each board's ranking; None where showdowns are matrix products.
        stakes: What the loser pays at each node.
        rakes: What the house takes there.
    """

    structure: PostflopStructure = dataclasses.field(metadata={"static": True})
    weights: tuple[tuple[Float[Array, "_ _ *L"], ...], ...]
    strength: tuple[Float[Array, "B _ *L"], ...]
    rankings: tuple[showdown.Ranking, ...] | None
    stakes: Float[Array, "N *L"]
    rakes: Float[Array, "N *L"]

    @classmethod
    def build(
        cls,
        structure: PostflopStructure,
        ranges: Float[Array, "2 1326"],
        suits: Float[Array, " 4"],
        boards: Float[Array, "B 5"],
        strength: Float[Array, "B both"],
        stakes: Float[Array, " N"],
        rakes: Float[Array, " N"],
    ) -> Self:
        held, start = [], sum(structure.pattern)
        for own, hands in zip(ranges, structure.hands, strict=True):
            # The mean over equivalent hands changes no weight, but shares a derivative out evenly.
            alike = np.stack([hands_with_suits(hands, s) for s in structure.symmetries])
            mean = own[real_hands(alike, suits)].mean(axis=0)
            blocks = (real_cards(HANDS[hands], suits)[:, :, None] == boards[:, None, None]).any(
                axis=2
            )
            held.append(
                [
                    mean / mean.sum() * ~blocks[rivers, :, : start + street].any(axis=-1)
                    for street, rivers in enumerate(structure.rivers)
                ]
            )
        total = times(times(held[0][0], _compatible(structure, 1, ranges.dtype)), held[1][0].T)
        weights = []
        for number, street in enumerate(structure.runouts):
            counts = np.array([[board.copies] for board in street]) / math.perm(48 - start, number)
            # Each player bears a root of the chance.
            weights.append(
                tuple(own[number] * jnp.sqrt(counts.astype(total.dtype) / total) for own in held)
            )
        split = jnp.split(strength, [len(structure.hands[0])], axis=1)
        # An accelerator takes the matrix for every showdown; that choice is unmeasured.
        cards, rankings = [HANDS[own] for own in structure.hands], None
        if gathers.platform() == "cpu" and min(map(len, cards)) > showdown.MAX_HANDS_FOR_PAIRS:
            rankings = tuple(
                jax.vmap(functools.partial(showdown.rank_hands, *cards[::way]))(*split[::way])
                for way in (1, -1)
            )
        return cls(structure, tuple(weights), tuple(split), rankings, stakes, rakes)

    def work(self) -> int:
        return 0 if self.rankings else math.prod(map(len, self.structure.hands))

    def pay(
        self,
        player: int,
        nodes: Nodes,
        board: Int[Array, ""],
        reach: Float[Array, "T other"],
        paying: bool,
    ) -> Float[Array, "T own"]:
        betting, other = self.structure.betting, 1 - player
        weights = [own[board] for own in self.weights[betting.street[nodes[0]]]]
        stakes, rakes = (take(table, nodes)[:, None] for table in (self.stakes, self.rakes))
        reach = stored(reach * weights[other])
        if not paying:
            paid = times(reach, _compatible(self.structure, player, reach.dtype))
        elif betting.player[nodes[0]] == SHOWDOWN:
            paid = (stakes - rakes / 2) * self._margin(player, board, reach)
            if self.structure.raked:
                paid -= rakes / 2 * self._facing(player, reach)
        else:
            folds = betting.player[betting.parent[nodes], None] == player
            paid = jnp.where(folds, -stakes, stakes - rakes) * self._facing(player, reach)
        return paid * weights[player]

    def _margin(
        self, player: int, board: Int[Array, ""], reach: Float[Array, "T other"]
    ) -> Float[Array, "T own"]:
        """For each hand, the reach of the hands that it beats less that of those that beat it."""
        if self.rankings is None:
            mine, theirs = (self.strength[p][board] for p in (player, 1 - player))
            compatible = _compatible(self.structure, player, reach.dtype)
            return showdown.margin_by_pairs(compatible, mine, theirs, reach)
        own, other = (HANDS[self.structure.hands[p]] for p in (player, 1 - player))
        ranking = jax.tree.map(lambda table: table[board], self.rankings[player])
        return showdown.margin(own, other, ranking, reach)

    def _facing(self, player: int, reach: Float[Array, "T other"]) -> Float[Array, "T own"]:
        """For each hand, the total reach of the hands that it does not block."""
        own, other = (self.structure.hands[p] for p in (player, 1 - player))
        if min(len(own), len(other)) <= showdown.MAX_HANDS_FOR_PAIRS:
            return times(reach, _compatible(self.structure, player, reach.dtype))
        cards = [_cards(hands, reach.dtype) for hands in (other, own)]
        # Each hand holds two cards, so half of all cards' holders is the total. The same hand
        # holds both cards, so it is taken away twice.
        shared = len(np.intersect1d(own, other))
        same = jnp.pad(reach[:, :shared], ((0, 0), (0, len(own) - shared)))
        return times(times(reach, cards[0]), 0.5 - cards[1].T) + same


def real_cards(
    cards: Int[np.ndarray | Array, "..."], suits: Real[Array, " 4"]
) -> Int[Array, "..."]:
    """``runouts.with_suits`` for suits that may be traced."""
    return cards // 4 * 4 + suits.astype(jnp.int32)[cards % 4]


def real_hands(hands: Int[np.ndarray, "..."], suits: Real[Array, " 4"]) -> Int[Array, "..."]:
    cards = real_cards(HANDS[hands], suits)
    return jnp.asarray(HAND_OF)[cards[..., 0], cards[..., 1]]


def _cards(hands: Int[np.ndarray, " H"], dtype: np.dtype) -> Float[np.ndarray, "H 52"]:
    return np.eye(52, dtype=dtype)[HANDS[hands]].sum(axis=1)


@functools.lru_cache(maxsize=4)
def _compatible(
    structure: PostflopStructure, player: int, dtype: np.dtype
) -> Float[np.ndarray, "other own"]:
    """1 where a hand of the other player and one of this player share no card."""
    own, other = (_cards(structure.hands[p], dtype) for p in (player, 1 - player))
    return (other @ own.T == 0).astype(dtype)
