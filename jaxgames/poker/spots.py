"""Heads-up Texas hold'em from the flop, the turn or the river."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgames.errors import GameError
from jaxgames.forms.public.game import PublicGame
from jaxgames.forms.public.structure import PublicStructure, Tables
from jaxgames.poker.cards import parse_board
from jaxgames.poker.dealing import Postflop
from jaxgames.poker.footprint import Footprint
from jaxgames.poker.ranges import ANY_HAND, check_ranges_on_board, parse_range
from jaxgames.poker.sizes import PostflopSizing, Terms, checked_number, checked_share


def postflop(
    board: str,
    *,
    pot: float,
    stack: float,
    ranges: Sequence[str] = (ANY_HAND, ANY_HAND),
    bets: Any = "50%",
    raises: Any = "",
    donks: Any = None,
    max_raises: int | None = None,
    add_all_in: float | str = 0,
    force_all_in: float | str = 0,
    chip: float | None = None,
    rake: float | str = 0,
    rake_cap: float | None = None,
    merge_suits: bool = True,
) -> PublicGame:
    """No-limit hold'em between two ranges, from a flop, turn or river to the showdown.

    Player 0 acts first on every street. Each player counts as having put in half the pot, so the
    values sum to zero, less the rake. An infoset's name is the hand and then the betting and the
    cards, as ``"AhKh check bet94 call 7d"``, where a number is the amount that the bet comes to.

    Sizes are a text such as ``"33%, 75%, a"``, a dict of texts by street, or a dict of either by
    player. ``70%`` is a share of the pot (for a raise, of the pot after a call, on top of the
    call), ``2.5x`` a multiple of the bet faced, ``100c`` chips, ``e`` or ``2e`` the share that ends
    all-in if it is bet on each street left or on two, and ``a`` all-in. ``3e200%`` is at most 200%
    of the pot, and ``20c3r`` serves for at most three raises. Each earlier raise on the street
    takes one street from ``e``, and none from ``g``. A size is lifted to a minimum raise and cut
    to the stack.

    Args:
        board: Three, four or five cards, such as ``"QsJh2h"``.
        pot: The chips in the pot.
        stack: The chips that each player has left.
        ranges: Each player's hands, such as ``["QQ+,AKs,A5s-A2s,KQo:0.5", "22+"]``.
        bets: The sizes of a first bet. A street that a dict leaves out has none.
        raises: The sizes of raises; by default there are none.
        donks: The sizes of player 0's opening bet after a call on the street before; by default,
            those of ``bets``.
        max_raises: How many raises may follow a bet; by default, as many as the stack allows.
        add_all_in: Offer all-in too where it adds at most this share of the pot to a call, such
            as ``"150%"``.
        force_all_in: Make a size all-in where at most this share of the pot would remain after a
            call, such as ``"15%"``.
        chip: The unit that sizes are rounded to, or 0 for none. By default a whole pot and stack
            give whole chips, with decimals where those would be over 2% of the pot away.
        rake: The share of the matched pot that the house takes at every ending, such as ``"5%"``.
        rake_cap: The most chips that it takes.
        merge_suits: Whether runouts that differ only by suit share one subtree.

    Raises:
        GameError: An argument is malformed or does nothing, or the game would not fit in memory.
    """
    structure, showdowns, tables = _planned(**locals())
    Footprint.of(structure).check()
    return PublicGame.of(structure, **tables, **showdowns())


@functools.wraps(postflop, assigned=())
def measure_postflop(*args: Any, **kwargs: Any) -> Footprint:
    """The size of the game that ``postflop`` would build from these arguments."""
    spot = inspect.signature(postflop).bind(*args, **kwargs)
    spot.apply_defaults()
    return Footprint.of(_planned(**spot.arguments)[0])


def _planned(**spot: Any) -> tuple[PublicStructure, Callable[[], Tables], Tables]:
    """Checks all the arguments of ``postflop``, and does all but rank the showdowns."""
    if not isinstance(spot["board"], str):
        raise GameError(f"postflop: board is one text such as 'QsJh2h', not {spot['board']!r}")
    board = parse_board(spot["board"])
    pot, stack = (checked_number(name, spot[name], positive=True) for name in ("pot", "stack"))
    street, sizes = len(board) - 3, {name: spot[name] for name in PostflopSizing._fields}
    if sizes["chip"] is None and not (pot.is_integer() and stack.is_integer()):
        sizes["chip"] = 0
    sizing = PostflopSizing().changed(sizes, street, first_donk=street + 1)
    if not isinstance(spot["merge_suits"], bool):
        raise GameError(f"postflop: merge_suits is true or false, not {spot['merge_suits']!r}")
    ranges = checked_ranges(spot["ranges"])
    check_ranges_on_board(spot["ranges"], ranges, spot["board"])
    terms = Terms.opening(pot, stack, *_rake(spot["rake"], spot["rake_cap"]))
    betting, stakes, rakes = terms.unfold(sizing.offers, terms.spot(street))
    deal = Postflop.of(board, ranges, spot["merge_suits"])
    deal = dataclasses.replace(deal, raked=bool(rakes.any()), sizing=sizing)
    tables = {"ranges": ranges, "stakes": stakes, "rakes": rakes, "terms": terms}
    return deal.structure(betting), functools.partial(deal.on_board, board), tables


def _rake(rake: Any, cap: Any) -> tuple[float, float]:
    if (share := checked_share("rake", rake)) >= 1:
        raise GameError(f"postflop: rake must be less than the pot, not {rake!r}")
    if cap is None:
        return share, math.inf
    if bool(most := checked_number("rake_cap", cap)) != bool(share):
        raise GameError(
            f"postflop: rake={rake!r} with rake_cap={cap!r} takes nothing; make both positive, or "
            "leave rake_cap out"
        )
    return share, most


def checked_ranges(texts: Any) -> Float[np.ndarray, "2 1326"]:
    if isinstance(texts, str) or not isinstance(texts, Sequence) or len(texts) != 2:
        raise GameError(f"postflop: ranges must list one range per player, not {texts!r}")
    if not all(isinstance(text, str) for text in texts):
        raise GameError(f"postflop: each of the ranges is one text, as 'QQ+,AKs', not {texts!r}")
    return np.stack([parse_range(text) for text in texts])
