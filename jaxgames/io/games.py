"""Reads and saves games, in the format that a file's extension names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxgames.core.game import Game, check_is_game
from jaxgames.core.given import given_numbers, remembering
from jaxgames.errors import GameError
from jaxgames.forms.normal.game import normal_form
from jaxgames.forms.tree.game import compile_description
from jaxgames.io.csv_tables import parse_csv, write_csv
from jaxgames.io.disk import (
    GAME_SUFFIXES,
    PathLike,
    atomic_write,
    naming,
    read_npy,
    read_npz,
    read_text,
    suffix_of,
    write_npz,
)
from jaxgames.io.gambit.efg import format_efg, parse_efg
from jaxgames.io.gambit.nfg import format_nfg_outcomes, format_nfg_payoffs, parse_nfg
from jaxgames.io.stored import pack_game, with_heading
from jaxgames.io.tables import PayoffTable, table_of_array, table_of_arrays
from jaxgames.normal_forms.rationals import as_floats
from jaxgames.normal_forms.reduced import reduced_normal_form
from jaxgames.rules.tree import Description, Heading


def read_file(path: PathLike, max_nodes: int, unpack: Callable[..., Game], **reading: Any) -> Game:
    """Reads a game. ``unpack`` makes one that we stored from its header and arrays."""
    with naming(path):
        name = Path(path).name
        match suffix_of(path, (*GAME_SUFFIXES, ".tsv")):
            case ".efg":
                description, heading = parse_efg(read_text(path), name, max_nodes)
                return with_heading(compile_description(description), heading)
            case ".nfg":
                table = parse_nfg(read_text(path))
            case ".npy":
                table = table_of_array(read_npy(path))
            case ".npz":
                header, arrays = read_npz(path, streamed=False)
                if header is not None:
                    return unpack(header, arrays)
                table = table_of_arrays(arrays)
            case _:
                table = parse_csv(read_text(path, newline=""), **reading)
        game = normal_form(table.payoffs.astype(float), actions=table.labels, name=name)
        return with_heading(remembering(game, payoffs=table.payoffs), table.heading)


def save_game(game: Game, path: PathLike, *, outcomes: bool = False) -> None:
    """Writes a game to a file, atomically.

    Args:
        game: The game. Only ``.npz`` holds a batch, a factored game, locks or parameters.
        path: ``.npz`` stores the compiled game, and ``.efg`` its tree. ``.nfg``, ``.npy`` and
            ``.csv`` (two players) store a table: of a tree, its reduced normal form.
        outcomes: Whether an ``.nfg`` file takes the outcome form, in which Gambit shows the
            labels, and not the payoff form, which OpenSpiel reads too.

    Raises:
        GameError: The format cannot hold the game, or the file cannot be written.
    """
    with atomic_write(path) as file:
        suffix = suffix_of(path, GAME_SUFFIXES)
        _check_fit(game, suffix, outcomes)
        match suffix:
            case ".npz":
                write_npz(file, *pack_game(game))
            case ".npy":
                table = _as_table(game)
                table = table._replace(payoffs=table.payoffs.astype(float))
                np.save(file, table.payoffs[0] if table.is_zero_sum_matrix else table.payoffs)
            case ".csv":
                write_csv(file, _as_table(game))
            case ".efg":
                file.writelines(map(str.encode, format_efg(_as_tree(game), _heading(game))))
            case ".nfg":
                format_nfg = format_nfg_outcomes if outcomes else format_nfg_payoffs
                file.writelines(map(str.encode, format_nfg(_as_table(game), _heading(game))))


def _check_fit(game: Game, suffix: str, outcomes: bool) -> None:
    check_is_game(game)
    if outcomes and suffix != ".nfg":
        raise GameError("only an .nfg file has an outcome form")
    if suffix == ".npz":
        return
    if game.batch_shape:
        raise GameError(f"{suffix} holds one game; save a batch as .npz")
    if game.unlocked is not game:
        raise GameError(f"{suffix} holds no locks; save the game as .npz, or save its base")
    if game.action_masks is not None:
        raise GameError(f"{suffix} holds no padding; use .npz, or save the game that was padded")
    if game.tree is None and not game.is_normal_form:
        raise GameError(f"{suffix} holds no {game.form} game; use .npz, or {game.way_to_a_tree}")
    if suffix == ".csv" and game.num_players != 2:
        raise GameError(f".csv holds a game of 2 players, not {game.num_players}; use .nfg")
    if suffix == ".npy" and game.num_players == 1:
        raise GameError("one player's payoffs in .npy would be read as a matrix; use .nfg")


def _heading(game: Game) -> Heading:
    title, players, comment = game.structure.heading
    players = players or tuple(f"Player {player + 1}" for player in range(game.num_players))
    return Heading(title or game.name, players, comment)


def _as_tree(game: Game) -> Description:
    if game.tree is not None:
        given = given_numbers(game)
        return Description(game.tree, as_floats(given["payoffs"]), given["chance"])
    return _as_table(game).as_tree(tuple(own.names[0] for own in game.treeplexes))


def _as_table(game: Game) -> PayoffTable:
    """With the numbers that the exact methods see."""
    game = reduced_normal_form(game)
    labels = tuple(game.actions(player)[0] for player in range(game.num_players))
    return PayoffTable(as_floats(given_numbers(game)["payoffs"]), labels)
