"""A postflop game: its numbers, and the way from real cards to its rows."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgames.cards.betting import BettingTree, betting_tree, limit_sizing
from jaxgames.cards.deck import (
    CARD_NAMES,
    HAND_NAMES,
    HANDS,
    blocked_by,
    compatible_hands,
    format_board,
    parse_cards,
)
from jaxgames.cards.evaluator import strength_of
from jaxgames.cards.ranges import parse_range
from jaxgames.core.batching import over_batch
from jaxgames.core.game import Game, register_form
from jaxgames.core.numbers import finite_array, replacement
from jaxgames.core.policy_checks import check_can_list_names
from jaxgames.errors import GameError
from jaxgames.forms.public.dealt.card_removal import compatible_sum
from jaxgames.forms.public.game import PublicGame, batch_with_ranges
from jaxgames.forms.public.postflop import runouts
from jaxgames.forms.public.postflop.cutting import cut_postflop
from jaxgames.forms.public.postflop.lines import Lines
from jaxgames.forms.public.postflop.operator import PostflopOperator, real_hands
from jaxgames.forms.public.postflop.sizing import PostflopSizing
from jaxgames.forms.public.postflop.structure import PostflopStructure, hands_in, postflop_structure
from jaxgames.forms.public.postflop.terms import UNKNOWN, Terms
from jaxgames.forms.public.treeplex import PublicTreeplex
from jaxgames.rules.tree import Labels
from jaxgames.tracing import is_visible, nan_unless

_LEAVES = "ranges", "suits", "boards", "strength", "stakes", "rakes", "terms"
# Equivalent hands' weights may differ by this share, as rounding leaves them.
_EQUAL = 1e-6
_NEGATIVE = "must not be negative"
_ABSENT = "must be 0: the game has no rows for it; build it with every hand that may get weight"
_UNEQUAL = "differs from that of an equivalent hand; build the game with merge_suits=False"


@register_form
class PostflopGame(PublicGame):
    """Heads-up hold'em between two ranges. Its cards are leaves, so other boards compile nothing.

    Attributes:
        ranges: Each player's weight on each of the 1,326 hands.
        suits: The real suit of each of the structure's abstract ones.
        boards: The cards of each board of the last street, in the order of dealing.
        strength: On each of those, the strength of player 0's hands and then of player 1's.
        stakes: Per betting node, what the loser would pay if the hand ended there.
        rakes: What the house would take.
        terms: The fields of ``Terms``. Only a subgame with other sizes reads them.
    """

    structure: PostflopStructure
    ranges: Float[Array, "*batch 2 1326"]
    suits: Float[Array, "*batch 4"]
    boards: Float[Array, "*batch B 5"]
    strength: Float[Array, "*batch B both"]
    stakes: Float[Array, "*batch N"]
    rakes: Float[Array, "*batch N"]
    terms: Float[Array, "*batch 6"]

    form: ClassVar[str] = "factored"
    variant: ClassVar[str] = "postflop"
    way_to_a_tree: ClassVar[str] = 'take one river, with river_poker(..., form="tree")'
    way_to_a_stored_game: ClassVar[str] = (
        ". For the bets of an earlier release, pass chip=1 if the pot and stack are whole, and "
        "write g for e in raises"
    )
    cut = cut_postflop

    @classmethod
    def example(cls) -> Game:
        betting, stakes = betting_tree(1, limit_sizing((1, 2), 1), streets=2)
        board, ranges = (
            parse_cards("AhKh7h2s"),
            np.stack([*map(parse_range, ("JJ", "QJs,7s7c,7s7d"))]),
        )
        return cls.deal(
            spot_structure(board, ranges, betting, False), board, ranges, stakes, 0 * stakes
        )

    @classmethod
    def deal(
        cls,
        structure: PostflopStructure,
        board: Int[np.ndarray, " cards"],
        ranges: Float[np.ndarray, "2 1326"],
        stakes: Float[np.ndarray, " N"],
        rakes: Float[np.ndarray, " N"],
        terms: Terms = UNKNOWN,
    ) -> Self:
        """The game of a structure from ``spot_structure``, with every runout's showdowns."""
        suits = runouts.abstract_suits(board)
        dealt = runouts.cards_of(
            runouts.with_suits(board, np.argsort(suits)), structure.runouts[-1]
        )
        boards = runouts.with_suits(dealt, suits)
        holes = runouts.with_suits(HANDS[np.concatenate(structure.hands)], suits)
        possible = ~(holes[:, :, None] == boards[:, None, None]).any(axis=(2, 3))
        board_of, hand = np.nonzero(possible)
        strength, sevens = np.zeros(possible.shape), np.hstack([holes[hand], boards[board_of]])
        # Small whole numbers stay exact in float32.
        strength[possible] = 1 + np.unique(strength_of(sevens), return_inverse=True)[1]
        return cls._of(structure, (ranges, suits, boards, strength, stakes, rakes, terms))

    @classmethod
    def _of(cls, structure: PostflopStructure, leaves: Sequence[Any]) -> Self:
        pairs = zip(_LEAVES, leaves, strict=True)
        arrays: Any = {name: finite_array(np.asarray(x, float), name) for name, x in pairs}
        return cls(structure=structure, **arrays)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.stakes.shape[:-1]

    @property
    def is_divisible(self) -> bool:
        return len(self.structure.runouts) > 1

    def build_operator(self) -> PostflopOperator:
        return PostflopOperator.build(self.structure, *self.numbers().values())

    def payoff_bounds(self) -> Float[Array, "2 2"]:
        return self.stakes.max() * jnp.array([[-1, 1], [-1, 1]], self.dtype)

    def is_constant_sum(self) -> Bool[Array, "*batch"]:
        return jnp.full(self.batch_shape, not self.structure.raked)

    @property
    def hands(self) -> Labels:
        """The name of each column of ``ranges``."""
        return HAND_NAMES

    def with_ranges(self, ranges: Any) -> Self:
        """The same game with other ``[2, 1326]`` weights. Leading axes make a batch.

        Raises:
            GameError: A weight is negative or on a hand that the game was built without, equivalent
                hands have unequal ones, or no two hands can be dealt. Traced weights give NaN.
        """
        table = replacement(ranges, self.ranges.shape[-2:], "ranges").astype(self.dtype)
        batch = batch_with_ranges(self, table)
        leaves: Any = {
            k: jnp.broadcast_to(x, batch + x.shape[len(self.batch_shape) :])
            for k, x in self._leaves.items()
        }
        leaves["ranges"] = jnp.broadcast_to(table, batch + table.shape[-2:])
        game = type(self)(structure=self.structure, **leaves)
        if is_visible(game):
            game._check_ranges()
            return game
        valid = over_batch(type(self)._can_deal, (game,), (batch,))
        return dataclasses.replace(game, ranges=nan_unless(valid, game.ranges))

    def cards(self, street: int, board: int) -> Int[np.ndarray, " cards"]:
        """The whole of one board of a street."""
        return self._cards[1][
            self.structure.rivers[street][board], : sum(self.structure.pattern) + street
        ]

    @property
    def shown(self) -> Labels:
        return tuple(CARD_NAMES[card] for card in self.cards(0, 0))

    def local_names(self, player: int) -> PublicTreeplex:
        self.treeplex(player)
        return self._named[player]

    def infosets(self, player: int) -> Labels:
        check_can_list_names(self, rows_only=True)
        return super().infosets(player)

    @property
    def num_names(self) -> int:
        copies = [sum(board.copies for board in street) for street in self.structure.runouts]
        return sum(
            count * len(street.decisions) * street.hands
            for own in self.structure.treeplexes
            for count, street in zip(copies, own.order.streets, strict=True)
        )

    def rows_by_name(self, player: int) -> Mapping[str, int]:
        self.treeplex(player)
        rows = self._every_name[player]
        return dict(zip(self._in_full([*rows]), rows.values(), strict=True))

    def row_named(self, player: int, name: str) -> int | None:
        # A file with one name for each row opens even where all names would be too many.
        row = super().row_named(player, name)
        return self._every_name[player].get(self._local(name)) if row is None else row

    def select_infosets(self, player: int, pattern: str) -> Sequence[int]:
        """The rows named by a range and a line, such as ``"QQ+,AKs check bet94 call 7d"``.

        A card may also be a list, or ``any``. Where the game has merged suits, the pattern must
        name all the equivalent hands and cards.
        """
        self.treeplex(player)
        return self.lines.select(player, pattern)

    @property
    def board(self) -> str | None:
        """For one game, the flop from high to low, and then any turn and river."""
        return None if self.batch_shape else format_board(self.cards(0, 0).tolist())

    @functools.cached_property
    def lines(self) -> Lines:
        """The way from lines of betting and cards to rows."""
        own, (suits, rivers) = self.structure, self._cards
        boards = [rivers[rows, : sum(own.pattern) + k] for k, rows in enumerate(own.rivers)]
        hands = [runouts.hands_with_suits(abstract, suits) for abstract in own.hands]
        return Lines(own, hands, boards, own.runouts, suits)

    def numbers(self) -> dict[str, Any]:
        return {name: x for name, x in self._leaves.items() if name != "terms"}

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        own = self.structure
        plain = {"pattern": own.pattern, "symmetries": own.symmetries, "raked": own.raked}
        return plain | {
            "hands": [x.tolist() for x in own.hands],
            "line": own.line,
            "sizing": own.sizing and own.sizing._asdict(),
            **own.betting.to_plain(),
        }, self._leaves

    @classmethod
    def from_stored(cls, structure: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        symmetries, hands = (tuple(map(tuple, structure[key])) for key in ("symmetries", "hands"))
        betting, pattern = BettingTree.from_plain(structure), tuple(structure["pattern"])
        rebuilt = postflop_structure(betting, pattern, symmetries, hands, structure["raked"])
        sizing = structure.get("sizing") and PostflopSizing.from_plain(structure["sizing"])
        rebuilt = dataclasses.replace(rebuilt, sizing=sizing, line=tuple(structure.get("line", ())))
        arrays = {"terms": np.broadcast_to(UNKNOWN, (*arrays["stakes"].shape[:-1], 6)), **arrays}
        return cls._of(rebuilt, [arrays[name] for name in _LEAVES])

    @property
    def _leaves(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _LEAVES}

    @functools.cached_property
    def _cards(self) -> tuple[Int[np.ndarray, " 4"], Int[np.ndarray, "B 5"]]:
        """``suits`` and ``boards`` on the host."""
        if not is_visible((self.suits, self.boards)):
            raise GameError("the cards of a traced game have no names; ask outside jit and vmap")
        suits = np.asarray(self.suits, int).reshape(-1, 4)
        boards = np.asarray(self.boards, int).reshape(len(suits), -1, 5)
        if (boards != boards[0]).any():
            raise GameError("the games of this batch have different boards, and so different names")
        return suits[0], boards[0]

    @functools.cached_property
    def _named(self) -> list[PublicTreeplex]:
        def dealt(street: int, board: int) -> list[str]:
            return [
                CARD_NAMES[card]
                for card in self.cards(street, board)[sum(self.structure.pattern) :]
            ]

        return [
            PublicTreeplex(own.tree, own.order, [HAND_NAMES[h] for h in self.lines.hands[p]], dealt)
            for p, own in enumerate(self.structure.treeplexes)
        ]

    @functools.cached_property
    def _every_name(self) -> list[dict[str, int]]:
        check_can_list_names(self)
        return [self.lines.rows_by_name(player) for player in range(2)]

    def _check_ranges(self) -> None:
        """Refuses weights that the rows of some game of the batch cannot stand for."""
        own, start = self.structure, sum(self.structure.pattern)
        tables, suits = np.asarray(self.ranges), np.asarray(self.suits, int)
        boards, compatible = np.asarray(self.boards[..., 0, :start], int), compatible_hands()
        for index in np.ndindex(self.batch_shape):
            place = f" in game {list(index)}" if index else ""
            for player, (weights, hands) in enumerate(zip(tables[index], own.hands, strict=True)):
                alike = [
                    runouts.hands_with_suits(hands, suits[index][[*s]]) for s in own.symmetries
                ]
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
            if not compatible[np.ix_(*(tables[index] > 0) & ~blocked_by(boards[index]))].any():
                raise GameError(f"the ranges{place} hold no two hands that can be dealt together")

    def _can_deal(self) -> Bool[Array, ""]:
        """The traced form of ``_check_ranges``, for one game."""
        own, everyone = self.structure, np.arange(len(HANDS))
        images = np.stack([runouts.hands_with_suits(everyone, s) for s in own.symmetries])
        alike = self.ranges[:, real_hands(images, self.suits)]
        has_rows = np.stack([np.isin(everyone, hands) for hands in own.hands])
        is_weight = jnp.where(has_rows, alike[:, 0] >= 0, alike[:, 0] == 0)
        is_weight &= jnp.isfinite(alike[:, 0]) & jnp.isclose(alike, alike[:, :1], _EQUAL, 0).all(1)
        blocked = (HANDS[..., None] == self.boards[0, : sum(own.pattern)]).any(axis=(1, 2))
        first, second = ((self.ranges > 0) & ~blocked).astype(jnp.int32)
        return is_weight.all() & (first * compatible_sum(HANDS, second)).any()


def spot_structure(
    board: Int[np.ndarray, " cards"],
    ranges: Float[np.ndarray, "2 1326"],
    betting: BettingTree,
    raked: bool,
    merge_suits: bool = True,
) -> PostflopStructure:
    """The structure for a board and ranges in real suits. It is small, however large the game."""
    suits = runouts.abstract_suits(board)
    board = runouts.with_suits(board, np.argsort(suits))
    ranges = ranges[:, runouts.hands_with_suits(np.arange(len(HANDS)), suits)]
    symmetries = runouts.symmetries_of(board, ranges) if merge_suits else (runouts.SAME_SUITS,)
    pattern = tuple(np.bincount(board % 4, minlength=4).tolist())
    return postflop_structure(betting, pattern, symmetries, hands_in(ranges > 0), raked)
