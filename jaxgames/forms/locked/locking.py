"""From a table of locks, keyed by name, to a locked game. Host side."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.core.game import Game, check_is_game
from jaxgames.core.numbers import check_distributions, finite_array
from jaxgames.core.policy_checks import TOLERANCE, checked_rows, exact_rows, place_among, rescaled
from jaxgames.errors import GameError, unknown_name
from jaxgames.forms.locked.feasibility import check_frequencies
from jaxgames.forms.locked.game import LockedGame
from jaxgames.forms.locked.plays import OVERALL, UNIFORM, Decision, Play
from jaxgames.forms.locked.sites import Sites
from jaxgames.forms.locked.skeleton import Quotas, site_of
from jaxgames.forms.locked.structure import Locks, locked_structure
from jaxgames.tracing import is_traced

_WHAT = "the locked probabilities"

Rows = Float[np.ndarray | Array, "*_batch _ _"]


class Entry(NamedTuple):
    """A play at some infosets with the same actions."""

    rows: Int[np.ndarray, " n"]
    play: Play


def lock(game: Game, table: Mapping[int, Any] | Sequence[Any]) -> LockedGame:
    """Fixes the play at some infosets, wholly or in part, and leaves the other decisions free.

    Solvers and metrics take the result like any game. Its policies have the shape of those of
    ``game``, solvers return them with the locked rows filled in, and NashConv counts only what
    the free choices could gain.

    Args:
        game: A game of any form, or a batch. If it is locked already, the new locks are added.
        table: Per player, as a mapping or a sequence: ``{infoset: play}``; or, to lock the whole
            player, an array ``[I, A]`` or ``"uniform"``; or None. A play is
            ``{action: probability}``, one probability per action, an action's label, or
            ``"uniform"``. ``{"each": {action: probability}}`` leaves the actions that it does not
            name to the solver. In hold'em an infoset may be a range of hands, and
            ``{"overall": {action: frequency}}`` also leaves it to the solver which of them take
            an action. A probability may be text such as ``"60%"``, or a tracer. Later entries
            override earlier ones of their kind.

    Returns:
        The locked game. ``base`` is the game without locks, and ``locked[p]`` marks the rows with
        a fixed probability.

    Raises:
        GameError: A name is unknown, a play is not a distribution, or the other locks rule a
            frequency out. A traced play that is no distribution gives NaN.
    """
    check_is_game(game)
    base, entries = game.unlocked, dict(_by_player(game, table))
    locks, quotas = [], []
    for player, own in enumerate(base.treeplexes):
        old, old_quotas = _present(game, player)
        if (entry := entries.get(player)) is None or isinstance(entry, Mapping):
            each, overall = _entries(base, player, entry or {})
            locks.append(_merged([old, _locks_of(base, player, each)]))
            quotas.append(_merged_quotas(base, player, old_quotas, overall))
        else:
            everywhere = Locks.whole(own, np.arange(own.shape[0], dtype=np.int32))
            locks.append((everywhere, _all_rows(base, player, entry)))
            quotas.append(_no_quotas(base, player))
    if not any(len(own.sizes) for own, _ in quotas):
        quotas = []
    structure = locked_structure(base.structure, [x for x, _ in locks], [x for x, _ in quotas])
    locked = LockedGame.on_base(structure, base, [x for _, x in locks], [x for _, x in quotas])
    check_frequencies(locked)
    return locked


def _by_player(game: Game, table: Any) -> Iterator[tuple[int, Any]]:
    is_list = isinstance(table, list | tuple) and len(table) == game.num_players
    if not (is_list or isinstance(table, Mapping)):
        raise GameError(
            "locks are given per player, as {player: {infoset: {action: probability}}} or as a "
            f"list of {game.num_players} entries"
        )
    for player, entry in enumerate(table) if is_list else table.items():
        game.treeplex(player)
        yield int(player), entry


def _all_rows(game: Game, player: int, entry: Any) -> Rows:
    own = game.treeplex(player)
    if isinstance(entry, str):
        if entry != UNIFORM:
            raise unknown_name(f"play for all of player {player}:", entry, [UNIFORM])
        return own.uniform(game.dtype)
    rows = finite_array(entry, f"{_WHAT} of player {player}")
    if rows.shape not in (own.shape, game.batch_shape + own.shape):
        raise GameError(
            f"to lock all of player {player}, give an array of shape {list(own.shape)} "
            f"(infosets, actions), not {list(rows.shape)}"
        )
    rows = checked_rows(game, player, rows, _WHAT)
    if is_traced(rows):
        return rescaled(rows * own.legal, game.dtype)
    return exact_rows(game, player, rows)


def _present(game: Game, player: int) -> tuple[tuple[Locks, Rows], tuple[Quotas, Rows]]:
    """The locks and the quotas that a game has already."""
    none = Locks.whole(game.treeplexes[player])
    if not isinstance(game, LockedGame):
        return (none, np.zeros(none.free.shape, game.dtype)), _no_quotas(game, player)
    locks = game.structure.locks[player], game.plays[player]
    if not game.frequencies:
        return locks, _no_quotas(game, player)
    return locks, (game.structure.quotas[player], game.frequencies[player])


def _no_quotas(game: Game, player: int) -> tuple[Quotas, Rows]:
    width = game.treeplexes[player].shape[1]
    return Quotas.of([], [], width), np.zeros((0, width), game.dtype)


def _entries(game: Any, player: int, plays: Mapping[Any, Any]) -> tuple[list[Entry], list[Entry]]:
    """The locks on each infoset, and those on whole ranges."""
    own, each, overall = game.treeplexes[player], [], []
    lines: Any = getattr(getattr(game, "names", None), "lines", None) if plays else None

    def shorthand(row: int, word: str) -> Sequence[int]:
        return lines.actions_named(site_of(game.treeplexes, player, row).node, word)

    for key, play in plays.items():
        rows = np.asarray(game.select_infosets(player, str(key)), np.int32)
        if not len(rows):
            continue
        decision = Decision(f"information set {key!r} of player {player}", own.labels_at(rows[0]))
        if lines:
            decision = decision._replace(shorthand=functools.partial(shorthand, rows[0]))
        on_each, on_all = decision.read(play)
        if on_all and not lines:
            raise GameError(
                f"{decision.place} has an {OVERALL!r} lock, which is for a range of hands in "
                "hold'em, in factored form; for one information set, use 'each'"
            )
        each += [Entry(rows, on_each)] if on_each else []
        overall += [Entry(rows, on_all)] if on_all else []
    return each, overall


def _locks_of(game: Game, player: int, entries: Sequence[Entry]) -> tuple[Locks, Rows]:
    """With a row for each infoset of each entry, in the order given."""
    free = np.zeros((len(entries), game.treeplexes[player].shape[1]), bool)
    for marks, entry in zip(free, entries, strict=True):
        marks[[action for group in entry.play.groups for action in group]] = True
    rows = np.concatenate([np.zeros(0, np.int32), *(entry.rows for entry in entries)])
    source = np.repeat(np.arange(len(entries)), [len(entry.rows) for entry in entries])
    return Locks(rows, free[source]), _table(game, player, entries)[source]


def _table(game: Game, player: int, entries: Sequence[Entry]) -> Rows:
    """The checked probabilities of each entry."""
    width, given = game.treeplexes[player].shape[1], [x.play.probabilities for x in entries]
    padded = [[*own, *[0.0] * (width - len(own))] for own in given]
    typed = jnp.array(padded, game.dtype) if is_traced(padded) else np.reshape(padded, (-1, width))
    legal = np.arange(width) < np.reshape([*map(len, given)], (-1, 1))
    place = place_among(game, player, [entry.rows[0] for entry in entries], _WHAT)
    typed = check_distributions(typed, legal, place, TOLERANCE)
    return rescaled(typed, game.dtype).astype(game.dtype)


def _merged(parts: Sequence[tuple[Locks, Rows]]) -> tuple[Locks, Rows]:
    """The last lock on each infoset, in the order of the infosets."""
    rows, free = (np.concatenate(x) for x in zip(*(own for own, _ in parts), strict=True))
    last = len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]
    return Locks(rows[last], free[last]), _joined([plays for _, plays in parts])[..., last, :]


def _merged_quotas(
    game: Any, player: int, old: tuple[Quotas, Rows], entries: Sequence[Entry]
) -> tuple[Quotas, Rows]:
    """One quota for each board of each entry. It replaces an earlier one for the same hands."""
    own = game.treeplexes[player]
    pairs = enumerate(zip(old[0].members, old[0].groups, strict=True))
    found = {int(rows[0]): (rows, groups, k) for k, (rows, groups) in pairs}
    for k, entry in enumerate(entries, len(found)):
        groups = np.full(own.shape[1], -1)
        for actions in entry.play.groups:
            groups[[*actions]] = min(actions)
        for members in Sites.of(own, entry.rows).members:
            rows = entry.rows[np.unique(members[members >= 0])]
            if int(rows[0]) in found and not np.array_equal(found[int(rows[0])][0], rows):
                raise _overlap(game, player, rows[0])
            found[int(rows[0])] = rows, groups, k
    kept = [found[first] for first in sorted(found)]
    quotas = Quotas.of([x[0] for x in kept], [x[1] for x in kept], own.shape[1])
    rows, counts = np.unique(quotas.rows, return_counts=True)
    if (counts > 1).any():
        raise _overlap(game, player, rows[counts.argmax()])
    wanted = _joined([old[1], _table(game, player, entries)])
    return quotas, wanted[..., np.array([x[2] for x in kept], int), :]


def _overlap(game: Game, player: int, row: int) -> GameError:
    return GameError(
        f"{game.infoset_name(player, row)!r} of player {player} is in two {OVERALL!r} locks with "
        "different ranges; at one node, give them the same range or ranges that share no hand"
    )


def _joined(tables: Sequence[Rows]) -> Rows:
    xp: Any = jnp if is_traced(tables) else np
    batch = np.broadcast_shapes(*(table.shape[:-2] for table in tables))
    return xp.concatenate([xp.broadcast_to(x, batch + x.shape[-2:]) for x in tables], axis=-2)
