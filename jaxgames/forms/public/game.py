"""What all public games share. An infoset's name is a hand, and the line from the start of play."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.game import Game
from jaxgames.errors import GameError
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.forms.public.treeplex import PublicTreeplex
from jaxgames.rules.tree import Labels


class PublicGame(Game):
    """A subgame's names are those of its game. It also takes them without the line to its root."""

    structure: PublicStructure

    @property
    def shown(self) -> Labels:
        """The public cards at the root, in the order of dealing."""
        return ()

    def local_names(self, player: int) -> PublicTreeplex:
        """What names the player's infosets by the line from the root of this game."""
        self.treeplex(player)
        return self.structure.treeplexes[player]

    def infosets(self, player: int) -> Labels:
        return self._in_full(self.local_names(player).names)

    def infoset_name(self, player: int, row: int) -> str:
        return self._in_full([self.local_names(player).name_at(row)])[0]

    def rows_by_name(self, player: int) -> Mapping[str, int]:
        return {name: row for row, name in enumerate(self.infosets(player))}

    def row_named(self, player: int, name: str) -> int | None:
        return self.local_names(player).row_of.get(self._local(name))

    def select_infosets(self, player: int, pattern: str) -> Sequence[int]:
        return super().select_infosets(player, self._local(pattern))

    def _in_full(self, names: Sequence[str]) -> Labels:
        if not self.structure.line:
            return tuple(names)
        line = self.structure.spoken_line(self.shown)
        parts = (name.partition(" ") for name in names)
        return tuple(f"{hand}{line}{space}{later}" for hand, space, later in parts)

    def _local(self, name: str) -> str:
        if not self.structure.line:
            return name
        hand, *words = name.split(" ")
        return " ".join([hand, *self.structure.from_root(words, self.shown)])


def batch_with_ranges(game: Game, ranges: Float[Array, "... 2 H"]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(ranges.shape[:-2], game.batch_shape)
    except ValueError:
        raise GameError(
            f"a batch {list(ranges.shape[:-2])} of ranges does not match a batch "
            f"{list(game.batch_shape)} of games"
        ) from None
