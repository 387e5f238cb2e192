"""What a stored file says of itself and of its game, and the checks on reading it back."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxgames.core.game import Game
from jaxgames.errors import GameError
from jaxgames.tracing import is_visible

VERSION = 1
# A game with parameters has more to store. All else is still written as version 1.
VERSION_WITH_PARAMETERS = 2
# So has one with payoffs that float64 does not hold.
VERSION_WITH_FRACTIONS = 3


def identity(game: Game) -> str:
    """The fingerprint in stored files: a digest of the structure, then one of the numbers.

    The numbers are rounded to float32 first, so that the precision of a run does not matter.
    Locks and the name do not enter it. Stored files hold it, so it must never change.
    """
    game, sha = game.unlocked, hashlib.sha256()
    for _, table in sorted(numbers_of(game).items()):
        with np.errstate(over="ignore", under="ignore"):
            rounded = table.astype("<f4") + np.float32(0)  # Adding 0 turns -0 into 0.
        sha.update(str(table.shape).encode())
        sha.update(rounded.astype("<f4").tobytes())
    return f"{game.fingerprint[:16]}-{sha.hexdigest()[:16]}"


def numbers_of(game: Game) -> dict[str, np.ndarray]:
    """The arrays that complete a game's structure, in the public order."""
    if not is_visible(game):
        raise GameError("a traced game cannot be stored; do this outside jit and vmap")
    return {name: np.asarray(table) for name, table in game.numbers().items()}


def make_header(kind: str, game: Game) -> dict[str, Any]:
    return {
        "format": f"jaxgames {kind}",
        "version": VERSION,
        "game": game.name,
        "fingerprint": identity(game),
    }


def check_format(header: Any, kind: str) -> None:
    """Refuses another kind of file, or a later version. A file written by hand may omit both."""
    if not isinstance(header, Mapping):
        raise GameError("the header is damaged")
    if (found := header.get("format", f"jaxgames {kind}")) != f"jaxgames {kind}":
        raise GameError(f"expected a {kind}, but the format of this file is {found!r}")
    latest = VERSION_WITH_FRACTIONS if kind == "game" else VERSION
    known = [text for n in range(1, latest + 1) for text in (n, str(n), f"{n}.0")]
    if (version := header.get("version", VERSION)) not in known:
        raise GameError(
            f"this file has version {version!r}, and this release reads a {kind} only up to "
            f"version {latest}; upgrade jaxgames"
        )


def check_same_game(header: Mapping[str, Any], game: Game) -> None:
    """Refuses a policy that was stored for another game."""
    if "fingerprint" not in header or (stored := str(header["fingerprint"])) == identity(game):
        return
    cause = "the payoffs or probabilities differ"
    if not stored.startswith(game.unlocked.fingerprint[:16]):
        cause = "the moves or names differ" + game.unlocked.way_to_a_stored_game
    raise GameError(
        f"this policy is for {_called(header.get('game'))} (fingerprint {stored}), not for "
        f"{_called(game.name)} (fingerprint {identity(game)}): {cause}"
    )


def _called(name: object) -> str:
    return f"the game {name!r}" if name else "a game without a name"
