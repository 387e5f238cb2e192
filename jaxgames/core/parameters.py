"""The parameters of a compiled game, and the payoffs and probabilities that follow from them.

As on the host, that is done in float64: a formula may cancel more digits than float32 has.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, DTypeLike, Float, Int

from jaxgames.core.numbers import check_batch_fits, finite_array
from jaxgames.errors import GameError, unknown_name
from jaxgames.rules.expressions import BINARY, OPERATIONS
from jaxgames.rules.formulas import FIXED, Formulas, Parameters
from jaxgames.tracing import is_visible, nan_unless

_POWERS_OF_TEN = np.array([float(10**k) for k in range(56)])


@functools.partial(jax.jit, static_argnums=0)
def retabulate(
    formulas: Formulas,
    values: Float[Array, "*batch K"],
    in_force: Float[Array, "*batch K"],
    given: Mapping[str, Array],
    tables: Mapping[str, Array],
) -> tuple[Float[Array, "*batch K"], dict[str, Array]]:
    """``values`` with the ``given`` ones, and the tables for them.

    Those are NaN if a given value is not finite, or its parameter is not in force.
    """
    chosen = np.array([formulas.names.index(name) for name in given])
    new = jnp.stack([jnp.broadcast_to(own, values.shape[:-1]) for own in given.values()], -1)
    values = values.at[..., chosen].set(new)
    usable = ((in_force[..., chosen] == 1) & jnp.isfinite(new)).all(-1)
    evaluate = functools.partial(_in_float64, functools.partial(_evaluate, formulas))
    slots = nan_unless(usable, jnp.vectorize(evaluate, signature="(k)->(s)")(values))
    return values, {name: formulas.filled(name, table, slots) for name, table in tables.items()}


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _in_float64(function: Callable, values: Float[Array, " K"]) -> Float[Array, "..."]:
    """``function(values)``, rounded only at the end."""
    with jax.enable_x64(True):
        return function(_as_typed_on_device(values)).astype(values.dtype)


@_in_float64.defjvp
def _in_float64_jvp(function: Callable, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # JAX's own rules would run after the block above has ended, and so fall back to float32.
    slopes = _in_float64(jax.jacfwd(function), *primals)
    return _in_float64(function, *primals), (slopes * tangents[0]).sum(-1)


def _as_typed_on_device(values: Float[Array, " K"]) -> Float[Array, " K"]:
    """Reads a float32 as its shortest decimal, as the host does."""
    if values.dtype == np.float64:
        return values
    wide = values.astype(np.float64)
    places = np.arange(9.0)[:, None] - jnp.floor(jnp.log10(abs(wide)))
    scale = jnp.take(_POWERS_OF_TEN, abs(places).astype(np.int32), mode="clip")
    decimals = jnp.where(
        places < 0, jnp.round(wide / scale) * scale, jnp.round(wide * scale) / scale
    )
    typed = wide
    for decimal in decimals[::-1]:
        typed = jnp.where(decimal.astype(values.dtype) == values, decimal, typed)
    return wide + lax.stop_gradient(typed - wide)


def _evaluate(formulas: Formulas, values: Float[Array, " K"]) -> Float[Array, " slots"]:
    """``Formulas.evaluate`` for one game."""
    operations, operands, place = formulas.schedule
    rounds, _, width = operands.shape
    found = jnp.concatenate([values, np.pad(formulas.constants, (0, rounds * width))])
    used, branch = np.unique(operations, return_inverse=True)
    functions = [functools.partial(_apply, OPERATIONS[operation]) for operation in used]

    def one_round(found: Array, own: tuple) -> tuple[Array, None]:
        branch, (left, right), start = own
        results = lax.switch(branch, functions, found[left], found[right])
        return lax.dynamic_update_slice_in_dim(found, results, start, axis=0), None

    if rounds:
        starts = formulas.num_inputs + width * np.arange(rounds, dtype=np.int32)
        found, _ = lax.scan(one_round, found, (branch.astype(np.int32), operands, starts))
    return found[place]


def _operation(name: str, left: Float[Array, " W"], right: Float[Array, " W"]) -> Array:
    function: Callable = _power if name == "power" else getattr(jnp, name)
    return function(left, right) if name in BINARY else function(left)


_apply = jax.custom_jvp(_operation, nondiff_argnums=(0,))


@_apply.defjvp
def _apply_jvp(name: str, operands: tuple, tangents: tuple) -> tuple[Array, Array]:
    """An infinite slope in an operand that stays put must not spoil those in other parameters."""
    slopes = jax.grad(lambda *own: _operation(name, *own).sum(), (0, 1))(*operands)
    left, right = (
        jnp.where((tangent == 0) & ~jnp.isfinite(slope), 0, slope) * tangent
        for slope, tangent in zip(slopes, tangents, strict=True)
    )
    return _apply(name, *operands), left + right


def _power(base: Float[Array, " W"], exponent: Float[Array, " W"]) -> Float[Array, " W"]:
    """A base below zero has no slope in the exponent, and that NaN would spoil the other slope."""
    positive = base > 0
    return jnp.where(
        positive, jnp.where(positive, base, 1) ** exponent, base ** lax.stop_gradient(exponent)
    )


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
