"""Saves and loads policies, and reads locks, in the format that a file's extension names."""

from collections.abc import Collection, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy, check_can_list_names, checked_policy, exact_rows
from jaxgames.errors import GameError, kind_of
from jaxgames.forms.locked.locking import lock
from jaxgames.io import policy_text
from jaxgames.io.arrays import read_npz, write_npz
from jaxgames.io.disk import (
    PathLike,
    atomic_write,
    check_writable,
    naming,
    read_text,
    suffix_of,
    with_plain_line_ends,
)
from jaxgames.io.identity import check_format, check_same_game, make_header
from jaxgames.io.numbers import format_numbers
from jaxgames.policies.tables import by_name, dense_rows, policy_from_table
from jaxgames.tracing import is_visible

POLICY_SUFFIXES = (".json", ".csv", ".npz")


def save_policy(game: Game, policy: Policy, path: PathLike) -> None:
    """Writes a policy to a file, atomically, with the name and the fingerprint of its game.

    Args:
        game: The game that the policy is for.
        policy: The policy. Only ``.npz`` holds a batch.
        path: ``.json`` or ``.csv``, keyed by infoset and action; or ``.npz``, which is compact.

    Raises:
        GameError: The policy does not fit the game, or the file cannot be written.
    """
    with atomic_write(path) as file:
        policy = checked_policy(game, policy)
        if not is_visible(policy):
            raise GameError("a traced policy cannot be stored; do this outside jit and vmap")
        suffix = _suffix_for(game, path, game.batch_shape or policy[0].shape[:-2])
        header, arrays = make_header("policy", game), list(map(np.asarray, game.complete(policy)))
        if suffix == ".npz":
            write_npz(file, header, {f"policy_{p}": rows for p, rows in enumerate(arrays)})
        else:
            table = [by_name(game, p, format_numbers(x).tolist()) for p, x in enumerate(arrays)]
            lines = policy_text.format_json if suffix == ".json" else policy_text.format_csv
            file.writelines(line.encode(errors="backslashreplace") for line in lines(header, table))


def check_policy_path(game: Game, path: PathLike) -> None:
    """Raises now, before a long run, what ``save_policy`` would say of the path after it."""
    with naming(path):
        _suffix_for(game, path, game.batch_shape)
        check_writable(path)


def load_policy(game: Game, path: PathLike) -> Policy:
    """Reads a policy for ``game``, from ``save_policy`` or written by hand.

    Raises:
        GameError: The file is malformed or incomplete, or its fingerprint is another game's.
    """
    with naming(path):
        entries = _read_entries(game, path)
        ordered = [entries.get(player, {}) for player in range(game.num_players)]
        if all(isinstance(entry, np.ndarray) for entry in ordered):
            policy = checked_policy(game, ordered)
        else:
            policy = policy_from_table(game, ordered)
        return tuple(jnp.asarray(exact_rows(game, p, rows)) for p, rows in enumerate(policy))


def read_lock(
    game: Game, path: PathLike, *, players: Collection[int] | None = None
) -> dict[int, Any]:
    """Reads the table for ``lock`` from a file like a policy's, which may leave out any part.

    Args:
        game: The game to lock.
        path: A ``.json``, ``.csv`` or ``.npz`` file.
        players: Whose entries to keep, so that a stored policy can lock just some players.

    Raises:
        GameError: The file is malformed, or does not fit the game.
    """
    with naming(path):
        table = _read_entries(game, path, players)
        if players is not None:
            if absent := [player for player in players if player not in table]:
                raise GameError(f"there is no entry for player {absent[0]!r}")
            table = {player: table[player] for player in players}
        table = {player: _as_lock(game, player, entry) for player, entry in table.items()}
        # Locking here puts the name of the file into any error.
        if not any(rows.any() for rows in lock(game, table).locked):
            raise GameError("the file locks nothing")
        return table


def _suffix_for(game: Game, path: PathLike, batch_shape: tuple[int, ...]) -> str:
    suffix = suffix_of(path, POLICY_SUFFIXES)
    if batch_shape and suffix != ".npz":
        raise GameError(f"{suffix} holds the policy of one game; save a batch as .npz")
    if suffix != ".npz":
        check_can_list_names(game)
    return suffix


def _as_lock(game: Game, player: int, entry: Any) -> Any:
    """A whole policy as an array, where ``lock`` would refuse names that share their rows."""
    count = game.treeplex(player).shape[0]
    merges = game.num_names > sum(own.shape[0] for own in game.treeplexes)
    if merges and isinstance(entry, Mapping) and len(entry) >= count:
        rows = {game.row_named(player, name) for name in entry}
        if rows == set(range(count)) and all(isinstance(x, Mapping) for x in entry.values()):
            return dense_rows(game, player, entry)
    return entry


def _read_entries(
    game: Game, path: PathLike, players: Collection[int] | None = None
) -> dict[int, Any]:
    """Each player's array or table, once the header is found to fit ``game``."""
    if not isinstance(game, Game):
        raise GameError(f"a stored policy needs a compiled Game, not {kind_of(game)}")
    suffix = suffix_of(path, (*POLICY_SUFFIXES, ".tsv"))
    entries: dict[int, Any]
    if suffix == ".npz":
        header, arrays = read_npz(path)
        entries = {p: arrays[f"policy_{p}"] for p in range(len(arrays)) if f"policy_{p}" in arrays}
        if header is None:
            raise GameError("this .npz file is not a stored policy")
    else:
        parse = policy_text.parse_json if suffix == ".json" else policy_text.parse_csv
        header, entries = parse(read_text(path))
    check_format(header, "policy")
    check_same_game(header, game)
    for player in entries:
        game.treeplex(player)
    if suffix in (".csv", ".tsv"):
        entries = {player: _with_game_names(game, player, own) for player, own in entries.items()}
        if header:
            check_can_list_names(game, rows_only=True)
            _check_whole(game, entries, players)
    return entries


def _with_game_names(game: Game, player: int, table: Mapping[str, Any]) -> Mapping[str, Any]:
    """An editor that changes a file's line ends also changes those in its labels."""
    if not any("\r" in label for name, play in table.items() for label in (name, *play)):
        return table
    actions = dict(zip(game.infosets(player), game.actions(player), strict=True))

    def renamed(entries: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
        return {n if n in known else with_plain_line_ends(n): x for n, x in entries.items()}

    plays = renamed(table, actions)
    return {name: renamed(play, actions.get(name, ())) for name, play in plays.items()}


def _check_whole(game: Game, entries: Mapping[int, Any], players: Collection[int] | None) -> None:
    """A CSV file has no closing mark, but ``save_policy`` writes a row for every action."""
    wanted = [player for player in range(game.num_players) if players is None or player in players]
    found = sum(len(play) for player in wanted for play in entries.get(player, {}).values())
    if found < (saved := sum(len(labels) for p in wanted for labels in game.actions(p))):
        raise GameError(
            f"it has only {found:,} of the {saved:,} rows that were saved, so it may be cut off. "
            "If you deleted the others, delete its last four columns too"
        )
