"""The parameters of a compiled game, and the payoffs and probabilities that follow from them."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, DTypeLike, Float, Int

from jaxgames.core.numbers import check_batch_fits, finite_array
from jaxgames.core.traced_formulas import (
    retabulate,
)
from jaxgames.errors import GameError, unknown_name
from jaxgames.rules.formulas import FIXED, Formulas, Parameters
from jaxgames.tracing import is_visible

# Up to this many numbers stay in float64, for the exact methods. That triples their memory.
_MAX_UNROUNDED = 2**22


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Parametrization:
    """The formulas behind a game's tables, and the values that the tables were worked out for.

    Attributes:
        in_force: 1, or 0 once a table that the parameter enters has been replaced. As a leaf, it
            lets such a game stack, and share compiled code, with the one that it came from.
    """

    formulas: Formulas = dataclasses.field(metadata={"static": True})
    values: Float[Array, "*batch K"]
    in_force: Float[Array, "*batch K"]

    @classmethod
    def of(cls, parameters: Parameters | None) -> Self | None:
        """For one game in the default float type."""
        if parameters is None:
            return None
        formulas, values = parameters
        leaf = finite_array(values, "parameters", lambda index: formulas.names[index[-1]])
        return cls(formulas, leaf, finite_array(np.ones_like(values), "parameters"))

    def by_name(self) -> dict[str, Float[Array, "*batch"]]:
        """The parameters that are in force. If only a tracer knows which, the others are NaN."""
        values, lapsed = self.values, self._lapsed()
        if not is_visible(self.in_force):
            values = jnp.where(self.in_force == 1, values, np.nan)
        names = enumerate(self.formulas.names)
        return {name: values[..., k] for k, name in names if name not in lapsed}

    def fitted(self, batch: tuple[int, ...], dtype: DTypeLike, replaced: str = "") -> Self:
        """For a game with these batch axes and this float type, and another ``replaced`` table."""
        lost = self.formulas.sources.get(replaced, ())
        kept = np.array([name not in lost for name in self.formulas.names], dtype)

        def fit(leaf: Any, factor: Any) -> Array:
            if not is_visible(leaf):
                return jnp.broadcast_to(leaf.astype(dtype) * factor, batch + kept.shape)
            # This stays visible under jit, so that a lapsed parameter still gets its error.
            table = np.broadcast_to(np.asarray(leaf, dtype) * factor, batch + kept.shape)
            return finite_array(table, "parameters")

        return type(self)(self.formulas, fit(self.values, 1), fit(self.in_force, kept))

    def changed(
        self, given: Mapping[str, Any], tables: Mapping[str, Any]
    ) -> tuple[Self, Mapping[str, Any]]:
        """With the ``given`` values, and those of the game's ``tables`` that change with them."""
        formulas, dtype = self.formulas, self.values.dtype
        batch = self._check(given)
        size = sum(map(np.size, tables.values())) / max(math.prod(self.values.shape[:-1]), 1)
        tables = {name: tables[name] for name, own in formulas.sources.items() if own & set(given)}
        on_host = is_visible((given, self, tables))
        # The host holds the tables twice over as it fills them, and the slots in float64.
        each = size * dtype.itemsize * (1 + on_host) + 16 * len(formulas.schedule.place)
        check_batch_fits(batch, each, on_host=on_host)
        fitted = self.fitted(batch, dtype)
        if not on_host:
            given = {name: jnp.asarray(value, dtype) for name, value in given.items()}
            values, tables = retabulate(formulas, fitted.values, fitted.in_force, given, tables)
            return dataclasses.replace(fitted, values=values), tables
        typed: Any = _as_typed(fitted.values)
        for name, value in given.items():
            typed[..., formulas.names.index(name)] = _as_typed(value)
        slots, is_small = formulas.evaluate(typed), size * math.prod(batch) <= _MAX_UNROUNDED
        read: Any = _as_typed if is_small else functools.partial(np.asarray, dtype=dtype)
        with np.errstate(over="ignore"):  # The game's own checks report it.
            tables = {
                name: formulas.filled(name, read(x), read(slots)) for name, x in tables.items()
            }
        return dataclasses.replace(fitted, values=typed).fitted(batch, dtype), tables

    def _check(self, given: Mapping[str, Any]) -> tuple[int, ...]:
        """Refuses bad names and values, and gives the shape of the batch that they make."""
        shapes, lapsed = {"the game": self.values.shape[:-1]}, self._lapsed()
        for name, value in given.items():
            if name not in self.formulas.names:
                raise unknown_name("parameter", name, self.formulas.names)
            if name in lapsed:
                raise GameError(
                    f"the parameter {name!r} has lapsed, since with_payoffs or with_chance "
                    "replaced the numbers that it stood for; call with_parameters before them"
                )
            shapes[name] = finite_array(value, f"the values of {name!r}", _entry).shape
        try:
            return np.broadcast_shapes(*shapes.values())
        except ValueError:
            listed = ", ".join(
                f"{list(shape)} of {name}" for name, shape in shapes.items() if shape
            )
            raise GameError(f"the batch shapes do not match: {listed}") from None

    def _lapsed(self) -> set[str]:
        if not is_visible(self.in_force):
            return set()
        holds = (np.asarray(self.in_force) == 1).reshape(-1, len(self.formulas.names)).all(0)
        return {name for name, own in zip(self.formulas.names, holds, strict=True) if not own}


