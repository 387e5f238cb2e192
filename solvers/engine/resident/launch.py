"""Calls a kernel from a traced function: lays its inputs out by thread, and its outputs back."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from solvers.engine.resident import driver
from solvers.engine.resident.source import Kernel
from solvers.protocol.result import Trace


def launch(kernel: Kernel, arguments: Sequence[Array], records: int) -> tuple[list[Array], Trace]:
    """What ``jax.vmap`` of the kernel's function gives, and the rows that it recorded."""
    # This is jaxlib's own FFI handler, which hands over XLA's stream and buffers without a copy.
    from jax.experimental.buffer_callback import buffer_callback

    team, size = kernel.team, len(arguments[0])
    groups = math.ceil(size / team.games)
    code = driver.compiled(kernel.source, kernel.card.capability).code

    def enqueue(context: Any, results: list[Any], *operands: Any) -> None:
        stream, pointers = handles(context, [*operands, *results])
        driver.enqueue(kernel, code, stream, groups, records, pointers)

    def by_thread(dtype: np.dtype, places: Int[np.ndarray, "columns threads"]) -> Array:
        flat = jnp.concatenate([x.reshape(size, -1) for x in arguments if x.dtype == dtype], 1)
        # A last block that is not full repeats a game, which is sure to be valid.
        flat = jnp.pad(flat, ((0, -size % team.games), (0, 0)), mode="edge")
        return _taken(flat, places).reshape(groups, team.games, *places.shape).swapaxes(1, 2)

    def by_game(array: Shaped[Array, "groups rows games *rest"]) -> Shaped[Array, "size n"]:
        return array.swapaxes(1, 2).reshape(groups * team.games, -1)[:size]

    teams = driver.teams_at_once(kernel, groups)
    shapes = [
        *(((groups, len(x.columns), team.games, team.size), x.dtype) for x in kernel.outputs),
        ((groups, records, team.games), np.int32),
        ((groups, records, team.games), kernel.real),
        ((teams, max(kernel.scratch_bytes, 1)), np.uint8),
        ((teams, team.blocks), np.uint32),
    ]
    *outputs, iterations, nash_conv, _, _ = buffer_callback(
        enqueue, [jax.ShapeDtypeStruct(*shape) for shape in shapes]
    )(
        *(own.table() for own in kernel.tables),
        *(by_thread(own.dtype, own.table()) for own in kernel.inputs),
    )
    flat = {output.dtype: by_game(output) for output in outputs}
    results = [
        _taken(flat[dtype], places) if places.size else jnp.zeros((size, *places.shape), dtype)
        for dtype, places in kernel.places
    ]
    return results, Trace(by_game(iterations), by_game(nash_conv))


def buffer_bytes(kernel: Kernel) -> int:
    """The device memory that a launch takes for each game, beside its arguments and results."""
    buffers = kernel.inputs + kernel.outputs
    columns = kernel.team.size * sum(len(own.columns) * own.dtype.itemsize for own in buffers)
    scratch = 0 if kernel.team.cooperative else kernel.scratch_bytes // kernel.team.games
    # Each buffer is there twice while it is laid out.
    return 2 * columns + scratch


def handles(context: Any, buffers: Sequence[Any]) -> tuple[int, list[int]]:
    """XLA's stream, and the addresses of its buffers on the GPU."""
    return context.stream, [buffer.__cuda_array_interface__["data"][0] for buffer in buffers]


def _taken(flat: Shaped[Array, "games n"], places: Int[np.ndarray, "..."]) -> Array:
    return flat.at[:, places.astype(np.int32)].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
