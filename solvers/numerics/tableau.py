"""The tableau of a simplex method that traces."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Index = Int[Array, ""]


class Tableau(NamedTuple):
    """Writes the basic variables as ``entries`` times the others. Each variable has a number."""

    entries: Float[Array, "rows columns"]
    basic: Int[Array, " rows"]
    nonbasic: Int[Array, " columns"]

    def pivot(self, row: Index, column: Index, when: Bool[Array, ""]) -> "Tableau":
        """Exchanges a basic variable for a nonbasic one; or, unless ``when``, changes nothing."""
        in_row = when & (jnp.arange(len(self.basic)) == row)
        in_column = when & (jnp.arange(len(self.nonbasic)) == column)
        down = jnp.where(in_row, 1, self.entries[:, column])
        along = jnp.where(in_column, -1, self.entries[row]) / self.entries[row, column]
        rest = jnp.where(in_row[:, None] | in_column, 0, self.entries)
        return Tableau(
            rest - down[:, None] * jnp.where(when, along, 0),
            jnp.where(in_row, self.nonbasic[column], self.basic),
            jnp.where(in_column, self.basic[row], self.nonbasic),
        )
