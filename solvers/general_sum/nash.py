"""``nash_equilibrium``: checks its arguments, and hands one game or a batch to the search."""

import jax.numpy as jnp
from jaxtyping import ArrayLike

import jaxgames as jg
from jaxgames.core.game import check_has_games
from solvers.engine.threads import map_games
from solvers.general_sum.arguments import check_numbers
from solvers.general_sum.nash_search import search
from solvers.protocol.hyperparameters import check_count
from solvers.protocol.result import Result

# Each step factors a dense matrix with a row for every sequence and infoset.
MAX_UNKNOWNS = 4096


def nash_equilibrium(
    game: jg.Game, *, target: ArrayLike | None = None, max_steps: int = 10_000
) -> Result:
    """One Nash equilibrium of a game with any number of players, or of each game of a batch.

    Of a normal-form game with pure equilibria, it is the one with the highest welfare. Otherwise
    Newton's method follows the equilibria of the game with a fading logarithmic barrier, round any
    turning points, for as long as rounding allows. It works under ``jit`` and ``vmap``. It has no
    derivative; ``qre`` has.

    Args:
        game: A normal form or a tree, with at most 4,096 sequences and infosets in all.
        target: The NashConv that counts as an equilibrium. The default is 1e-6 of the range of the
            payoffs in float64, and 1e-4 in float32. Outliers that the policy avoids do not
            widen that range.
        max_steps: How many steps to try.

    Returns:
        A result whose ``status`` is ``TARGET_REACHED``, or else ``TARGET_MISSED`` with the best
        policy found. Its ``state`` is None. The method needs no special class of game, so
        ``guaranteed`` is always true.

    Raises:
        GameError: The game is too large.
    """
    check_has_games(game)
    unknowns = sum(own.shape[0] + int(own.num_actions.sum()) for own in game.treeplexes)
    if unknowns > MAX_UNKNOWNS:
        raise jg.GameError(
            f"nash_equilibrium takes at most {MAX_UNKNOWNS:,} sequences and infosets, but this "
            f"game has {unknowns:,}; use solvers.solve, and read the nash_conv of its result"
        )
    if target is not None:
        check_numbers("nash_equilibrium: target", target, least=0)
        target = jnp.asarray(target, game.dtype)
    arguments = game, target, check_count("max_steps", max_steps, 1)
    return map_games(search, arguments, (game.batch_shape, getattr(target, "shape", ()), ()))
