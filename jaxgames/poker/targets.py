"""Targets as poker players state them: exploitability, in percent of the pot."""

import math
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.game import Game
from jaxgames.errors import GameError
from jaxgames.poker.lines import PostflopNames, RiverNames
from jaxgames.tracing import is_visible


def nash_conv_target(game: Any, target: Any) -> Any:
    """The NashConv in chips that a text such as ``"0.3%"`` asks for. Any other target stays.

    The game may be locked, traced or a batch, in which each member has its own pot.
    """
    if not isinstance(target, str):
        return target
    # Exploitability is half of NashConv.
    return 2 * share_of_pot(target) * pot_of(game)


def share_of_pot(target: str) -> float:
    """0.003 for ``"0.3%"``."""
    number, sign, rest = target.partition("%")
    try:
        percent = float(number)
    except ValueError:
        percent = math.nan
    if not (sign and not rest.strip() and 0 <= percent < math.inf):
        raise GameError(
            f'a target is a number, or in poker a percentage of the pot such as "0.3%", not '
            f"{target!r}"
        )
    return percent / 100


def pot_of(game: Any) -> Float[np.ndarray | Array, "*batch"] | float:
    """The chips that both players have matched at the root of a game of hold'em."""
    base: Any = game.unlocked if isinstance(game, Game) else None
    if not isinstance(getattr(base, "names", None), PostflopNames | RiverNames):
        raise GameError(
            "a target in percent of the pot needs a postflop or river_poker game in factored form"
        )
    if not is_visible(base.stakes):
        return 2 * base.stakes[..., 0]
    pot = 2 * np.asarray(base.stakes, float)[..., 0]
    return pot if pot.ndim else float(pot)
