"""What takes a pass over all the boards of a policy, kept so that it takes only one. Host side."""

import math
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxgames.core.abilities import is_spot
from jaxgames.core.batching import is_same_game
from jaxgames.core.deferred import DeferredPolicy
from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy
from jaxgames.poker.cards import HAND_OF
from jaxgames.poker.kernel.calls import Measured, values_at_deals
from jaxgames.poker.kernel.measuring import measure_on_host

# By player and street, ``Play.values`` at the street's deals: ``[boards, deals, hands]``.
AtDeals = Mapping[tuple[int, int], Any]


class Measures(NamedTuple):
    """Those of one policy in one game.

    Attributes:
        has_locks: Whether the game's locks are filled into the policy already.
    """

    game: Game
    values: Float[np.ndarray, " 2"]
    gains: Float[np.ndarray, " 2"]
    at_deals: AtDeals
    has_locks: bool = False


# Only a deferred policy is sure never to change, so those of plain arrays are not kept.
_KEPT: weakref.WeakKeyDictionary[DeferredPolicy, list[Measures]] = weakref.WeakKeyDictionary()


def keep_measures(policy: Any, measures: Measures) -> None:
    """Keeps a policy's first ones, which may be from its file, and its latest."""
    if isinstance(policy, DeferredPolicy):
        _KEPT[policy] = [*_KEPT.get(policy, ())[:1], measures]


def known_measures(game: Game, policy: Any) -> Measures | None:
    """Those that are kept for this very policy, and for the same spot, ranges and locks."""
    kept = _KEPT.get(policy, ()) if isinstance(policy, DeferredPolicy) else ()
    return next((measures for measures in kept if is_same_game(measures.game, game)), None)


def measure_by_kernel(game: Game, policy: Policy) -> Measures | None:
    """For a policy whose rows are distributions; None if the kernel does not take the game."""
    if not is_spot(game) or (measured := measure_on_host(game, policy)) is None:
        return None
    at_deals = at_deals_of(game, measured)
    measures = Measures(game, np.array(measured.values), np.array(measured.gains), at_deals)
    keep_measures(policy, measures)
    return measures


def at_deals_of(game: Game, measured: Measured) -> AtDeals:
    """From what a kernel found, as NumPy arrays."""
    base: Any = game.unlocked
    deal, tables = base.structure.deal, jax.device_get(base.tables)
    cards, opening = deal.opening(tables)
    at_deals = {}
    for player, treeplex in enumerate(base.treeplexes):
        # Takes out the hand's own weight, and puts the other's back on the scale of their range.
        own, other = opening[player].astype(float), opening[1 - player]
        given = tables["ranges"][1 - player, HAND_OF[*cards[1 - player][other.argmax()]]]
        scale = np.divide(given / other.max(), own, out=np.zeros_like(own), where=own > 0)
        for number, street in enumerate(treeplex.order.streets[:-1]):
            found = values_at_deals(game, measured, player, number).copy()
            runouts = math.perm(48 - deal.start, number)
            for values, stand_in, runout in zip(
                found, street.stand_in, deal.runouts[number], strict=True
            ):
                shares = runout.copies * np.bincount(stand_in)[stand_in]
                values[:] = values[:, stand_in] * (scale * runouts / shares)
            at_deals[player, number] = found
    return at_deals
