"""A saved solve: one file with a spot, its locks, a policy, and what that policy wins. Host side.

Saving and looking go a board at a time. The file also has each hand's values at the deals, so that
a node's table needs nothing from the streets after it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import numpy as np
from jaxtyping import Float

from jaxgames.core.deferred import DeferredPolicy
from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy
from jaxgames.errors import GameError
from jaxgames.io.stored import SOLVE, check_format, game_header, is_solve, make_header, pack_game
from jaxgames.io.streams import OpenFile, Stream, StreamedArray, write_streams
from jaxgames.poker.measures import Measures, keep_measures
from jaxgames.poker.playing import Play
from jaxgames.poker.showdowns import as_holdem


class SavedPolicy(DeferredPolicy):
    """A policy that is read from its file when it is needed."""

    def __init__(self, tables: Sequence[StreamedArray], dtype: np.dtype) -> None:
        self._tables, self._dtype = tables, dtype

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process cannot be sure to find the same file.
        return tuple, (list(self),)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(table.shape for table in self._tables)

    def rows(self, player: int, index: Any) -> Float[np.ndarray, "... A"]:
        return self._tables[player][index].astype(self._dtype, copy=False)


def write_solve(file: IO[bytes], game: Game, policy: Policy) -> None:
    play = Play(game, policy)
    measures, dtype = play.measures(), game.dtype
    streams = {
        f"policy_{player}": Stream(own.shape, dtype, play.rows.in_order(player))
        for player, own in enumerate(game.treeplexes)
    }
    for key, values in measures.at_deals.items():
        boards = map(values.__getitem__, np.arange(values.shape[0])[:, None])
        streams[_name_at_deals(*key)] = Stream(values.shape, dtype, boards)
    spot, arrays = pack_game(game)
    header = make_header(SOLVE, game) | {
        "spot": spot,
        "values": measures.values.tolist(),
        "deviation_gains": measures.gains.tolist(),
        "nash_conv": float(measures.gains.sum()),
    }
    write_streams(file, header, arrays, streams)


def read_solve(file: OpenFile, unpack: Callable[..., Game]) -> tuple[Game, SavedPolicy]:
    """``unpack`` makes a game from its header and arrays."""
    if file.header is None or not is_solve(file.header):
        raise GameError(
            "this is not a saved solve of a poker spot; a file with just a policy also needs its "
            "game"
        )
    check_format(file.header, SOLVE)
    file.check_unchanged()
    game: Any = unpack(game_header(file.header), file.arrays)
    if as_holdem(game) is None:
        raise GameError("the file is damaged: its game is not a poker spot")
    tables, at_deals = [], {}
    for player, own in enumerate(game.unlocked.treeplexes):
        tables.append(StreamedArray(file, f"policy_{player}", own.shape))
        for number, street in enumerate(own.order.streets[:-1]):
            shape = street.count, len(street.deals), street.hands
            at_deals[player, number] = StreamedArray(file, _name_at_deals(player, number), shape)
    policy = SavedPolicy(tables, game.dtype)
    # Whoever opens a file in a wider float type wants figures that are as precise.
    if tables[0].dtype.itemsize >= game.dtype.itemsize:
        values, gains = (_pair(file.header, key, game) for key in ("values", "deviation_gains"))
        keep_measures(policy, Measures(game, values, gains, at_deals, has_locks=True))
    return game, policy


def _name_at_deals(player: int, street: int) -> str:
    return f"deal_values_{player}_{street}"


def _pair(header: Mapping[str, Any], key: str, game: Game) -> Float[np.ndarray, " 2"]:
    match header.get(key):
        case [float(), float()] as pair if np.isfinite(pair).all():
            return np.array(pair, game.dtype)
    raise GameError(f"the file is damaged: its {key} are not two numbers")
