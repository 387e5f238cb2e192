"""The last round of heads-up Texas hold'em."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxgames.core.game import Game
from jaxgames.errors import GameError, unknown_name
from jaxgames.forms.public.deals import Deck
from jaxgames.forms.public.game import PublicGame
from jaxgames.forms.public.structure import Names, PublicStructure, Tables, public_structure
from jaxgames.forms.tree.game import compile_description
from jaxgames.games.arguments import whole_number
from jaxgames.games.betting import FOLD, SHOWDOWN, Spot, betting_tree
from jaxgames.poker.cards import (
    CARD_NAMES,
    HAND_NAMES,
    HANDS,
    SUITS,
    blocked_by,
    compatible_hands,
    parse_cards,
    ranked,
)
from jaxgames.poker.lines import RiverNames
from jaxgames.poker.ranges import ANY_HAND, check_ranges_on_board, parse_range
from jaxgames.poker.sizes import ALL_IN, parse_size, words_of
from jaxgames.rules.nodes import Chance, Decision, Terminal
from jaxgames.rules.public_tree import PublicTree
from jaxgames.rules.walk import walk

MAX_HISTORIES = 2_000_000

_NAME = "river_poker"
# Amounts are rounded to this many digits, so that equal labels are equal bets.
_DIGITS = 6
# A plain number above this is more likely meant as chips or as a percentage than as pots. So is
# an overbet that leaves only all-in.
_MOST_POTS = 10

# A betting node and the two hands; None before the deal.
_State = tuple[int, int, int] | None


class River(Deck):
    """The deck of hold'em on a board of five cards. Infosets are chosen by range and line."""

    kind = "river"

    def names(self, structure: PublicStructure, tables: Tables) -> Names:
        return RiverNames(structure, tables)

    def loaded(self, tables: Tables) -> Tables:
        if "cards" not in tables:
            # The first releases stored no order. The board's cards are those that no hand holds.
            held = tables["strength"][..., 0] @ self.holders(0, np.dtype(float))
            tables = tables | {"cards": np.sort(np.argsort(held)[..., :5])[..., ::-1]}
        return super().loaded(tables)


_DECK = River(CARD_NAMES, len(SUITS), hand_size=2)


def river_poker(
    board: str | Sequence[str] = "KhTc7d5sJh",
    *,
    pot: float = 6,
    stack: float | None = None,
    bets: Sequence[float | str] | float | None = None,
    limit: float | None = None,
    raises: int = 1,
    ranges: Sequence[str] = (ANY_HAND, ANY_HAND),
    form: str = "factored",
) -> Game:
    """The river of heads-up Texas hold'em, limit or no-limit, between two ranges.

    Player 0 acts first. Each player counts as having put in half the pot, so the game is zero-sum,
    in chips. An infoset's name is the hand and then the betting, as ``"AhKh check bet50"``, where
    a number is the amount that the bet comes to. With no arguments this is the fixed-limit River
    poker of Heinrich, Lanctot and Silver (2015).

    Args:
        board: Five cards. A list of boards, such as ``rivers("KhTc7d5s")``, gives a batch.
        pot: The chips in the pot.
        stack: The chips that each player has left; by default there is no end to them.
        bets: The sizes of bets and raises in no-limit: fractions of the pot after a call, as
            0.35 or "35%", or "all-in". A size is lifted to a minimum raise, and cut to the stack.
            A plain number that looks more like chips or a percentage is refused.
        limit: The size in chips of every bet and raise, without ``bets``. By default it is a
            third of the pot.
        raises: How many raises may follow the first bet.
        ranges: Each player's hands, such as ``["QQ+,AKs,A5s-A2s,KQo:0.5", "22+"]``.
        form: "factored" has rows for all 1,326 hands. "tree" lists every history, and so needs
            narrow ranges.

    Raises:
        GameError: An argument is malformed, or the board leaves no deal. The message quotes it.
    """
    if form not in ("factored", "tree"):
        raise unknown_name("river_poker form", form, ("factored", "tree"))
    pot = _chips("pot", pot)
    betting, stakes = betting_tree(pot / 2, _river_sizing(pot, stack, bets, limit, raises))
    if isinstance(ranges, str) or not isinstance(ranges, Sequence) or len(ranges) != 2:
        raise GameError(f"river_poker: ranges must list one range per player, not {ranges!r}")
    listed = np.stack([parse_range(text) for text in ranges])
    if isinstance(board, Sequence) and not isinstance(board, str):
        if not board or form == "tree":
            raise GameError("river_poker: a batch needs at least one board, and the factored form")
        dealt = [_on_board(text, listed, ranges) for text in board]
        weights, strength, cards = map(np.stack, zip(*dealt, strict=True))
    else:
        weights, strength, cards = _on_board(board, listed, ranges)
    if form == "tree":
        return _expanded(betting, weights, strength, stakes)
    structure, stakes = (
        public_structure(betting, _DECK, _NAME),
        np.tile(stakes, (*cards.shape[:-1], 1)),
    )
    return PublicGame.of(
        structure, ranges=weights, strength=strength[..., None], stakes=stakes, cards=cards
    )


def _on_board(
    board: Any, listed: Float[np.ndarray, "2 1326"], ranges: Sequence[str]
) -> tuple[Float[np.ndarray, "2 1326"], Int[np.ndarray, " 1326"], Int[np.ndarray, " 5"]]:
    """The weights that a board leaves, the strengths on it, numbered from 1, and its cards."""
    cards = parse_cards(board)
    if len(cards) != 5:
        hint = f"; rivers({board!r}) lists the boards that follow" if len(cards) == 4 else ""
        raise GameError(f"a board has 5 cards, but {board!r} has {len(cards)}{hint}")
    check_ranges_on_board(ranges, listed, board)
    return listed * ~blocked_by(cards), ranked(cards[None], HANDS)[0], cards


