"""What a form may offer beyond ``Game``. It has an ability as soon as it defines its members."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, cast, runtime_checkable

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgames.core.cuts import Cut
from jaxgames.core.environment import TabularEnvironment
from jaxgames.core.game import Game
from jaxgames.errors import GameError

Ability = TypeVar("Ability")


@runtime_checkable
class ListsTerminals(Protocol):
    """Gives the sequence form, and with it reduced normal forms and the exact methods."""

    def terminal_sequences(self) -> Int[np.ndarray, "P Z"]:
        """Each player's last public sequence at each terminal."""

    def weighted_terminals(self) -> tuple[Float[Array, "P Z"], Float[Array, " Z"]]:
        """The payoffs at each terminal of one game, and the probability that chance leads there."""


@runtime_checkable
class Prunable(Protocol):
    """Gives the removal of dominated actions."""

    def restricted(self, kept: Sequence[Bool[np.ndarray, "_ _"]], name: str) -> Game:
        """One game with only the ``kept`` actions, and only the infosets to which they lead.

        Every infoset must keep an action, and a locked one all of them.
        """


@runtime_checkable
class HasSubgames(Protocol):
    """Gives ``subgame`` and ``resolve``."""

    def cut(self, player: int, infoset: Any, sizes: Mapping[str, Any]) -> Cut:
        """Where the subgame that holds an infoset lies, for the arguments of ``subgame``."""


@runtime_checkable
class Playable(Protocol):
    """Gives ``play`` and the learners."""

    def build_environment(self) -> TabularEnvironment:
        """One game as something to be played by sampling."""


@runtime_checkable
class Storable(Protocol):
    """Gives ``save_game`` to .npz. A class method ``from_stored(structure, arrays)`` undoes it."""

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The structure as data that JSON can hold, and arrays by name."""


@runtime_checkable
class HasLongHistories(Protocol):
    """Keeps best responses right where the probability of a history may underflow."""

    def deep_reach(self) -> tuple[Float[Array, " Z"], Int[Array, " Z"]] | None:
        """The reach of chance at each terminal, as a fraction and a power of two.

        It is None if this game's histories are short.
        """


@runtime_checkable
class SharesRows(Protocol):
    """Merges equivalent infosets, so that several names lead to one row."""

    def count_names(self) -> int: ...
    def rows_by_name(self, player: int) -> Mapping[str, int]: ...
    def row_named(self, player: int, name: str) -> int | None: ...


_REFUSALS: dict[Any, str] = {
    HasSubgames: "has no subgames",
    Playable: "cannot be played by sampling; use an exact solver",
    Storable: "cannot be stored",
}


# As a callable, since mypy takes no protocol for a ``type``.
def need(game: Game, ability: Callable[..., Ability]) -> Ability:
    """The game as one that has an ability, or else an error that names its form."""
    if isinstance(game, cast(type, ability)):
        return cast(Ability, game)
    if ability in _REFUSALS:
        raise GameError(f"a {game.form} game {_REFUSALS[ability]}")
    raise game.no_table("terminal")


def sequences_at_terminals(game: Game) -> Int[np.ndarray, "P Z"]:
    """That of ``ListsTerminals``. Any other form says here how to get a tree."""
    return need(game, ListsTerminals).terminal_sequences()


def deep_reach(game: Game) -> tuple[Float[Array, " Z"], Int[Array, " Z"]] | None:
    """That of ``HasLongHistories``, and None for any other form."""
    return game.deep_reach() if isinstance(game, HasLongHistories) else None


def rows_by_name(game: Game, player: int) -> Mapping[str, int]:
    """The row of every infoset."""
    base = game.unlocked
    return (
        base.rows_by_name(player) if isinstance(base, SharesRows) else base.treeplex(player).row_of
    )


def row_finder(game: Game, player: int) -> Callable[[str], int | None]:
    """A function that gives the row of one infoset, or None, without listing all names."""
    if isinstance(base := game.unlocked, SharesRows):
        return functools.partial(base.row_named, player)
    return base.treeplex(player).row_of.get


def count_names(game: Game) -> int:
    """How many entries ``rows_by_name`` has, for all players together."""
    if isinstance(base := game.unlocked, SharesRows):
        return base.count_names()
    return sum(own.shape[0] for own in base.treeplexes)


def is_divisible(game: object) -> bool:
    """Whether the sweeps take one game in pieces, which save memory and which devices share."""
    return getattr(game, "is_divisible", False)


def is_spot(game: object) -> bool:
    """Whether this is a game from ``poker.postflop``, which may be locked. Those have a kernel."""
    return getattr(getattr(game, "unlocked", game), "is_spot", False)


def way_to_a_stored_game(game: object) -> str:
    """What an error adds, where a stored policy or run is for other moves than this game has."""
    return getattr(getattr(game, "unlocked", game), "way_to_a_stored_game", "")
