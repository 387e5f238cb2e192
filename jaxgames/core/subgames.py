"""``subgame``: checks its arguments, and asks the form where to cut. Host side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.beliefs import with_beliefs
from jaxgames.core.cuts import Cut
from jaxgames.core.game import Game
from jaxgames.core.numbers import first_true
from jaxgames.core.policies import Policy
from jaxgames.core.policy_checks import check_is_game, checked_policy
from jaxgames.core.programs import run_compiled
from jaxgames.errors import GameError
from jaxgames.tracing import is_visible


def subgame(game: Game, policy: Policy, at: tuple[int, Any], **sizes: Any) -> Game:
    """The smallest subgame that holds an infoset and splits none, with a policy's beliefs.

    It starts at each of its first histories in proportion to the probability that chance and the
    policy lead there, and keeps the payoffs of the whole game. A factored game is cut at the
    infoset's public node, with every hand, and stays factored. The subgame has the parameters that
    enter its payoffs, but one that also enters a probability of the game can no longer be changed.

    Args:
        game: A tree or a factored game, which may be locked or a batch.
        policy: How everybody plays before the subgame.
        at: A player, and the name or the row of one of that player's infosets, or a list of them.
            In hold'em a line will do, such as ``"check bet50 call Ks"``, whoever moves there.
        **sizes: For a game from ``poker.postflop``, the subgame's own ``bets``, ``raises``,
            ``donks``, ``max_raises``, ``add_all_in``, ``force_all_in`` and ``chip``. What is not
            given stays as in the game, down to one player's sizes on one street.

    Raises:
        GameError: The form has no subgames, or the policy never reaches this one. Under ``jit``
            that cannot be checked, and the subgame's values are NaN.
    """
    cut = cut_at(game, at, sizes)
    found, reach = run_compiled(with_beliefs, cut.make, game, checked_policy(game, policy))
    check_reached(reach, f"this policy never reaches the subgame at {at!r}, so it gives no beliefs")
    return found


def cut_at(game: Game, at: Any, sizes: Mapping[str, Any]) -> Cut:
    """The form's answer for the arguments of ``subgame``."""
    check_is_game(game)
    if not (isinstance(at, tuple | list) and len(at) == 2):
        raise GameError(f"at is a player and an information set, such as (0, 'K'), not {at!r}")
    game.treeplex(at[0])
    return game.cut(int(at[0]), at[1], sizes)


def check_reached(reach: Float[Array, "*batch"], message: str) -> None:
    """Raises an error with that message where a subgame is known to have no probability."""
    if is_visible(reach) and (never := ~(np.asarray(reach) > 0)).any():
        place = f"in game {list(first_true(never))} of the batch, " if never.ndim else ""
        raise GameError(place + message)
