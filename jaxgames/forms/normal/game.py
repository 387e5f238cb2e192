"""Games with a payoff tensor, and their across sweep."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgames.core.game import Game, register_form
from jaxgames.core.given import given_numbers, remembering
from jaxgames.core.numbers import finite_array, replacement, unrounded
from jaxgames.core.structure import Structure, Treeplex
from jaxgames.errors import GameError
from jaxgames.forms.normal.environments import NormalFormEnvironment
from jaxgames.layouts.gathers import prepend, stored, take, total, weighted_total
from jaxgames.rules.tree import Labels

# The name of each player's only infoset.
INFOSET = "root"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DenseOperator:
    """Per player, the payoff tensor with the player's own axis after those of the others."""

    structure: Structure = dataclasses.field(metadata={"static": True})
    payoffs: tuple[Float[Array, "..."], ...]

    def values(self, player: int, plans: Sequence[Float[Array, "_ *L"]]) -> Float[Array, "S *L"]:
        tensor = self.payoffs[player]
        for other, treeplex in enumerate(self.structure.treeplexes):
            if other != player:
                tensor = stored(
                    weighted_total(take(plans[other], treeplex.layout.slot[1:]), tensor)
                )
        return self._in_slots(player, tensor)

    def mass(self, player: int, plans: Sequence[Float[Array, "_ *L"]]) -> Float[Array, "S *L"]:
        tensor = self.payoffs[player]
        mass = jnp.ones(tensor.shape[len(self.payoffs) - 1 :], tensor.dtype)
        for other, treeplex in enumerate(self.structure.treeplexes):
            if other != player:
                mass *= total(take(plans[other], treeplex.layout.slot[1:]))
        return self._in_slots(player, mass)

    def _in_slots(self, player: int, values: Float[Array, "A *L"]) -> Float[Array, "S *L"]:
        sequence = self.structure.treeplexes[player].layout.sequence
        return take(prepend(0, values), np.maximum(sequence, 0))


@register_form
class NormalFormGame(Game):
    """A game with one infoset per player. Its terminals are the cells, in row-major order."""

    payoff_table: Float[Array, "..."]

    form: ClassVar[str] = "normal"
    is_normal_form: ClassVar[bool] = True

    @classmethod
    def example(cls) -> Game:
        return zero_sum([[2, -1, 0], [-1, 1, 3]])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.payoff_table.shape[: -1 - self.num_players]

    @property
    def payoffs(self) -> Float[Array, "..."]:
        return self.payoff_table

    @property
    def chance(self) -> Float[Array, "*batch 0 1"]:
        return jnp.zeros((*self.batch_shape, 0, 1), self.dtype)

    @property
    def lists_payoffs(self) -> bool:
        return True

    def with_payoffs(self, payoffs: Any) -> Self:
        table = replacement(payoffs, self.payoffs.shape[-1 - self.num_players :], "payoffs")
        return remembering(
            type(self)(structure=self.structure, payoff_table=table), payoffs=payoffs
        )

    def with_chance(self, chance: Any) -> Self:
        if np.size(chance):
            raise GameError("a normal-form game has no chance nodes")
        return self

    def terminal_sequences(self) -> Int[np.ndarray, "P Z"]:
        sizes = [legal.size for legal in self.legal]
        return 1 + np.indices(sizes, np.int32).reshape(self.num_players, -1)

    def weighted_terminals(self) -> tuple[Float[Array, "P Z"], Float[Array, " Z"]]:
        payoffs = self.payoffs.reshape(self.num_players, -1)
        return payoffs, jnp.ones_like(payoffs[0])

    def build_operator(self) -> DenseOperator:
        players = range(self.num_players)
        return DenseOperator(
            self.structure, tuple(jnp.moveaxis(self.payoffs[p], p, -1) for p in players)
        )

    def build_environment(self) -> NormalFormEnvironment:
        return NormalFormEnvironment(self.payoffs, self.name)

    def restricted(self, kept: Sequence[Bool[np.ndarray, "_ _"]], name: str) -> Game:
        cells = np.ix_(range(self.num_players), *(np.flatnonzero(mask[0]) for mask in kept))
        labels = [[*itertools.compress(self.actions(p)[0], own[0])] for p, own in enumerate(kept)]
        game = normal_form(np.asarray(self.payoffs)[cells], actions=labels, name=name)
        return remembering(game, payoffs=given_numbers(self)["payoffs"][cells])

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"actions": [own.labels[0] for own in self.treeplexes]}, self.numbers()

    @classmethod
    def from_stored(cls, structure: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Game:
        payoffs, actions = arrays["payoffs"], structure["actions"]
        first = payoffs[(0,) * (payoffs.ndim - 1 - len(actions))]
        return normal_form(first, actions=actions, name=structure["name"]).with_payoffs(payoffs)


def normal_form(
    payoffs: Any, *, actions: Sequence[Sequence[str]] | None = None, name: str = ""
) -> NormalFormGame:
    """The game in which all players move once, at the same time.

    Args:
        payoffs: ``[players, a1, ..., an]``. It may be a tracer. The exact methods see integers,
            fractions and float64 as they are given, whatever the game's float type.
        actions: Each player's action labels. The default is "0", "1", and so on.
        name: What to call the game in summaries.
    """
    table = finite_array(payoffs, "payoffs", lambda index: f"the entry {index}")
    sizes = table.shape[1:]
    if not sizes or table.shape[0] != len(sizes) or 0 in sizes:
        raise GameError(
            f"payoffs must have the shape [players, a1, ..., an], with at least one action each, "
            f"not {list(table.shape)}; for one matrix use zero_sum, and for a batch jax.vmap"
        )
    given: Sequence[Sequence[Any]] = [range(size) for size in sizes] if actions is None else actions
    labels = tuple(tuple(map(str, own)) for own in given)
    if tuple(map(len, labels)) != sizes:
        raise GameError(f"the payoffs need {list(sizes)} labels, not {list(map(len, labels))}")
    for player, own in enumerate(labels):
        if len(set(own)) < len(own):
            raise GameError(f"the actions of player {player} repeat a label: {list(own)}")
    game = NormalFormGame(structure=_structure(labels, name), payoff_table=table)
    return remembering(game, payoffs=payoffs)


def zero_sum(
    matrix: Any, *, actions: Sequence[Sequence[str]] | None = None, name: str = ""
) -> NormalFormGame:
    """The two-player zero-sum game in which ``matrix`` holds the row player's payoffs.

    The arguments are otherwise those of ``normal_form``.
    """
    table = finite_array(matrix, "payoffs", lambda index: f"the entry {index}")
    if table.ndim != 2:
        raise GameError(
            f"zero_sum takes a matrix, not the shape {list(table.shape)}; for a batch use jax.vmap"
        )
    game = normal_form(jnp.stack([table, -table]), actions=actions, name=name)
    given = unrounded(matrix, game.dtype)
    return game if given is None else remembering(game, payoffs=np.stack([given, -given]))


@functools.lru_cache(maxsize=64)
def _structure(labels: tuple[Labels, ...], name: str) -> Structure:
    parent = np.zeros(1, np.int32)
    return Structure(tuple(Treeplex.listed((INFOSET,), (own,), parent) for own in labels), name)
