"""Compiles a function for the device that its data is on, with its large tables as arguments."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxgames.tracing import default_device, runs_now

Options = tuple[tuple[str, Any], ...]

# An older JAX copies the arrays that a function closes over into the program, which is slow.
EMBEDS_TABLES = not getattr(jax.config, "jax_use_simplified_jaxpr_constants", True)
MAX_EMBEDDED_BYTES = 2**18


def device_of(tree: Any) -> Any:
    """Where JAX would compute with these arrays. A tracer does not tell, so counts as unplaced."""
    for leaf in jax.tree.leaves(tree):
        if not isinstance(leaf, jax.core.Tracer) and getattr(leaf, "committed", False):
            return min(leaf.sharding.addressable_devices, key=lambda device: device.id)
    return default_device()


def run_compiled(function: Callable, *arguments: Any, options: Options = (), **static: Any) -> Any:
    """``function(*arguments, **static)`` under ``jit``, with those options for the compiler.

    With ``donates=True`` the program takes over the memory of the first argument.
    """
    with jax.default_device(device_of(arguments)):
        program, tables = program_for(function, arguments, options, **static)
        return program(*tables, *arguments)


def program_for(
    function: Callable, arguments: tuple, options: Options, donates: bool = False, **static: Any
) -> tuple:
    """A jitted function, and the tables that it takes before such arguments."""
    program = _jitted(function, options, donates, **static)
    if EMBEDS_TABLES and runs_now(arguments):
        traced = program.trace(*arguments)
        if any(table.nbytes > MAX_EMBEDDED_BYTES for table in traced.jaxpr.consts):
            return _with_tables(traced.jaxpr, traced.out_tree, options, donates)
    return program, ()


@functools.cache
def _jitted(function: Callable, options: Options, donates: bool, **static: Any) -> Any:
    given = (0,) * donates
    return jax.jit(
        functools.partial(function, **static), donate_argnums=given, compiler_options=dict(options)
    )


@functools.lru_cache(maxsize=64)
def _with_tables(closed: Any, outputs: Any, options: Options, donates: bool) -> tuple:
    def program(tables: dict[int, Any], *arguments: Any) -> Any:
        consts = [tables.get(k, small) for k, small in enumerate(closed.consts)]
        results = jax.core.eval_jaxpr(closed.jaxpr, consts, *jax.tree.leaves(arguments))
        return outputs.unflatten(results)

    tables = {k: x for k, x in enumerate(closed.consts) if x.nbytes > MAX_EMBEDDED_BYTES}
    jitted = jax.jit(program, donate_argnums=(1,) * donates, compiler_options=dict(options))
    return jitted, (jax.device_put(tables),)
