"""Tabulates a policy that is a function of OpenSpiel's tensors, such as a trained network."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxgames import specification
from jaxgames.core.game import Game, check_is_game
from jaxgames.core.numbers import Place, first_true
from jaxgames.core.policy_checks import TOLERANCE, Policy, place_among, rescaled
from jaxgames.core.structure import OpenSpielRows
from jaxgames.errors import GameError
from jaxgames.forms.phantom.board import HEX, Board
from jaxgames.forms.phantom.structure import phantom_structure
from jaxgames.io.openspiel.policies import counterpart, usual_counterpart
from jaxgames.io.openspiel.walk import Node, tensors_at
from jaxgames.rules.tree import along_paths

PolicyFunction = Callable[[int, Float[np.ndarray, "B F"], Bool[np.ndarray, "B N"]], Any]

# A mask by a large negative logit, or a guard against dividing by zero, leaves less than this.
_NEGLIGIBLE = 1e-6

# Takes a player and a run of that player's rows.
RowSource = Callable[[int, range], OpenSpielRows]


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
    source, policy = _row_source(game, openspiel_game), []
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


def _row_source(game: Game, openspiel_game: Any = None) -> RowSource:
    """Computes the rows where the game can, and else finds them in OpenSpiel's tree."""
    game = game.unlocked
    if (computed := _computed(game)) is None:
        source = usual_counterpart(game) if openspiel_game is None else openspiel_game
        return functools.partial(_walked, game, *counterpart(game, source))
    if openspiel_game is not None:
        raise GameError(f"{game.name} computes OpenSpiel's tensors; leave out openspiel_game")
    return computed


def _computed(game: Game) -> Any:
    structure = game.structure
    if structure.openspiel_rows(0, range(min(1, game.treeplex(0).shape[0]))) is not None:
        return structure.openspiel_rows
    if game.form == "factored" and game.name.startswith("liars_dice("):
        return _factored_dice(structure)
    if re.fullmatch(rf"{HEX}\([\w=, ]*form='tree'\)", game.name):
        return _hex_tree(game)
    return None


def _walked(
    game: Game, spiel_game: Any, nodes: Sequence[Sequence[Node]], player: int, rows: range
) -> OpenSpielRows:
    own = nodes[player][rows.start : rows.stop]
    actions = np.full((len(own), game.treeplex(player).shape[1]), -1)
    for columns, node in zip(actions, own, strict=True):
        columns[: len(node.moves)] = node.moves
    return OpenSpielRows(tensors_at(spiel_game, own), actions, spiel_game.num_distinct_actions())


def _hex_tree(game: Game) -> RowSource:
    """Finds each row by name in the phantom form, since OpenSpiel's strings divide our infosets."""
    given: dict[str, Any] = {"rows": 3, "columns": 3, "abrupt": False}
    given |= specification.parse(game.name).kwargs
    phantom = phantom_structure(Board(HEX, given["rows"], given["columns"], given["abrupt"]), "")

    def source(player: int, rows: range) -> OpenSpielRows:
        row_of = phantom.treeplexes[player].row_of
        found = (row_of[name] for name in game.infosets(player)[rows.start : rows.stop])
        each = (phantom.openspiel_rows(player, range(row, row + 1)) for row in found)
        tensors, actions, widths = zip(*each, strict=True)
        return OpenSpielRows(np.vstack(tensors), np.vstack(actions), widths[0])

    return source


def _factored_dice(structure: Any) -> RowSource:
    """This form has its own order of rows, and sizes at which no tree can be walked.

    A tensor holds the mover, each of the mover's dice from the lowest, and the actions so far.
    """
    tree, names = structure.treeplexes[0].tree, structure.treeplexes[0].hands
    bids = len(tree.bids)
    faces = np.array([hand.split(",") for hand in names], int) - 1
    hands = np.eye(faces.max() + 1, dtype=bool)[faces].reshape(len(faces), -1)
    made = along_paths(tree.parent, np.r_[0, 1 << tree.action[1:]], np.add)
    decisions = [np.flatnonzero(tree.player == player) for player in range(2)]

    def source(player: int, rows: range) -> OpenSpielRows:
        decision, hand = np.divmod(np.arange(rows.start, rows.stop), len(hands))
        node = decisions[player][decision, None]
        mover = np.broadcast_to(np.arange(2) == player, (len(rows), 2))
        spoken = made[node] >> np.arange(bids + 1) & 1
        actions = tree.action[node] + 1 + np.arange(structure.treeplexes[player].shape[1])
        # The challenge has the last number, and cannot open the bidding.
        actions[actions >= bids + (node > 0)] = -1
        tensors = np.concatenate([mover, hands[hand], spoken], axis=1, dtype=np.float32)
        return OpenSpielRows(tensors, actions, bids + 1)

    return source
