"""Works out a game's formulas for traced parameters, in one loop however long they are.

As on the host, that is done in float64: a formula may cancel more digits than float32 has.
"""

import functools
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxgames.rules.expressions import BINARY, OPERATIONS
from jaxgames.rules.formulas import Formulas
from jaxgames.tracing import nan_unless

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
        return function(_as_typed(values)).astype(values.dtype)


@_in_float64.defjvp
def _in_float64_jvp(function: Callable, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # JAX's own rules would run after the block above has ended, and so fall back to float32.
    slopes = _in_float64(jax.jacfwd(function), *primals)
    return _in_float64(function, *primals), (slopes * tangents[0]).sum(-1)


def _as_typed(values: Float[Array, " K"]) -> Float[Array, " K"]:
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
