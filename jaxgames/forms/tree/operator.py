"""The across sweep of a sparse table of terminals."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxgames.forms.tree.structure import SparseStructure
from jaxgames.layouts.gathers import prepend, read, stored, sum_segments, total

Entries = tuple[Float[Array, "columns rows groups *L"], ...]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseOperator:
    """Per player, the entries of the groups in ``structure.payoff_tables``."""

    structure: SparseStructure = dataclasses.field(metadata={"static": True})
    payoffs: tuple[Entries, ...]
    reaches: tuple[Entries, ...]

    @classmethod
    def from_terminals(
        cls, structure: SparseStructure, payoffs: Float[Array, "P Z"], reach: Float[Array, " Z"]
    ) -> Self:
        def fold(player: int, weights: Float[Array, " Z"]) -> Entries:
            source = prepend(0, weights)
            return tuple(
                sum_segments(terminals, source).reshape(columns.shape[1], rows, -1)
                for rows, columns, terminals in structure.payoff_tables[player].shapes
            )

        players = range(len(payoffs))
        weighted = tuple(fold(player, payoffs[player] * reach) for player in players)
        return cls(structure, weighted, tuple(fold(player, reach) for player in players))

    def values(self, player: int, plans: Sequence[Float[Array, "_ *L"]]) -> Float[Array, "S *L"]:
        return self._apply(self.payoffs[player], player, plans)

    def mass(self, player: int, plans: Sequence[Float[Array, "_ *L"]]) -> Float[Array, "S *L"]:
        return self._apply(self.reaches[player], player, plans)

    def _apply(
        self, entries: Entries, player: int, plans: Sequence[Float[Array, "_ *L"]]
    ) -> Float[Array, "S *L"]:
        tables = self.structure.payoff_tables[player]
        others = [plan for other, plan in enumerate(plans) if other != player]
        sums = []
        for groups, block in zip(tables.shapes, entries, strict=True):
            factors = [read(*pair) for pair in zip(others, groups.columns, strict=True)]
            if factors:
                block = block * functools.reduce(jnp.multiply, factors)[:, None]
            sums.append(stored(total(block)).reshape(-1, *block.shape[3:]))
        return read(jnp.concatenate(sums), tables.order)