@dataclasses.dataclass(frozen=True)
class _RiverSizing:
    """Fixed-limit betting if there is a ``limit``, and otherwise by ``fractions`` of the pot."""

    stack: float
    raises: int
    limit: float | None = None
    fractions: tuple[float, ...] = ()

    def __call__(self, spot: Spot) -> dict[str, float]:
        if spot.bets > self.raises or spot.bet >= self.stack:
            return {}
        pot_after_call = 2 * (spot.stake + spot.bet)
        steps = [self.limit] if self.limit else [f * pot_after_call for f in self.fractions]
        # A raise is at least as large as the bet or raise before it.
        amounts = sorted(spot.bet + max(step, spot.bet - spot.called) for step in steps)
        verb, offers = "raise" if spot.bets else "bet", {}
        for amount in amounts:
            written = np.format_float_positional(amount, _DIGITS, fractional=False, trim="-")
            if float(written) >= self.stack:
                offers[ALL_IN] = self.stack
            elif self.limit:
                offers[verb] = amount
            else:
                offers[verb + written] = float(written)
        return offers


def _river_sizing(pot: float, stack: Any, bets: Any, limit: Any, raises: Any) -> _RiverSizing:
    """Checks the arguments of ``river_poker`` that shape its betting."""
    raises = whole_number("river_poker", "raises", raises, 0)
    stack = math.inf if stack is None or stack == math.inf else _chips("stack", stack)
    if bets is None:
        return _RiverSizing(stack, raises, pot / 3 if limit is None else _chips("limit", limit))
    if limit is not None:
        raise GameError("river_poker: give bets for no-limit or limit for fixed-limit, not both")
    if isinstance(bets, str):
        bets = words_of(bets)
    sizes = list(bets) if isinstance(bets, Sequence | np.ndarray) else [bets]
    if not sizes:
        raise GameError("river_poker: bets needs at least one size")
    fractions = tuple(_fraction(size, stack) for size in sizes)
    for size, fraction in zip(sizes, fractions, strict=True):
        is_cut = 1 < fraction == min(fractions) and fraction * pot > stack
        if not isinstance(size, str) and (fraction > _MOST_POTS or is_cut):
            raise GameError(
                f"river_poker: the bet {size} would be {fraction:g} pots, or {fraction * pot:g} "
                f"chips; write '{fraction:g}%' for a percentage of the pot, or "
                f"'{100 * fraction:.15g}%' for that many pots"
            )
    return _RiverSizing(stack, raises, fractions=fractions)


def _chips(name: str, value: Any) -> float:
    if not _is_positive(value):
        raise GameError(f"river_poker: {name} must be a positive number of chips, not {value!r}")
    return float(value)


def _fraction(size: Any, stack: float) -> float:
    words = words_of(size) if isinstance(size, str) else []
    parsed = parse_size(words[0]) if len(words) == 1 else None
    if parsed and parsed.unit == "a":
        if stack == math.inf:
            raise GameError(f"river_poker: the bet {size!r} needs a stack")
        return math.inf
    fraction = parsed.fraction if parsed and parsed.unit == "%" else size
    if not _is_positive(fraction):
        raise GameError(
            "river_poker: a bet is a positive fraction of the pot, such as 0.35 or '35%', "
            f"or {ALL_IN!r}, not {size!r}"
        )
    return float(fraction)


def _is_positive(value: Any) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and 0 < value < math.inf


@dataclasses.dataclass
class _RiverRules:
    betting: PublicTree
    deals: dict[tuple[int, int], float]
    strength: list[int]
    stakes: list[float]
    num_players = 2

    def root(self) -> _State:
        return None

    def expand(self, state: _State) -> Decision | Chance | Terminal:
        betting, names = self.betting, HAND_NAMES
        if state is None:
            deals = self.deals.items()
            return Chance({f"{names[a]} {names[b]}": (p, (0, a, b)) for (a, b), p in deals})
        node, *hands = state
        mover = int(betting.player[node])
        if mover == FOLD:
            won = self.stakes[node] * (1 if betting.moved_last[node] else -1)
        elif mover == SHOWDOWN:
            won = self.stakes[node] * np.sign(self.strength[hands[0]] - self.strength[hands[1]])
        else:
            children = {betting.labels[child]: (child, *hands) for child in betting.children[node]}
            return Decision(mover, " ".join([names[hands[mover]], *betting.lines[node]]), children)
        return Terminal((won, -won))


def _expanded(
    betting: PublicTree,
    ranges: Float[np.ndarray, "2 H"],
    strength: Int[np.ndarray, " H"],
    stakes: Float[np.ndarray, " N"],
) -> Game:
    """The tree of a river. It has rows only for the hands that can be dealt."""
    if (histories := int(_DECK.count_deals(ranges > 0)) * len(stakes)) > MAX_HISTORIES:
        raise GameError(
            f"as a tree this river has {histories:,} histories, past the limit of "
            f'{MAX_HISTORIES:,}; narrow the ranges, or use form="factored"'
        )
    joint = np.outer(*ranges) * compatible_hands()
    joint /= joint.sum()
    deals = {(a, b): joint[a, b] for a, b in np.argwhere(joint).tolist()}
    rules = _RiverRules(betting, deals, strength.tolist(), stakes.tolist())
    return compile_description(walk(rules).named(_NAME))
