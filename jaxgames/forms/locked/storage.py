"""Locks as the arrays of a stored game. No fingerprint covers them, so they are checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxgames.core.abilities import Storable, need
from jaxgames.core.game import FORMS, Game
from jaxgames.core.numbers import check_distributions
from jaxgames.core.policy_checks import TOLERANCE
from jaxgames.errors import GameError
from jaxgames.forms.locked.skeleton import Quotas, site_of
from jaxgames.forms.locked.structure import Locks, legal_at, locked_structure

Arrays = Mapping[str, np.ndarray]

_LOCK_NAMES = "rows", "free", "plays"
_QUOTA_NAMES = "quota_rows", "quota_sizes", "quota_groups", "frequencies"


def stored_arrays(game: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """``to_stored`` for a locked game."""
    structure, arrays = need(game.base, Storable).to_stored()
    for names, statics, numbers in (
        (_LOCK_NAMES, game.structure.locks, game.plays),
        (_QUOTA_NAMES, game.structure.quotas, game.frequencies),
    ):
        for player, (static, table) in enumerate(zip(statics, numbers, strict=True)):
            pairs = zip(names, (*static, table), strict=True)
            arrays |= {f"locked_{name}_{player}": array for name, array in pairs}
    return structure, arrays


def with_stored_locks(game: Game, arrays: Arrays) -> Game:
    """Adds the locks among a file's arrays."""
    if not any(name.startswith("locked_") for name in arrays):
        return game
    players = range(game.num_players)
    locks, plays = zip(*(_locks(game, player, arrays) for player in players), strict=True)
    has_quotas = any(name.startswith(("locked_quota", "locked_freq")) for name in arrays)
    quotas = [_quotas(game, player, arrays) for player in players if has_quotas]
    structure = locked_structure(game.structure, locks, [own for own, _ in quotas])
    return FORMS["locked"].on_base(structure, game, plays, [own for _, own in quotas])


def _locks(game: Game, player: int, arrays: Arrays) -> tuple[Locks, np.ndarray]:
    own = game.treeplexes[player]
    if (mask := arrays.get(f"locked_{player}")) is not None:  # Earlier versions hold every row.
        table = arrays[f"locked_policy_{player}"]
        fits = mask.shape == own.shape[:1] and table.shape == game.batch_shape + own.shape
        _check(fits and mask.dtype == bool and not table.any(where=~mask[:, None]))
        (rows, free), plays = Locks.whole(own, np.flatnonzero(mask)), table[..., mask, :]
    else:
        rows, free, plays = (arrays[f"locked_{name}_{player}"] for name in _LOCK_NAMES)
    legal = _legal(game, player, rows, plays)
    _check(bool((np.diff(rows) > 0).all()) and free.shape == legal.shape and free.dtype == bool)
    _check(not (free & ~legal).any())
    return Locks(rows.astype(np.int32), free), plays


def _quotas(game: Any, player: int, arrays: Arrays) -> tuple[Quotas, np.ndarray]:
    rows, sizes, groups, wanted = (arrays[f"locked_{name}_{player}"] for name in _QUOTA_NAMES)
    _check(hasattr(getattr(game, "names", None), "lines"))
    _check(
        sizes.ndim == 1 and (sizes > 0).all() and len(np.unique(rows)) == sizes.sum() == len(rows)
    )
    quotas = Quotas(rows, sizes, groups)
    firsts = rows[np.cumsum(sizes) - sizes]
    _check(
        groups.dtype.kind == "i"
        and np.array_equal(groups >= 0, _legal(game, player, firsts, wanted))
    )
    for members in quotas.members:
        _, node, board = site_of(game.treeplexes, player, members[0])
        _check(np.isin(members, game.treeplexes[player].rows_at(node, board)).all())
    return quotas, wanted


def _legal(game: Game, player: int, rows: np.ndarray, plays: np.ndarray) -> np.ndarray:
    """The legal actions at some rows, once it is known that the plays are distributions there."""
    own = game.treeplexes[player]
    _check(
        rows.ndim == 1 and rows.dtype.kind == "i" and ((rows >= 0) & (rows < own.shape[0])).all()
    )
    legal = legal_at(own, rows)
    _check(plays.shape == game.batch_shape + legal.shape)
    check_distributions(plays, legal, lambda _: "its locks", TOLERANCE)
    return legal


def _check(fits: Any) -> None:
    if not fits:
        raise GameError("the file is damaged: its locks do not fit its game")
