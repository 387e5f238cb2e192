"""Normal-form games of different shapes, padded into one batch."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgames.core.batching import stack_given
from jaxgames.core.game import Game, register_form
from jaxgames.core.given import given_numbers, remembering
from jaxgames.core.numbers import check_batch_fits
from jaxgames.core.structure import Treeplex
from jaxgames.errors import GameError
from jaxgames.forms.normal.game import NormalFormGame, normal_form, zero_sum
from jaxgames.layouts.blocks import BlockLayout
from jaxgames.layouts.gathers import with_lanes
from jaxgames.layouts.layout import Columns, Fold, Legal, Report, Vector
from jaxgames.sweeps.vectors import proportional
from jaxgames.tracing import is_visible


class MaskedLayout(BlockLayout):
    """``base``, whose rules see the actions from ``count`` on as illegal."""

    def __init__(self, base: Any, count: Int[Array, "*L"]) -> None:
        super().__init__(base.tables)
        self.count = count

    def uniform(self, dtype: np.dtype) -> Vector:
        return self.per_infoset(proportional, jnp.ones(self.size, dtype))

    def per_infoset(self, function: Callable[..., Array], *vectors: Vector) -> Vector:
        # The empty sequence is the first action of an infoset of its own, so it stays legal.
        return super().per_infoset(self._narrowed(function), *vectors)

    def up(self, fold: Fold, report: Report, values: Vector, *others: Vector) -> Vector:
        return super().up(self._narrowed(fold), report, values, *others)

    def to_dense(self, vector: Vector) -> Float[Array, "I A *L"]:
        dense = super().to_dense(vector)
        return jnp.where(self._exists(np.arange(dense.shape[1])[None], dense.ndim), dense, 0)

    def _narrowed(self, rule: Callable[..., Array]) -> Callable[..., Array]:
        def narrowed(legal: Legal, first: Columns, *rest: Columns) -> Array:
            exists = self._exists(np.arange(len(legal))[:, None], first.ndim)
            return rule(with_lanes(legal, first.ndim) & exists, first, *rest)

        return narrowed

    def _exists(self, actions: Int[np.ndarray, "_ _"], ndim: int) -> Any:
        return with_lanes(actions, ndim) < self.count


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MaskedTreeplex(Treeplex):
    """``base`` for the sweeps of a game that has ``count`` of its actions."""

    base: Treeplex
    count: Any

    @functools.cached_property
    def layout(self) -> MaskedLayout:
        return MaskedLayout(self.base.layout, self.count)

    def uniform(self, dtype: np.dtype) -> Any:
        count = self.count[..., None, None]
        return (np.arange(self.shape[1]) < count).astype(dtype) / count.astype(dtype)


@register_form
class PaddedGame(NormalFormGame):
    """A normal-form game in which each player has only the first ``num_actions``.

    The sweeps treat the others as illegal. In the table they are copies of the player's first
    action, so whatever reads the table finds the same payoffs, values and gaps.
    """

    num_actions: tuple[Int[Array, "*batch"], ...]

    variant: ClassVar[str] = "padded"

    @classmethod
    def example(cls) -> Game:
        games = stack_padded([NormalFormGame.example(), zero_sum([[1]])])
        return jax.tree.map(lambda leaf: leaf[0], games)

    @property
    def action_masks(self) -> tuple[Bool[Array, "*batch _"], ...]:
        pairs = zip(self.legal, self.num_actions, strict=True)
        return tuple(count[..., None] > np.arange(legal.size) for legal, count in pairs)

    def treeplex(self, player: int) -> MaskedTreeplex:
        own = super().treeplex(player)
        return MaskedTreeplex(
            own.parent, own.num_actions, own.naming, own, self.num_actions[player]
        )

    def complete(self, policy: tuple[Array, ...]) -> tuple[Array, ...]:
        """Gives the weight of the copies to the first action."""

        def merged(rows: Array, count: Array) -> Array:
            actions = np.arange(rows.shape[-1])
            own = actions < count[..., None, None]
            copies = jnp.where(own, 0, rows).sum(-1, keepdims=True)
            return jnp.where(own, rows, 0) + jnp.where(actions == 0, copies, 0)

        return tuple(map(merged, policy, self.num_actions))

    def with_payoffs(self, payoffs: Any) -> Self:
        """The same game with other payoffs, of which those in the padding are ignored."""
        table, players = _plain(self).with_payoffs(payoffs).payoffs, self.num_players
        given = table.shape[: -1 - players]
        if self.batch_shape != given[len(given) - len(self.batch_shape) :]:
            raise GameError(
                f"the payoffs of a padded batch of shape {list(self.batch_shape)} need its axes, "
                f"but have {list(given)}"
            )
        counts = tuple(jnp.broadcast_to(count, given) for count in self.num_actions)
        for axis, count in enumerate(counts, -players):
            actions = np.arange(table.shape[axis]).reshape(-1, *(1,) * (-1 - axis))
            own = actions < count.reshape(given + (1,) * (1 + players))
            table = jnp.where(own, table, jax.lax.slice_in_dim(table, 0, 1, axis=table.ndim + axis))
        game = type(self)(structure=self.structure, payoff_table=table, num_actions=counts)
        return remembering(game, payoffs=payoffs)

    def terminal_sequences(self) -> NoReturn:
        """A tool that lists the cells would take the copies for actions."""
        raise GameError(
            "this needs the list of cells, which a normal game with padding does not give; "
            "use the games that were padded, one by one"
        )

    def numbers(self) -> dict[str, Any]:
        return super().numbers() | {"num_actions": jnp.stack(self.num_actions, -1)}

    @classmethod
    def from_stored(cls, structure: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Game:
        plain, counts = NormalFormGame.from_stored(structure, arrays), arrays["num_actions"]
        most = [legal.size for legal in plain.legal]
        fits = counts.shape == (*plain.batch_shape, len(most)) and counts.dtype.kind == "i"
        if not (fits and np.all((counts >= 1) & (counts <= most))):
            raise GameError("the file is damaged: its numbers of actions do not fit its payoffs")
        return _padded(plain, counts).with_payoffs(plain.payoffs)


def stack_padded(games: Iterable[Game]) -> PaddedGame:
    """Joins normal-form games of different shapes into a batch, along a new leading axis.

    Each player gets as many actions as in the largest game, labelled by number. A game's own come
    first, and ``num_actions[player]`` counts them. Solvers give the others no weight, so the
    equilibria, values and NashConv are those of the separate games.
    """
    games = list(games)
    if not games:
        raise GameError("stack_padded needs at least one game")
    for index, game in enumerate(games):
        if type(game) is not NormalFormGame or game.batch_shape:
            raise GameError(
                f"stack_padded takes single normal-form games, but item {index} is {game!r:.100}; "
                "solvers.solve_many takes games with different trees"
            )
        if game.num_players != games[0].num_players:
            raise GameError(
                f"game {index} has {game.num_players} players, and game 0 {games[0].num_players}"
            )
    counts = np.array([game.payoffs.shape[1:] for game in games])
    cells = counts.shape[1] * math.prod(counts.max(0).tolist())
    check_batch_fits((len(games),), cells * games[0].dtype.itemsize, on_host=True)
    xp: Any = np if is_visible(games) else jnp
    tables = xp.stack([xp.asarray(game.payoffs)[_cells(game, counts.max(0))] for game in games])
    batch = _padded(normal_form(tables[0]).with_payoffs(tables), counts)
    if not (xp is np and any(game.given for game in games)):
        return batch
    given = [given_numbers(game)["payoffs"][_cells(game, counts.max(0))] for game in games]
    return remembering(batch, payoffs=stack_given(given))


def _cells(game: Game, sizes: Int[np.ndarray, " P"]) -> tuple[np.ndarray, ...]:
    """Where in a game's own table each cell of the padded one comes from."""
    pairs = zip(map(np.arange, sizes), game.payoffs.shape[1:], strict=True)
    return np.ix_(range(game.num_players), *(actions * (actions < own) for actions, own in pairs))


def _plain(game: PaddedGame) -> NormalFormGame:
    return NormalFormGame(structure=game.structure, payoff_table=game.payoffs)


def _padded(plain: Game, counts: Int[np.ndarray, "*batch P"]) -> PaddedGame:
    each = tuple(jnp.asarray(own, jnp.int32) for own in np.moveaxis(counts, -1, 0))
    return PaddedGame(structure=plain.structure, payoff_table=plain.payoffs, num_actions=each)
