"""``qre``: checks its arguments, and hands one game or a batch to Newton's method."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

import jaxgames as jg
from jaxgames.core.game import check_is_game
from jaxgames.core.programs import run_compiled
from jaxgames.errors import unknown_name
from jaxgames.tracing import is_visible
from solvers.protocol.hyperparameters import check_count
from solvers.regularized.equilibrium import QREResult, equilibria

FORMS = ("sequence", "agent")


def qre(
    game: jg.Game,
    temperature: ArrayLike,
    *,
    form: str = "sequence",
    tolerance: float | None = None,
    max_steps: int = 1000,
) -> QREResult:
    """The logit quantal response equilibrium (McKelvey and Palfrey 1995 and 1998).

    Each player picks a strategy in proportion to exp(value / temperature). Newton's method follows
    the equilibrium down from an infinite temperature, so of several it finds the one on the
    principal branch. It works under ``jit`` and ``vmap``. Derivatives in the payoffs, the chance
    probabilities and the temperature are implicit: they cost one linear solve, and store no steps.

    Args:
        game: A game with any number of players, or a batch.
        temperature: A positive number in the units of the payoffs, or an array for a batch.
        form: "sequence": a player picks a pure strategy of the reduced normal form. "agent": each
            infoset picks an action by its value given that the infoset is reached.
        tolerance: The residual at which to stop. By default the method goes on until rounding
            stops it, and has converged if the residual is no more than rounding explains.
        max_steps: How many steps along the branch to try.
    """
    check_is_game(game)
    if form not in FORMS:
        raise unknown_name("form of qre:", form, FORMS)
    _check_positive("temperature", temperature)
    if tolerance is not None:
        _check_positive("tolerance", tolerance)
    max_steps = check_count("max_steps", max_steps, 1)
    temperature = jnp.asarray(temperature, game.dtype)
    return run_compiled(equilibria, game, temperature, tolerance, max_steps, form=form)


def _check_positive(name: str, value: Any) -> None:
    if is_visible(value):
        number = np.asarray(value)
        if number.dtype.kind not in "iuf" or not np.all(np.isfinite(number) & (number > 0)):
            raise ValueError(f"qre: {name} must be finite and above 0, not {value!r}")
