"""Finds OpenSpiel's version of one of our games, and its state at each of our rows."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxgames import specification
from jaxgames.core.game import Game
from jaxgames.errors import GameError
from jaxgames.io.openspiel_infosets import Features, first_visits, namings
from jaxgames.io.openspiel_names import PREFIX, import_pyspiel, open_game
from jaxgames.io.openspiel_walk import Node


def _battleship(
    width: int = 2,
    height: int = 2,
    ships: Sequence[int] = (2,),
    shots: int = 3,
    values: Sequence[float] | None = None,
    loss_multiplier: float = 1,
    repeated_shots: bool = False,
) -> str:
    sizes, prizes = (";".join(map(str, own)) for own in (ships, values or [1] * len(ships)))
    return (
        f"battleship(board_width={width},board_height={height},ship_sizes=[{sizes}],"
        f"ship_values=[{prizes}],num_shots={shots},allow_repeated_shots={repeated_shots},"
        f"loss_multiplier={loss_multiplier:f})"
    )


def _sheriff(
    max_items: int = 3,
    max_bribe: int = 3,
    rounds: int = 4,
    item_value: float = 1,
    item_penalty: float = 2,
    sheriff_penalty: float = 3,
) -> str:
    return (
        f"sheriff(max_items={max_items},max_bribe={max_bribe},num_rounds={rounds},"
        f"item_value={item_value:f},item_penalty={item_penalty:f},"
        f"sheriff_penalty={sheriff_penalty:f})"
    )


# From a built-in game's arguments to the OpenSpiel game with the same infosets and actions, in the
# same order. A game that sets any other argument, apart from its form, has no counterpart.
COUNTERPARTS: dict[str, Callable[..., str]] = {
    "kuhn_poker": lambda players=2: f"kuhn_poker(players={players})",
    "leduc_poker": lambda players=2: f"leduc_poker(players={players})",
    "liars_dice": lambda dice=1, sides=6: f"liars_dice(numdice={dice},dice_sides={sides})",
    "goofspiel": lambda cards=4, prizes="descending": (
        f"goofspiel(num_cards={cards},imp_info=True,points_order={prizes})"
    ),
    "battleship": _battleship,
    "sheriff": _sheriff,
    "matching_pennies": lambda: "matrix_mp",
    "rock_paper_scissors": lambda: "matrix_rps",
    "shapley": lambda: "matrix_shapleys_game",
}


def usual_counterpart(game: Game) -> Any:
    """The OpenSpiel game that ``game`` was read from or is the same as, or its string."""
    tree = game.unlocked.tree
    if tree is not None and isinstance(tree.features, Features):
        return tree.features.spiel_game
    if game.name.startswith(PREFIX):
        return game.name
    with contextlib.suppress(GameError, KeyError, TypeError):
        name, _, arguments = specification.parse(game.name)
        return COUNTERPARTS[name](**{k: v for k, v in arguments.items() if k != "form"})
    raise GameError(
        f"{game.name or 'this game'} has no known counterpart in OpenSpiel; "
        "if one has the same infosets and actions in the same order, pass it as openspiel_game"
    )


def check_same_infosets(game: Game, spiel_game: Any, nodes: Sequence[Node]) -> None:
    """Refuses a game that shares only its shape with ``game``. ``nodes`` are its first player's."""
    if any(game.infosets(0) == tuple(map(naming, nodes)) for naming in namings(spiel_game)):
        return
    usual, own = counterpart(game, usual_counterpart(game))
    ours, theirs = map(namings(usual)[0], own[0]), map(namings(spiel_game)[0], nodes)
    # A conversion to turns puts a line in front of each name.
    if not all(a.endswith(b) or b.endswith(a) for a, b in zip(ours, theirs, strict=True)):
        raise GameError(
            f"the policy is for {spiel_game}, but this game is {usual}; to match their infosets "
            "by position all the same, pass openspiel_game"
        )


def counterpart(game: Game, source: Any) -> tuple[Any, list[list[Node]]]:
    """The OpenSpiel game that ``source`` is or names, and a node of it for each of our rows."""
    if source is None and not game.name.startswith(PREFIX):
        raise GameError("the game was not loaded by an OpenSpiel name; pass openspiel_game")
    import_pyspiel()  # Its absence is no fault of the name.
    try:
        spiel_game = open_game(game.name if source is None else source)
    except GameError as error:
        raise GameError(f"{error}; pass the pyspiel.Game itself as openspiel_game") from None
    ours = [np.sum(mask, axis=1).tolist() for mask in game.legal]
    for naming in namings(spiel_game):
        # A wrong game may be far too large to walk.
        nodes = first_visits(spiel_game, naming, most=sum(map(len, ours)))
        if ours == [[len(node.moves) for node in own] for own in nodes]:
            return spiel_game, nodes
    raise GameError(f"OpenSpiel's {spiel_game} does not have this game's infosets and actions")
