"""One player's down, across and up sweeps as a single pass over a solver's state.

A form whose games are too large for the vectors between the sweeps does it piece by piece.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jaxtyping import Array

from jaxgames.core.game import Game
from jaxgames.layouts.layout import Fold, Layout, Report, Vector
from jaxgames.sweeps import vectors
from jaxgames.sweeps.down_across_up import (
    BEST,
    EXPECTED,
    REGRET,
    across_relative,
    down,
    operator_of,
    up_regret,
)
from jaxgames.sweeps.vectors import Vectors

Update = Callable[..., Sequence[Array | None]]


class Traversal(NamedTuple):
    """What to do on the way. Each function gets the same piece of each of a player's vectors.

    Attributes:
        dtype: The float type of the policy.
        policy: ``policy(layout, *pieces)`` is how that player plays.
        folds: The up sweeps to make for the traversing player.
        learn: ``learn(*reports, *pieces)`` gives that player's new pieces, or None for no change.
        observe: ``observe(plan, *pieces)`` does the same for the other player.
    """

    dtype: Any
    policy: Callable[..., Array]
    folds: tuple[tuple[Fold, Report], ...]
    learn: Update = lambda *_: ()
    observe: Update = lambda *_: ()


def traverse(
    game: Game,
    player: int,
    state: Sequence[Vectors],
    weights: Callable[..., Array],
    learn: Update,
    observe: Update,
) -> list[Vectors]:
    """Updates vectors in place from one player's regrets, in the least memory that the form allows.

    The functions must work entry by entry, since they may get the vectors in pieces of any shape.
    Each update returns one value for each vector, or None to leave it as it is. The vectors keep
    their float types, which may be narrower than the game's. After a lock, an infoset's regrets
    and plan may each be scaled by a factor that never changes.

    Args:
        game: The game.
        player: Whose regrets to compute.
        state: Some ``Vectors``.
        weights: ``weights(*own)`` is what a player's policy is in proportion to, where positive.
        learn: ``learn(regret, *own)`` updates the vectors of ``player``. The regrets are in the
            unit of ``payoff_scale``.
        observe: ``observe(plan, *own)`` updates those of the player who moves after ``player``.
    """

    def policy(layout: Layout, *own: Vector) -> Vector:
        return layout.per_infoset(vectors.proportional, weights(*own).astype(game.dtype))

    if in_pieces := getattr(operator_of(game), "traverse", None):
        traversal = Traversal(game.dtype, policy, (REGRET,), learn, observe)
        return in_pieces(player, traversal, state)[0]
    state, owns = list(state), list(zip(*state, strict=True))
    policies = [policy(game.treeplex(p).layout, *own) for p, own in enumerate(owns)]
    plans = [down(game, p, own) for p, own in enumerate(policies)]
    regret = up_regret(game, player, across_relative(game, player, plans), policies[player])
    following = (player + 1) % game.num_players
    for who, update, found in ((player, learn, regret), (following, observe, plans[following])):
        for k, new in enumerate(update(found, *(own[who] for own in state))):
            if new is not None:
                state[k] = state[k].updated(who, new.astype(state[k][who].dtype))
    return state


def steering(
    game: Game, player: int, regret: Vectors
) -> tuple[Vectors, Callable[[Vectors], Vectors]]:
    """Keeps a game's frequency locks under regret matching, and does nothing if it has none.

    It gives the regrets that ``traverse`` is to update, and what to call on the new ones.
    """
    locks = getattr(operator_of(game), "frequency_locks", None)
    return locks.steering(player, regret) if locks else (regret, lambda new: new)


def values_in_pieces(game: Game, player: int, policies: Sequence[Vector]) -> list[Array] | None:
    """What the player earns, and could earn at best; None if the form has no such pass."""
    if not (in_pieces := getattr(operator_of(game), "traverse", None)):
        return None
    traversal = Traversal(game.dtype, lambda _, own: own, (EXPECTED, BEST))
    return in_pieces(player, traversal, [Vectors(policies)])[1]
