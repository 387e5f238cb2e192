"""How a postflop game is dealt: two ranges, and the cards to come, merged by suit.

Axis letters are those of the public form. The structure is in abstract suits, as ``runouts``
explains. The real cards are tables of the game, so other boards compile nothing.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from jaxgames.errors import GameError
from jaxgames.forms.public import hand_sums
from jaxgames.forms.public.deals import CardDeal
from jaxgames.forms.public.hand_sums import Hands, compatible_sum, times
from jaxgames.forms.public.infosets import Path, Site
from jaxgames.forms.public.structure import (
    Branch,
    Names,
    Other,
    Own,
    Prior,
    PublicStructure,
    Tables,
    public_structure,
)
from jaxgames.layouts import gathers
from jaxgames.layouts.streets import Boards, Order, aligned, lay_out_streets
from jaxgames.poker import runouts
from jaxgames.poker.cards import (
    CARD_NAMES,
    HAND_NAMES,
    HAND_OF,
    HANDS,
    SUITS,
    blocked_by,
    compatible_hands,
    ranked,
)
from jaxgames.poker.footprint import Footprint, check_rivers
from jaxgames.poker.kernel import measuring
from jaxgames.poker.lines import PostflopNames, is_line
from jaxgames.poker.runouts import SAME_SUITS, Runout, Suits, hands_with_suits, with_suits
from jaxgames.poker.sizes import UNKNOWN, PostflopSizing, Terms
from jaxgames.rules.public_tree import PublicTree
from jaxgames.rules.tree import Labels
from jaxgames.tracing import is_visible

# Equivalent hands' weights may differ by this share, as rounding leaves them.
_EQUAL = 1e-6
_NEGATIVE = "must not be negative"
_ABSENT = "must be 0: the game has no rows for it; build it with every hand that may get weight"
_UNEQUAL = "differs from that of an equivalent hand; build the game with merge_suits=False"


@dataclasses.dataclass(frozen=True)
class Postflop(CardDeal):
    """Heads-up hold'em from a flop, turn or river on.

    Its tables are the ``ranges [2, 1326]``; the real ``suits [4]`` of the abstract ones; the
    ``boards [B, 5]`` of the last street, in the order of dealing; on each of those, the
    ``strength`` of player 0's hands and then of player 1's; and the fields of ``Terms``, which only
    a subgame with other sizes reads.

    Attributes:
        pattern: How many cards of each suit the starting board has.
        symmetries: The changes of suits under which the game is merged.
        hands: Each player's hands. Those that both players have come first, in the same order.
        raked: Whether there is a rake.
        sizing: What the betting came from, for subgames; None if a stored game does not say.
    """

    pattern: Suits
    symmetries: tuple[Suits, ...]
    hands: tuple[tuple[int, ...], ...]
    raked: bool = False
    sizing: PostflopSizing | None = None

    kind = "postflop"
    tables = "ranges", "suits", "boards", "strength", "terms"
    notes = ("terms",)
    merges = True
    way_to_a_tree = 'take one river, with river_poker(..., form="tree")'
    way_to_a_stored_game = (
        ". For the bets of an earlier release, pass chip=1 if the pot and stack are whole, and "
        "write g for e in raises"
    )
    cards, suits = CARD_NAMES, len(SUITS)
    values_and_gains = staticmethod(measuring.values_and_gains)

    @classmethod
    def of(
        cls,
        board: Int[np.ndarray, " cards"],
        ranges: Float[np.ndarray, "2 1326"],
        merge_suits: bool,
    ) -> Self:
        """For a board and ranges in real suits."""
        suits = runouts.abstract_suits(board)
        board = with_suits(board, np.argsort(suits))
        ranges = ranges[:, hands_with_suits(np.arange(len(HANDS)), suits)]
        symmetries = runouts.symmetries_of(board, ranges) if merge_suits else (SAME_SUITS,)
        shared = (ranges > 0).all(axis=0)
        hands = (np.r_[np.flatnonzero(shared), np.flatnonzero(own & ~shared)] for own in ranges > 0)
        pattern = tuple(np.bincount(board % 4, minlength=4).tolist())
        return cls(pattern, symmetries, tuple(tuple(own.tolist()) for own in hands))

    def structure(self, betting: PublicTree) -> PublicStructure:
        """That of its game, which is small however large the game is."""
        return public_structure(betting, self, self.kind)

    def on_board(self, board: Int[np.ndarray, " cards"]) -> Tables:
        """The tables for a real board, with every runout's showdowns."""
        suits = runouts.abstract_suits(board)
        dealt = runouts.cards_of(with_suits(board, np.argsort(suits)), self.runouts[-1])
        boards, holes = with_suits(dealt, suits), with_suits(np.vstack(self.held), suits)
        return {"suits": suits, "boards": boards, "strength": ranked(boards, holes)}

    # The structure.

    @property
    def start(self) -> int:
        """How many cards the starting board has."""
        return sum(self.pattern)

    @functools.cached_property
    def columns(self) -> tuple[Int[np.ndarray, " _"], ...]:
        """``hands`` as arrays."""
        return tuple(np.array(own, np.int32) for own in self.hands)

    @functools.cached_property
    def runouts(self) -> list[list[Runout]]:
        """The boards of each street."""
        return runouts.runouts(self.pattern, self.symmetries)

    @functools.cached_property
    def rivers(self) -> list[Int[np.ndarray, " _"]]:
        """Per street, a board of the last street that follows each of its boards."""
        # In int64, JAX would remember how it converted them under another precision.
        found = [np.arange(len(self.runouts[-1]), dtype=np.int32)]
        for street in reversed(self.runouts[1:]):
            firsts = np.unique([own.above for own in street], return_index=True)[1]
            found.insert(0, found[0][firsts])
        return found

    @property
    def held(self) -> tuple[Hands, ...]:
        return tuple(HANDS[own] for own in self.columns)

    @property
    def range_names(self) -> Labels:
        return HAND_NAMES

    @property
    def hand_names(self) -> tuple[Sequence[str], ...]:
        return tuple([HAND_NAMES[hand] for hand in own] for own in self.hands)

    @property
    def is_divisible(self) -> bool:
        return len(self.runouts) > 1

    @property
    def sorts_hands(self) -> bool:
        # An accelerator takes the matrix for every showdown; that choice is unmeasured.
        return gathers.platform() == "cpu" and self._is_wide

    @property
    def _is_wide(self) -> bool:
        return min(map(len, self.hands)) > hand_sums.MAX_HANDS_FOR_PAIRS

    def work(self) -> int:
        return 0 if self.sorts_hands else math.prod(map(len, self.hands))

    def check_size(self, game: str, tree: PublicTree) -> None:
        check_rivers(tree, len(self.runouts[-1]), [*map(len, self.hands)])

    def orders(self, tree: PublicTree) -> Sequence[Order]:
        above = [np.array([board.above for board in own], np.int32) for own in self.runouts]
        laid = []
        for player, own in enumerate(self.columns):
            # On the last street every hand has its own rows.
            stand_ins = [*(runouts.stand_ins(own, street) for street in self.runouts[:-1]), None]
            boards, moves = list(map(Boards, above, stand_ins)), tree.player == player
            laid.append(lay_out_streets(tree.parent, tree.street, moves, boards, len(own)))
        return [Order.plain(own) for own in (aligned(laid) if self.is_divisible else laid)]

    def shape(self, tree: PublicTree) -> tuple[Any, ...]:
        return tree.digest, self.pattern, self.symmetries, self.raked, *self.columns

    def names(self, structure: PublicStructure, tables: Tables) -> Names:
        return PostflopNames(structure, tables)

    def dealt(self, street: int, board: int) -> Labels:
        """The structure does not know the cards. ``names`` gives the real ones."""
        return (f"#{board}",) * street

    def to_plain(self) -> dict[str, Any]:
        plain = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return plain | {"sizing": self.sizing and self.sizing._asdict()}

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> Self:
        symmetries, hands = (tuple(map(tuple, data[key])) for key in ("symmetries", "hands"))
        sizing = data.get("sizing") and PostflopSizing.from_plain(data["sizing"])
        return cls(tuple(data["pattern"]), symmetries, hands, data["raked"], sizing)

    def loaded(self, tables: Tables) -> Tables:
        return {"terms": np.broadcast_to(UNKNOWN, (*tables["stakes"].shape[:-1], 6))} | tables

    # The numbers.

    def opening(self, tables: Tables) -> tuple[list[Any], list[Any]]:
        """Per player, each hand's real cards and its weight; in NumPy, if the tables are.

        The product of two hands' weights is the probability that they are dealt, if they can be.
        """
        ranges, suits, board = tables["ranges"], tables["suits"], tables["boards"][0, : self.start]
        cards, weights = [_real_cards(own, suits) for own in self.held], []
        for own, hands, held in zip(ranges, self.columns, cards, strict=True):
            # The mean over equivalent hands changes no weight, but shares a derivative out evenly.
            alike = np.stack([hands_with_suits(hands, s) for s in self.symmetries])
            mean = own[_real_hands(alike, suits)].mean(axis=0)
            weights.append(mean / mean.sum() * ~(held[:, :, None] == board).any(axis=(1, 2)))
        total = (weights[0][:, None] * self.compatible(1, ranges.dtype) * weights[1]).sum(1).sum()
        return cards, [own / total**0.5 for own in weights]

    def prior(self, tree: PublicTree, tables: Tables) -> Prior:
        cards, opening = self.opening(tables)
        blocks = [(own[:, :, None] == tables["boards"][:, None, None]).any(axis=2) for own in cards]
        weights = []
        for number, (street, rivers) in enumerate(zip(self.runouts, self.rivers, strict=True)):
            copies = np.array([[board.copies] for board in street])
            # Each player bears a root of the chance.
            root = np.sqrt(copies / math.perm(48 - self.start, number)).astype(opening[0].dtype)
            free = (~own[rivers, :, : self.start + number].any(axis=-1) for own in blocks)
            weights.append(tuple(own * root * x for own, x in zip(opening, free, strict=True)))
        return Prior(weights=tuple(weights))

    def facing(self, prior: Prior, player: int, reach: Other) -> Own:
        if not self._is_wide:
            return self.mass(prior, player, reach)
        own, other = (self.holders(p, reach.dtype) for p in (player, 1 - player))
        # Each hand holds two cards, so half of all cards' holders is the total. The same hand
        # holds both cards, so it is taken away twice.
        shared = len({*self.hands[0]} & {*self.hands[1]})
        same = jnp.pad(reach[:, :shared], ((0, 0), (0, len(own) - shared)))
        return times(times(reach, other), 0.5 - own.T) + same

    def strengths(self, tables: Tables) -> tuple[Any, ...]:
        strength, first = tables["strength"], len(self.hands[0])
        return strength[:, :first], strength[:, first:]

    def seen(self, tables: Tables, held: Array, board: Array) -> tuple[Array, Array]:
        dealt = tables["boards"][board, self.start :].astype(jnp.int32)
        return _real_cards(held, tables["suits"]), dealt

    def check_ranges(self, tables: Tables) -> None:
        ranges, suits = np.asarray(tables["ranges"]), np.asarray(tables["suits"], int)
        boards = np.asarray(tables["boards"][..., 0, : self.start], int)
        compatible = compatible_hands()
        for index in np.ndindex(ranges.shape[:-2]):
            place = f" in game {list(index)}" if index else ""
            for player, (weights, hands) in enumerate(
                zip(ranges[index], self.columns, strict=True)
            ):
                alike = [hands_with_suits(hands, suits[index][[*s]]) for s in self.symmetries]
                unequal = np.zeros(len(HANDS), bool)
                unequal[alike[0]] = ~np.isclose(weights[alike], weights[alike[0]], _EQUAL, 0).all(0)
                absent = (weights != 0) & ~np.isin(np.arange(len(HANDS)), alike[0])
                for wrong, cause in (
                    (weights < 0, _NEGATIVE),
                    (absent, _ABSENT),
                    (unequal, _UNEQUAL),
                ):
                    if wrong.any():
                        raise GameError(
                            f"the weight of {HAND_NAMES[wrong.argmax()]} in the range of player "
                            f"{player}{place} {cause}"
                        )
            if not compatible[np.ix_(*(ranges[index] > 0) & ~blocked_by(boards[index]))].any():
                raise GameError(f"the ranges{place} hold no two hands that can be dealt together")

    def can_deal(self, tables: Tables) -> Bool[Array, ""]:
        ranges, everyone = tables["ranges"], np.arange(len(HANDS))
        images = np.stack([hands_with_suits(everyone, s) for s in self.symmetries])
        alike = ranges[:, _real_hands(images, tables["suits"])]
        has_rows = np.stack([np.isin(everyone, hands) for hands in self.columns])
        is_weight = jnp.where(has_rows, alike[:, 0] >= 0, alike[:, 0] == 0)
        is_weight &= jnp.isfinite(alike[:, 0]) & jnp.isclose(alike, alike[:, :1], _EQUAL, 0).all(1)
        blocked = (HANDS[..., None] == tables["boards"][0, : self.start]).any(axis=(1, 2))
        first, second = ((ranges > 0) & ~blocked).astype(jnp.int32)
        return is_weight.all() & (first * compatible_sum(HANDS, second)).any()

    # Subgames. One keeps the abstract suits and the columns of its game. So its boards are those
    # that follow in the game, in the same order, and no showdown is ranked again.

    def branch(self, game: Any, player: int, infoset: Any, sizes: Mapping[str, Any]) -> Branch:
        site, suits = _locate(game, player, infoset)
        runout, boards = self.runouts[site.street][site.board], site.boards()
        dealt = [suit for suit, _ in runout.dealt]
        pattern = tuple(count + dealt.count(suit) for suit, count in enumerate(self.pattern))
        # On the river each hand has its own rows, so equivalent hands may have unequal weights.
        symmetries = runout.symmetries if len(boards) > 1 else (SAME_SUITS,)
        prices: Tables = {}
        sizing, betting = self.sizing, game.structure.tree.below(site.node)
        if sizes:
            sizing, betting, prices = self._resized(game, site, sizes)
        structure = Postflop(pattern, symmetries, self.hands, self.raked, sizing).structure(betting)
        Footprint.of(structure).check()
        return Branch(site, structure, {"rivers": boards[-1], "suits": suits, "prices": prices})

    def conditioned(
        self, tree: PublicTree, tables: Tables, path: Path, reaches: Sequence[Array], hints: Any
    ) -> Tables:
        """The hints: the boards that follow, the change to the suits named, and any new prices."""
        rivers, change, before = hints["rivers"], jnp.asarray(hints["suits"]), tables["suits"]
        ranges, suits = jnp.zeros_like(tables["ranges"]), change[before.astype(jnp.int32)]
        for player, (hands, reach) in enumerate(zip(self.columns, reaches, strict=True)):
            weights = tables["ranges"][player, _real_hands(hands, before)] * reach
            ranges = ranges.at[player, _real_hands(hands, suits)].set(weights)
        boards = _real_cards(tables["boards"][rivers].astype(jnp.int32), change)
        terms = Terms(*tables["terms"]).at(tree, tables["stakes"], path.node)
        return hints["prices"] | {
            "ranges": ranges,
            "suits": suits.astype(ranges.dtype),
            "boards": boards.astype(ranges.dtype),
            "strength": tables["strength"][rivers],
            "terms": jnp.array(terms, ranges.dtype),
        }

    def _resized(
        self, game: Any, site: Site, sizes: Mapping[str, Any]
    ) -> tuple[PostflopSizing, PublicTree, Tables]:
        """The game's sizing with some changes, and from a site on its betting, stakes and rakes."""
        tables = game.stakes, game.tables["terms"]
        if game.batch_shape or not is_visible(tables):
            raise GameError("other sizes need one game, which is not traced and not a batch")
        # The shortest decimal undoes the rounding to float32, so that labels stay as they were.
        stakes, terms = (np.asarray(x).astype(str).astype(float) for x in tables)
        if terms.shape != (len(Terms._fields),) or not terms[0] >= stakes.max():
            raise GameError(
                "this game does not record its stack; build it again with poker.postflop"
            )
        tree, node = game.structure.tree, site.node
        here, mover = Terms(*terms.tolist()).at(tree, stakes.tolist(), node), int(tree.player[node])
        # The mover has the stake of this node in the pot, and the other what a call would make it.
        called = dict(zip(tree.actions(node), tree.children[node], strict=True)).get("call", node)
        street = self.start + site.street - 3
        first = here.spot(
            street, mover, tuple(stakes[[node, called]].tolist())[:: -1 if mover else 1]
        )
        sizing = (self.sizing or PostflopSizing()).changed(sizes, street, street)
        if self.sizing is None and not {"bets", "raises"} <= sizes.keys():
            raise GameError(
                "this stored game does not record its sizes, so a subgame cannot keep them; give "
                "both bets and raises, or build it again with poker.postflop"
            )
        betting, stakes, rakes = here.unfold(sizing.offers, first)
        return (
            sizing,
            betting,
            {"stakes": stakes.astype(game.dtype), "rakes": rakes.astype(game.dtype)},
        )


def _locate(game: Any, player: int, infoset: Any) -> tuple[Site, Int[np.ndarray, " 4"]]:
    """The site, and the change of suits from the board that the game keeps to the one named."""
    if not isinstance(infoset, str):
        return Site.holding(game, player, infoset), np.arange(4)
    lines = game.names.lines
    node, cards = (
        lines.read(infoset) if is_line(infoset) else lines.read_pattern(player, infoset)[1]
    )
    if any(len(own) > 1 for own in cards):
        raise GameError(f"a subgame has one board, so {infoset!r} must name one card at each deal")
    (deal,) = lines.deals(cards)
    return Site(game.treeplexes, node, deal.board), deal.suits


def _real_cards(cards: Int[np.ndarray | Array, "..."], suits: Real[Any, " 4"]) -> Int[Any, "..."]:
    """``with_suits`` for suits that may be traced."""
    return cards // 4 * 4 + suits.astype(jnp.int32)[cards % 4]


def _real_hands(hands: Int[np.ndarray, "..."], suits: Real[Any, " 4"]) -> Int[Any, "..."]:
    cards = _real_cards(HANDS[hands], suits)
    return cards.__array_namespace__().asarray(HAND_OF)[cards[..., 0], cards[..., 1]]
