"""Games in factored form: a public betting tree times vectors over private hands."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxgames.cards.betting import BettingTree, betting_tree, limit_sizing
from jaxgames.cards.deck import format_board
from jaxgames.cards.ranges import parse_range
from jaxgames.core.batching import over_batch
from jaxgames.core.game import Game, register_form
from jaxgames.core.numbers import finite_array, first_true, replacement
from jaxgames.errors import GameError
from jaxgames.forms.public.dealt.card_removal import compatible_sum
from jaxgames.forms.public.dealt.cutting import cut_dealt
from jaxgames.forms.public.dealt.environment import FactoredEnvironment
from jaxgames.forms.public.dealt.operator import FactoredOperator
from jaxgames.forms.public.dealt.structure import Deck, FactoredStructure, factored_structure
from jaxgames.forms.public.game import PublicGame, batch_with_ranges
from jaxgames.rules.tree import Labels
from jaxgames.tracing import is_visible, nan_unless


@register_form
class FactoredGame(PublicGame):
    """A two-player zero-sum poker game that is never expanded into histories.

    Attributes:
        ranges: Each player's weight on each hand. A deal of two hands that share no card has a
            probability in proportion to the product of their weights.
        strength: Per hand and dealt card, a positive number of which the larger wins a showdown;
            0 for a hand that the board blocks.
        stakes: Per betting node, what the loser would pay if the hand ended there.
        cards: The public cards at the root, if any, in the order of dealing. Only names read them.
    """

    structure: FactoredStructure
    ranges: Float[Array, "*batch 2 H"]
    strength: Float[Array, "*batch H B"]
    stakes: Float[Array, "*batch N"]
    cards: Float[Array, "*batch shown"] | None = None

    form: ClassVar[str] = "factored"
    cut = cut_dealt

    @classmethod
    def example(cls) -> Game:
        betting, stakes = betting_tree(1, limit_sizing((1, 2), 1), streets=2)
        structure = factored_structure(betting, Deck(tuple("JQKA"), suits=1, hand_size=1), "")
        strength = np.array([[4, 4, 1, 0], [3, 2, 0, 3], [2, 0, 2, 2], [0, 1, 1, 4]])
        return cls.from_arrays(structure, [[1, 2, 1, 3], [2, 1, 1, 1]], strength, stakes)

    @classmethod
    def from_arrays(
        cls,
        structure: FactoredStructure,
        ranges: Any,
        strength: Any,
        stakes: Any,
        cards: Any = None,
    ) -> Self:
        """A game in the default float type, whose batch axes are those of ``ranges``."""
        nodes, hands, boards = structure.rows.shape
        batch = np.shape(ranges)[:-2]

        def leaf(values: Any, shape: tuple[int, ...], what: str) -> Array:
            return finite_array(np.broadcast_to(np.asarray(values, float), batch + shape), what)

        return cls(
            structure=structure,
            ranges=leaf(ranges, (2, hands), "ranges"),
            strength=leaf(strength, (hands, boards), "hand strengths"),
            stakes=leaf(stakes, (nodes,), "stakes"),
            cards=None if cards is None else leaf(cards, np.shape(cards)[-1:], "cards"),
        )

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.stakes.shape[:-1]

    @property
    def hands(self) -> tuple[str, ...]:
        """The name of each column of ``ranges``."""
        return tuple(self.structure.deck.hand_names())

    @property
    def shown(self) -> Labels:
        if self.cards is None:
            return ()
        count = self.cards.shape[-1]
        if is_visible(self.cards):
            boards = np.unique(np.asarray(self.cards, int).reshape(-1, count), axis=0)
            if len(boards) == 1:
                return tuple(self.structure.deck.cards[card] for card in boards[0])
        return ("any",) * count

    @property
    def board(self) -> str | None:
        """For one river of hold'em, the flop from high to low, and then the turn and the river."""
        if self.structure.deck.hand_size == 1 or self.batch_shape or self.cards is None:
            return None
        return format_board(np.asarray(self.cards, int).tolist())

    def with_ranges(self, ranges: Any) -> Self:
        """The same game with other ``[2, hands]`` weights. Leading axes make a batch.

        Raises:
            GameError: A weight is negative, or no two hands can be dealt. Traced weights give NaN.
        """
        table = replacement(ranges, self.ranges.shape[-2:], "ranges").astype(self.dtype)
        batch = batch_with_ranges(self, table)
        table = table * (self.strength > 0).any(axis=-1)[..., None, :]
        game = dataclasses.replace(self._broadcast(batch), ranges=table)
        if own := self.parametrization:
            game = dataclasses.replace(game, parametrization=own.fitted(batch, self.dtype))
        if is_visible(table):
            check_ranges(self.structure.deck, np.asarray(table))
            return game
        valid = over_batch(self._can_deal, (table,), (batch,))
        # Play by sampling reads its rewards from the stakes alone.
        ranges, stakes = nan_unless(valid, (table, game.stakes))
        return dataclasses.replace(game, ranges=ranges, stakes=stakes)

    def _can_deal(self, ranges: Float[Array, "2 H"]) -> Bool[Array, ""]:
        """The traced form of ``check_ranges``."""
        opponents = compatible_sum(self.structure.hands, (ranges[1] > 0).astype(jnp.int32))
        is_weight = (ranges >= 0) & jnp.isfinite(ranges)
        return is_weight.all() & ((ranges[0] > 0) & (opponents > 0)).any()

    def _with_numbers(self, tables: Mapping[str, Any]) -> Self:
        stakes = finite_array(tables["stakes"], "stakes")
        return dataclasses.replace(self._broadcast(stakes.shape[:-1]), stakes=stakes)

    def _broadcast(self, batch: tuple[int, ...]) -> Self:
        axes = len(self.batch_shape)
        return jax.tree.map(
            lambda x: jnp.broadcast_to(x, batch + x.shape[axes:]), self._without_parameters()
        )

    def payoff_bounds(self) -> Float[Array, "2 2"]:
        return abs(self.stakes).max() * jnp.array([[-1, 1], [-1, 1]], self.dtype)

    def is_constant_sum(self) -> Bool[Array, "*batch"]:
        return jnp.ones(self.batch_shape, bool)

    def build_operator(self) -> FactoredOperator:
        return FactoredOperator.build(self.structure, self.ranges, self.strength, self.stakes)

    def build_environment(self) -> FactoredEnvironment:
        return FactoredEnvironment(self.structure, self.ranges, self.strength, self.stakes)

    def select_infosets(self, player: int, pattern: str) -> Sequence[int]:
        """The rows named by a range and a line of betting, such as ``"QQ+,AKs check bet50"``."""
        if self.structure.deck.hand_size == 1:
            return super().select_infosets(player, pattern)
        hands, _, line = re.sub(r"\s*,\s*", ",", pattern.strip()).partition(" ")
        node = self.structure.find_decision(line)
        if (mover := self.structure.betting.player[node]) != player:
            raise GameError(f"in {pattern!r} it is player {mover} who moves, not player {player}")
        if ":" in hands or "[" in hands or not (chosen := parse_range(hands)).any():
            raise GameError(f"{pattern!r} must start with hands, and without weights")
        return self.structure.rows[node, np.flatnonzero(chosen), 0].tolist()

    def numbers(self) -> dict[str, Any]:
        return {"ranges": self.ranges, "strength": self.strength, "stakes": self.stakes}

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        own, cards = self.structure, {} if self.cards is None else {"cards": self.cards}
        structure = {"name": self.name, "deck": own.deck._asdict(), "line": own.line}
        return structure | own.betting.to_plain(), jax.device_get(self.numbers() | cards)

    @classmethod
    def from_stored(cls, structure: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        betting = BettingTree.from_plain(structure)
        deck = Deck(**{**structure["deck"], "cards": tuple(structure["deck"]["cards"])})
        rebuilt = factored_structure(betting, deck, structure["name"])
        rebuilt = dataclasses.replace(rebuilt, line=tuple(structure.get("line", ())))
        strength, cards = arrays["strength"], arrays.get("cards")
        if cards is None and deck.hand_size == 2:
            # The first releases stored no order. A river's cards are those that no hand holds.
            held = strength[..., 0] @ np.eye(len(deck.cards))[deck.hands()].sum(axis=1)
            cards = np.sort(np.argsort(held)[..., :5])[..., ::-1]
        game = cls.from_arrays(rebuilt, arrays["ranges"], strength, arrays["stakes"], cards)
        return game.with_ranges(game.ranges)


def check_ranges(deck: Deck, ranges: Float[np.ndarray, "*batch 2 H"]) -> None:
    """Refuses weights from which no two hands can be dealt."""
    if (ranges < 0).any():
        index = first_true(ranges < 0)
        raise GameError(
            f"the weight of {deck.hand_names()[index[-1]]} in the range of player {index[-2]} "
            f"must not be negative, but is {ranges[index]}"
        )
    if (stuck := deck.count_deals(ranges > 0) == 0).any():
        place = f" of game {list(first_true(stuck))}" if stuck.ndim else ""
        raise GameError(f"the ranges{place} hold no two hands that can be dealt together")
