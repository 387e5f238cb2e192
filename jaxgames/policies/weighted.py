"""The policy of a large public game, held as the vectors that it is in proportion to."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.batching import is_same_game, over_batch
from jaxgames.core.deferred import DeferredPolicy, Index, rows_of
from jaxgames.core.game import Game, RowReader
from jaxgames.core.programs import run_compiled
from jaxgames.layouts.streets import Order
from jaxgames.sweeps import vectors
from jaxgames.sweeps.vectors import Vectors

Rows = Float[np.ndarray, "... A"]


class Weights(NamedTuple):
    """A game with a regular layout, and per player a vector that is nowhere negative."""

    game: Game
    vectors: Vectors


class WeightedPolicy(DeferredPolicy):
    """It shares its numbers with the solver's state that they come from."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def __reduce__(self) -> tuple[Any, ...]:
        return WeightedPolicy, (self.weights,)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        game = self.weights.game
        return tuple(game.batch_shape + own.shape for own in game.treeplexes)

    def build(self, player: int) -> Float[Array, "I A"]:
        return run_compiled(_dense, self.weights, player=player)

    def rows(self, player: int, index: Index) -> Rows:
        return self._completed(player, index)

    @functools.cached_property
    def _completed(self) -> RowReader:
        game, orders = self.weights.game, _orders(self.weights.game)
        weights, dtype = list(map(np.asarray, self.weights.vectors)), game.dtype

        def read(player: int, index: Index) -> Rows:
            order, vector = orders[player], weights[player]
            if isinstance(index, slice):
                index = range(order.shape[0])[index]  # type: ignore[assignment]
            if isinstance(index, range) and index.step == 1 and index.start >= len(order.head):
                return _run_of_rows(order, vector, index, dtype)
            slots = order.slots_of(np.asarray(index, int) % order.shape[0])
            return _proportional(vector[slots].astype(dtype), slots >= 0, -1)

        return game.complete_rows(read)


def vectors_of(game: Game, policy: Sequence[Any]) -> Vectors:
    """What one game's policy is in proportion to. It runs on the host, a board at a time."""
    if isinstance(policy, WeightedPolicy):
        own = policy.weights.game
        # Rows that were locked hold no weights.
        if (own is own.unlocked and own.structure == game.unlocked.structure) or is_same_game(
            own, game
        ):
            return policy.weights.vectors
    found: list[Any] = []
    for player, order in enumerate(_orders(game)):
        vector, head = np.zeros(order.streets[-1].stop, game.dtype), order.head
        vector[head[head >= 0]] = rows_of(policy, player, slice(len(head)))[head >= 0]
        if (tail := order.tail) and (count := len(tail.decisions) * tail.hands):
            legal = tail.action_rows >= 0
            for board, part in enumerate(_tail_of(order, vector)):
                start = len(head) + board * count
                rows = rows_of(policy, player, slice(start, start + count))
                by_action = rows.reshape(len(legal), tail.hands, -1).swapaxes(1, 2)
                part[tail.action_rows[legal]] = by_action[legal]
        found.append(vector)
    return Vectors(found)


def _dense(weights: Weights, *, player: int) -> Float[Array, "*batch I A"]:
    def one(game: Game, weights: Vectors) -> Array:
        own = [vectors.normalize(game, p, x.astype(game.dtype)) for p, x in enumerate(weights)]
        return game.complete(vectors.dense_policy(game, own))[player]

    return over_batch(one, tuple(weights), (weights.game.batch_shape,) * 2)


def _orders(game: Any) -> list[Order]:
    return [own.order for own in game.unlocked.treeplexes]


def _tail_of(order: Order, vector: np.ndarray) -> Float[np.ndarray, "B R H"]:
    tail = order.streets[-1]
    return vector[tail.place.start : tail.stop - tail.spare].reshape(-1, *tail.place.shape)


def _run_of_rows(order: Order, vector: np.ndarray, rows: range, dtype: np.dtype) -> Rows:
    """Whole boards are read along their hands, which is many times quicker than by an index."""
    tail, actions = order.streets[-1], order.shape[1]
    count = max(len(tail.decisions) * tail.hands, 1)
    first, skipped = divmod(rows.start - len(order.head), count)
    boards = _tail_of(order, vector)[first : first - (-(skipped + len(rows)) // count)]
    weights = np.moveaxis(boards[:, tail.action_rows.T].astype(dtype, copy=False), 1, 0)
    shares = _proportional(weights, tail.action_rows.T[:, None, :, None] >= 0, 0)
    return np.stack(list(shares), axis=-1).reshape(-1, actions)[skipped : skipped + len(rows)]


def _proportional(weights: np.ndarray, legal: np.ndarray, axis: int) -> np.ndarray:
    """``sweeps.normalize`` in NumPy. It writes over the weights."""
    weights *= legal
    weights += legal & (weights.sum(axis, keepdims=True) == 0)
    weights /= weights.sum(axis, keepdims=True)
    return weights
