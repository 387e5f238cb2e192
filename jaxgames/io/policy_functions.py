"""Tabulates a policy that is a function of OpenSpiel's tensors, such as a trained network."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxgames.core.game import Game, check_is_game
from jaxgames.core.numbers import Place, first_true
from jaxgames.core.policy_checks import TOLERANCE, Policy, place_among, rescaled
from jaxgames.core.structure import OpenSpielRows
from jaxgames.errors import GameError
from jaxgames.io.openspiel_tensors import row_source

PolicyFunction = Callable[[int, Float[np.ndarray, "B F"], Bool[np.ndarray, "B N"]], Any]

# A mask by a large negative logit, or a guard against dividing by zero, leaves less than this.
_NEGLIGIBLE = 1e-6


def policy_from_function(
    game: Game, function: PolicyFunction, *, openspiel_game: Any = None, batch_size: int = 8192
) -> Policy:
    """The policy of a network, or any other function, that was made for OpenSpiel's game.

    This runs on the host. Locked infosets keep their probabilities.

    Args:
        game: A game read from OpenSpiel, or a built-in one with a counterpart there.
        function: Called as ``function(player, tensors, legal)`` on batches of one player's
            infosets. ``tensors`` has OpenSpiel's information-state tensors, ``[B, F]`` in float32,
            or its observation tensors if the game has no others. ``legal`` is a boolean ``[B, N]``
            whose columns are OpenSpiel's action numbers. Both are NumPy arrays. It returns the
            probabilities, ``[B, N]``, from JAX, NumPy or PyTorch.
        openspiel_game: A ``pyspiel.Game`` or its string, in place of the usual counterpart. Its
            infosets and actions are matched to those of ``game`` by position.
        batch_size: The most infosets in one call.

    Raises:
        GameError: The game has no counterpart, or the function's answer at some infoset is not a
            distribution over the legal actions.
    """
    check_is_game(game)
    if not callable(function):
        raise GameError(
            f"expected a function of (player, tensors, legal), not a {type(function).__name__}"
        )
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise GameError(f"batch_size must be an integer of at least 1, not {batch_size!r}")
    source, policy = row_source(game, openspiel_game), []
    for player, own in enumerate(game.treeplexes):
        table = np.empty(own.shape, game.dtype)
        for start in range(0, len(table), batch_size):
            rows = range(len(table))[start : start + batch_size]
            place = place_among(game, player, rows, "the function's probabilities")
            answers = _ask(function, player, source(player, rows), place)
            table[rows.start : rows.stop] = rescaled(answers, game.dtype)
        policy.append(jnp.broadcast_to(table, game.batch_shape + own.shape))
    return game.complete(tuple(policy))


def _ask(
    function: PolicyFunction, player: int, rows: OpenSpielRows, place: Place
) -> Float[np.ndarray, "B A"]:
    """The function's checked answers, in our columns."""
    tensors, actions, width = rows
    # The padding, -1, falls into a spare last column.
    legal = np.zeros((len(actions), width + 1), bool)
    np.put_along_axis(legal, actions, True, axis=1)
    legal = legal[:, :-1]
    # Copies, since the function may write to them.
    answers = _as_array(function(player, np.array(tensors, np.float32), legal.copy()), place)
    if answers.shape != legal.shape:
        raise GameError(
            f"the batch that starts with {place((0,))} must have the shape {list(legal.shape)} "
            f"(infosets, OpenSpiel's action numbers), not {list(answers.shape)}"
        )
    _check(answers, legal, place)
    return np.take_along_axis(answers, actions, axis=1) * (actions >= 0)


def _as_array(answers: Any, place: Place) -> Float[np.ndarray, "..."]:
    try:
        if hasattr(answers, "detach"):  # PyTorch's may track gradients, or lie on a GPU.
            answers = answers.detach().cpu()
            answers = answers.double() if answers.is_floating_point() else answers
        return np.asarray(answers).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise GameError(
            f"the batch that starts with {place((0,))} must be one array of real numbers, "
            f"not a {type(answers).__name__}: {error}"
        ) from None


def _check(answers: Float[np.ndarray, "B N"], legal: Bool[np.ndarray, "B N"], place: Place) -> None:
    def refuse(faulty: Bool[np.ndarray, "B ..."], fault: str) -> None:
        if faulty.any():
            row = first_true(faulty)[0]
            raise GameError(
                f"{place((row,))} {fault}: they are {np.array2string(answers[row], threshold=50)}, "
                f"and the legal actions are {np.flatnonzero(legal[row]).tolist()}"
            )

    refuse(~np.isfinite(answers), "are NaN or infinite")
    refuse(answers < -_NEGLIGIBLE, "are negative (if these are logits, take their softmax)")
    refuse((answers > _NEGLIGIBLE) & ~legal, "put mass on an illegal action")
    refuse(abs(answers.sum(1) - 1) > TOLERANCE, "do not sum to 1")
