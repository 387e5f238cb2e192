"""One infoset of which only the first few actions exist. How many may differ within a batch."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.core.structure import Treeplex
from jaxgames.layouts.blocks import BlockLayout
from jaxgames.layouts.gathers import with_lanes
from jaxgames.layouts.layout import Columns, Fold, Legal, Report, Vector
from jaxgames.sweeps.vectors import proportional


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
