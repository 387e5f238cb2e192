"""The last round of heads-up Texas hold'em."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxgames.cards.betting import betting_tree
from jaxgames.cards.deck import CARD_NAMES, HANDS, SUITS, blocked_by, parse_cards
from jaxgames.cards.evaluator import strength_of
from jaxgames.cards.ranges import ANY_HAND, parse_range
from jaxgames.core.game import Game
from jaxgames.errors import GameError, unknown_name
from jaxgames.forms.public.dealt.game import FactoredGame
from jaxgames.forms.public.dealt.structure import Deck, factored_structure
from jaxgames.poker.expansion import expand_river
from jaxgames.poker.sizing import chips, river_sizing

_NAME = "river_poker"
_DECK = Deck(CARD_NAMES, len(SUITS), hand_size=2)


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
    pot = chips("pot", pot)
    betting, stakes = betting_tree(pot / 2, river_sizing(pot, stack, bets, limit, raises))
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
        return expand_river(betting, _DECK, weights, strength, stakes, _NAME)
    structure = factored_structure(betting, _DECK, _NAME)
    return FactoredGame.from_arrays(structure, weights, strength[..., None], stakes, cards)


def _on_board(
    board: Any, listed: Float[np.ndarray, "2 1326"], ranges: Sequence[str]
) -> tuple[Float[np.ndarray, "2 1326"], Float[np.ndarray, " 1326"], Int[np.ndarray, " 5"]]:
    """The weights that a board leaves, the strengths on it, numbered from 1, and its cards."""
    cards = parse_cards(board)
    if len(cards) != 5:
        hint = f"; rivers({board!r}) lists the boards that follow" if len(cards) == 4 else ""
        raise GameError(f"a board has 5 cards, but {board!r} has {len(cards)}{hint}")
    possible = ~blocked_by(cards)
    weights = listed * possible
    for player, text in enumerate(ranges):
        if not weights[player].any():
            cause = f"is emptied by the board {board!r}" if listed[player].any() else "is empty"
            raise GameError(f"the range {text!r} of player {player} {cause}")
    if not _DECK.count_deals(weights > 0):
        raise GameError(
            f"on the board {board!r}, every hand of {ranges[0]!r} shares a card with every hand "
            f"of {ranges[1]!r}"
        )
    seven = np.hstack([HANDS[possible], np.tile(cards, (possible.sum(), 1))])
    strength = np.zeros(len(HANDS))
    # Small whole numbers stay exact in float32.
    strength[possible] = 1 + np.unique(strength_of(seven), return_inverse=True)[1]
    return weights, strength, cards