def _entry(index: tuple[int, ...]) -> str:
    return f"the entry {index}" if index else "it"


def _as_typed(values: Any) -> Float[np.ndarray, "..."]:
    """Reads a float32 as its shortest decimal, so that 0.1 gives the tables that it first gave."""
    array = np.asarray(values)
    return (array.astype(str) if array.dtype == np.float32 else array).astype(np.float64)


class Inheritance(NamedTuple):
    """The parameters that enter a part of one table. It is hashable, and so may be static.

    Attributes:
        formulas: Those of that part.
        columns: Where each of these parameters lies among the game's.
        in_force: Whether each may still change. One that also enters chance has shaped the beliefs.
    """

    formulas: Formulas
    columns: tuple[int, ...]
    in_force: tuple[bool, ...]

    @classmethod
    def of(
        cls, game: Parametrization | None, table: str, entries: Int[np.ndarray, " _"]
    ) -> Self | None:
        """For those entries along the table's last axis; None if no parameter enters them."""
        if game is None or table not in game.formulas.cells:
            return None
        whole, cells = game.formulas, game.formulas.cells[table][..., entries]
        needed = np.zeros(whole.num_inputs + len(whole.steps), bool)
        needed[cells[cells != FIXED]] = True
        for slot, (_, *operands) in reversed([*enumerate(whole.steps.tolist(), whole.num_inputs)]):
            needed[operands] |= needed[slot]
        columns, constants, steps = map(
            np.flatnonzero, np.split(needed, [len(whole.names), whole.num_inputs])
        )
        if not len(columns):
            return None
        slots, names = needed.cumsum(dtype=np.int32) - 1, tuple(whole.names[k] for k in columns)
        formulas = Formulas(
            names,
            whole.constants[constants],
            np.hstack([whole.steps[steps, :1], slots[whole.steps[steps, 1:]]]),
            {table: np.where(cells == FIXED, FIXED, slots[cells])},
        )
        in_force = tuple(name not in whole.sources.get("chance", ()) for name in names)
        return cls(formulas, tuple(columns.tolist()), in_force)

    def taken_from(self, game: Parametrization) -> Parametrization:
        """The subgame's parameters, at the values that they have in one game."""
        columns = np.array(self.columns)
        in_force = game.in_force[columns] * np.array(self.in_force)
        return Parametrization(self.formulas, game.values[columns], in_force)
